"""Contexts. Here all of a PE's contexts share one stream, so a quiet on one completes them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pgaslab import core
from pgaslab.core import refusals
from pgaslab.shmem._constants import CTX_NOSTORE
from pgaslab.shmem._teams import TEAM_WORLD, Handle, Team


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
        group = core.Group(parent.members.start, parent.members.step, len(parent.members))
        group.details, group.domain = parent, parent.domain
        group.nostore = bool(options & CTX_NOSTORE)
        return Ctx._of(group)

    def _valid_group(self) -> core.Group:
        if self._group is None or not self:
            raise RuntimeError("ctx is not valid: it is CTX_INVALID, or it has been destroyed")
        return self._group

    def get_team(self) -> Team:
        """Return the team that the context was made on."""
        group = self._valid_group()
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
                core.see_quiet(self)
            core.complete_context(self)
            self._group.dissolve()
        self._group = None


CTX_DEFAULT = Ctx._of(core.world_group)
CTX_INVALID = Ctx()


def pe_quiet(pes: Iterable[int], ctx: Ctx | None = None) -> None:
    """Complete this PE's operations on the PEs listed."""
    if ctx is not None and not isinstance(ctx, Ctx):
        raise TypeError(f"ctx must be a shmem.Ctx or None, not {type(ctx).__name__}")
    members = (CTX_DEFAULT if ctx is None else ctx)._valid_group().members
    count = len(members)
    numbers = [refusals.integer(pe, "pes", -(2**63), 2**63) for pe in pes]
    for number in numbers:
        if not 0 <= number < count:
            raise refusals.no_such_pe("an entry of pes", number, count, count != core.n_pes())
    if numbers:
        targets = [members[number] for number in numbers]
        core.see_quiet(ctx, targets)
        core.complete_context(ctx, targets)
        core.quiet_unseen(ctx)
