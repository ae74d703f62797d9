"""Teams, the subsets of PEs that collectives run on, and the contexts that are made on them.

Here a quiet on one context completes all of the PE's, though it promises only its own.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from typing import Any, Self
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import refusals
from pgaslab.records import MAX_TEAMS, Op
from pgaslab.shmem._constants import CTX_NOSTORE

Config = Mapping[str, int] | None
_OFFER = struct.Struct(f"Q{MAX_TEAMS // 8}s")


class Handle:
    """What teams and contexts share: each names a group, or is invalid and then false."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    _group: core.Group | None

    @classmethod
    def _of(cls, group: core.Group | None) -> Self:
        handle = cls()
        handle._group = group  # type: ignore[misc]
        return handle

    def _alias(self, other: object, name: str) -> None:
        if other is not None and not isinstance(other, type(self)):
            raise TypeError(f"{name} must be a {type(self).__name__} or None, not {other!r}")
        self._group = (other and other._group) or None  # type: ignore[misc]

    def __bool__(self) -> bool:
        return self._group is not None and self._group.valid

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return self._group is other._group or not (self or other)

    def __enter__(self) -> Self:
        return self

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} means something only on its own PE")


def _number(value: Any, name: str) -> int:
    return refusals.integer(value, name, -(2**31), 2**31 - 1)


def _configure(config: Config, changes: Mapping[str, int]) -> dict[str, int]:
    settings = {"num_contexts": 0, **(config or {}), **changes}
    for key in settings.keys() - {"num_contexts"}:
        raise refusals.unknown("a team's setting", key, ["num_contexts"])
    return {key: _number(value, key) for key, value in settings.items()}


class Team(Handle, core.TeamHandle):
    """A numbered subset of the PEs. `Team()` is invalid, and `Team(other)` an alias of `other`."""

    def __init__(self, team: Team | None = None) -> None:
        self._alias(team, "team")

    def __repr__(self) -> str:
        return f"<Team of PEs {list(self._members())}>" if self else "<invalid Team>"

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        # After an error the others may never come, and waiting would hide the error.
        self._destroy(together=kind is None)

    def _members(self) -> range:
        return core.group_of_team(self).members

    def my_pe(self) -> int:
        """Return the caller's number in the team."""
        return self._members().index(core.my_pe())

    def n_pes(self) -> int:
        """Return the number of PEs in the team."""
        return len(self._members())

    def get_config(self) -> dict[str, int]:
        """Return the settings that the team was made with."""
        return _configure(core.group_of_team(self).details, {})

    def translate_pe(self, pe: int | None = None, team: Team | None = None) -> int:
        """Return the number in `team` (the world) of this team's PE `pe` (the caller)."""
        ours, theirs = self._members(), core.group_of_team(team).members
        rank = self.my_pe() if pe is None else _number(pe, "pe")
        if not 0 <= rank < len(ours) or ours[rank] not in theirs:
            raise RuntimeError(f"pe {rank} of this team of {len(ours)} is not in both teams")
        return theirs.index(ours[rank])

    def sync(self, *, algorithm: str | None = None) -> None:
        """Wait for every PE of the team."""
        core.sync(self, algorithm=algorithm)

    def split_strided(
        self,
        start: int = 0,
        stride: int = 1,
        size: int | None = None,
        config: Config = None,
        **kwargs: int,
    ) -> Team:
        """Make a team of `size` of this one's PEs: `start`, `start + stride`, and so on.

        Every PE of this team must call. Those left out get an invalid team.
        """
        settings, count = _configure(config, kwargs), self.n_pes()
        start, stride = _number(start, "start"), _number(stride, "stride")
        if size is None:
            size = len(range(start, count if stride > 0 else -1, stride)) if stride else 1
        size = _number(size, "size")
        last = start + (size - 1) * stride
        if size < 1 or not (0 <= start < count and 0 <= last < count) or (size > 1 and not stride):
            raise RuntimeError(
                f"{start=}, {stride=} and {size=} do not name different PEs from 0 to {count - 1}"
            )
        stride = stride if size > 1 else 1
        ranks = range(start, last + stride, stride)
        return self._split((start, stride, size), ranks, settings)

    def split_2d(
        self, xrange: int, xconfig: Config = None, yconfig: Config = None
    ) -> tuple[Team, Team]:
        """Lay the team out in rows of `xrange` PEs, and return the caller's row and column."""
        across, down, count = _configure(xconfig, {}), _configure(yconfig, {}), self.n_pes()
        width = min(_number(xrange, "xrange"), count)
        if width < 1:
            raise RuntimeError(f"xrange must be at least 1, not {xrange}")
        y, x = divmod(self.my_pe(), width)
        row = self._split((width, 0, 0), range(y * width, min((y + 1) * width, count)), across)
        return row, self._split((width, 1, 0), range(x, count, width), down)

    def _split(self, request: tuple[int, int, int], ranks: range, config: dict[str, int]) -> Team:
        """Agree on a sync array that is free on every PE. Teams that share no PE can share one."""
        began, parent = core.now(), core.group_of_team(self)
        spare, sequence = parent.spare_psyncs()
        offer = _OFFER.pack(sequence, spare.to_bytes(MAX_TEAMS // 8, "little"))
        offers = parent.allgather(Op.TEAM_SPLIT, offer, split=request)
        for theirs, psyncs in map(_OFFER.unpack, offers):
            spare, sequence = spare & int.from_bytes(psyncs, "little"), max(sequence, theirs)
        core.record_call(Op.TEAM_SPLIT, began)
        if self.my_pe() not in ranks:
            return Team()
        # With no sync array to be had the team still works, by messages between pairs.
        psync = (spare & -spare).bit_length() - 1
        stride = parent.members.step * ranks.step if len(ranks) > 1 else 1
        group = core.Group(parent.members[ranks[0]], stride, len(ranks), psync, sequence, parent)
        group.details = config
        return Team._of(group)

    def create_ctx(self, options: int = 0) -> Ctx:
        """Make a context whose PE numbers are this team's."""
        return Ctx.create(options, self)

    def destroy(self) -> None:
        """Make the team invalid. Every member must call. The predefined teams stay."""
        self._destroy(together=True)

    def _destroy(self, together: bool) -> None:
        group = self._group
        if self is TEAM_WORLD or self is TEAM_SHARED or group is None:
            return
        if group.valid and group is not core.world_group and group is not core.shared_group:
            if together:
                began = core.now()
                # The team's contexts end with it.
                core.runtime_quiet(every_context=True)
                group.allgather(Op.TEAM_DESTROY, b"")
                core.record_call(Op.TEAM_DESTROY, began)
            group.dissolve()
        self._group = None


TEAM_WORLD = Team._of(core.world_group)
TEAM_SHARED = Team._of(core.shared_group)
TEAM_INVALID = Team()


def active_set(start: int, stride: int, size: int) -> Team:
    """Make a team, with no communication, from PEs that include the caller."""
    start, stride, size = _number(start, "start"), _number(stride, "stride"), _number(size, "size")
    count = core.n_pes()
    if start < 0 or stride < 1 or size < 1 or start + (size - 1) * stride >= count:
        raise ValueError(f"the active set {start=}, {stride=}, {size=} is not within {count} PEs")
    if core.my_pe() not in range(start, start + size * stride, stride):
        raise ValueError(f"PE {core.my_pe()} is not in the active set {start=}, {stride=}, {size=}")
    return (
        TEAM_WORLD
        if size == count
        else Team._of(core.Group(start, stride if size > 1 else 1, size))
    )


def team_ptr(team: Team, target: NDArray[Any], pe: int) -> NDArray[Any] | None:
    """Do `ptr`, with `pe` a number in `team`. With `TEAM_INVALID` it gives None."""
    if team == TEAM_INVALID:
        return None
    members, rank = core.group_of_team(team).members, _number(pe, "pe")
    if not 0 <= rank < len(members):
        raise refusals.no_such_pe("pe", rank, len(members), True)
    return core.ptr(target, members[rank])


class Ctx(Handle, core.CtxHandle):
    """A stream of operations, whose `pe` arguments are numbers in its team.

    `Ctx()` is invalid, and `Ctx(other)` an alias of `other`. `Ctx.create` makes a new one.
    """

    def __init__(self, ctx: Ctx | None = None) -> None:
        self._alias(ctx, "ctx")

    def __repr__(self) -> str:
        return f"<Ctx on {self.get_team()!r}>" if self else "<invalid Ctx>"

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    @staticmethod
    def create(options: int = 0, team: Team | None = None) -> Ctx:
        """Make a context on `team`, by default the world. No other PE need call."""
        options = refusals.integer(options, "options", 0, 2**63 - 1)
        parent = core.group_of_team(team)
        members, nostore = parent.members, bool(options & CTX_NOSTORE)
        group = core.Group(
            members.start, members.step, len(members), parent=parent, nostore=nostore
        )
        group.details = parent
        made = Ctx._of(group)
        contexts[id(made)] = made
        return made

    def get_team(self) -> Team:
        """Return the team that the context was made on."""
        group = core.group_of_ctx(self)
        return Team(TEAM_WORLD) if group is core.world_group else Team._of(group.details)

    def fence(self) -> None:
        """Do `shmem.fence` on this context."""
        core.fence(self)

    def quiet(self) -> None:
        """Do `shmem.quiet` on this context."""
        core.quiet(self)

    def session_start(
        self, options: int = 0, config: Mapping[str, int] | None = None, **kwargs: int
    ) -> None:
        """Hint that a batch of operations follows. No result depends on it, and it is unused."""
        refusals.integer(options, "options", 0, 2**63 - 1)
        for key in {**(config or {}), **kwargs}.keys() - {"total_ops"}:
            raise refusals.unknown("a session's setting", key, ["total_ops"])

    def session_stop(self) -> None:
        """End what `session_start` began."""

    def destroy(self) -> None:
        """Complete the context's operations and make it invalid. `CTX_DEFAULT` stays."""
        if self is CTX_DEFAULT or self._group is None:
            return
        if self._group is not core.world_group:
            if self:
                core.quiet(self)
            self._group.dissolve()
        self._group = None


CTX_DEFAULT = Ctx._of(core.world_group)
CTX_INVALID = Ctx()
#: Those that the program has made and still holds.
contexts: WeakValueDictionary[int, Ctx] = WeakValueDictionary()


def pe_quiet(pes: Iterable[int], ctx: Ctx | None = None) -> None:
    """Complete this PE's operations on the PEs listed."""
    if ctx == CTX_INVALID:
        return
    members = core.group_of_ctx(ctx).members
    count = len(members)
    numbers = [refusals.integer(pe, "pes", -(2**63), 2**63) for pe in pes]
    for number in numbers:
        if not 0 <= number < count:
            raise refusals.no_such_pe("an entry of pes", number, count, count != core.n_pes())
    if numbers:
        core.quiet_pes([members[number] for number in numbers], ctx)
