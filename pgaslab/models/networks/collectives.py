"""The messages inside a barrier or a collective.

Those with `algorithm=` have their steps recorded. The others are given the pattern that pgaslab
uses between hosts: one exchange if the data is small, and else copies between two barriers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pgaslab.models.networks.simulation import Action, Step
from pgaslab.records import SLOT_BYTES, Op

_BARRIERS = (Op.BARRIER_ALL, Op.SYNC_ALL, Op.SYNC, Op.UPC_BARRIER, Op.TEAM_DESTROY)
#: An operation on whole shared arrays begins with a barrier, and each of its steps ends with one.
_MEETINGS = tuple(op for op in Op if op.name.startswith("ARRAY_"))
_REDUCTIONS = (Op.REDUCE, Op.ALLREDUCE, Op.SUM_INSCAN, Op.SUM_EXSCAN)
#: In these each member ends with a piece from every member.
_GATHERS = (
    Op.COLLECT,
    Op.ALLGATHER,
    Op.FCOLLECT,
    Op.ALLTOALL,
    Op.UPC_ALL_GATHER_ALL,
    Op.UPC_ALL_EXCHANGE,
    Op.UPC_ALL_PREFIX_REDUCE,
    Op.ARRAY_STEP,
)


class Member(NamedTuple):
    """One PE's part in a call. `steps` has the op, the peer and the bytes of each recorded one.

    In UPC, `peer` is the root, or the target in a permutation. A run that 0.1.0 saved has none.
    """

    nbytes: int = 0
    is_root: bool = False
    steps: Sequence[tuple[int, int, int]] = ()
    peer: int = -1


@dataclass
class Collective:
    """One call, with the PEs that made it. `key` tells it from all other calls."""

    key: Hashable
    op: int
    members: dict[int, Member] = field(default_factory=dict)
    #: By target and source, the bytes that were delivered, where they depend on arrays' layouts.
    delivered: Mapping[tuple[int, int], int] = field(default_factory=dict)

    @cached_property
    def pes(self) -> tuple[int, ...]:
        return tuple(sorted(self.members))

    @cached_property
    def root(self) -> int:
        return next((pe for pe in self.pes if self.members[pe].is_root), self.pes[0])

    @cached_property
    def signals(self) -> dict[int, list[tuple[int, int]]]:
        """For each member, who signalled it, and which of the sender's signals that was."""
        found = defaultdict(list)
        for pe, member in self.members.items():
            peers = (peer for op, peer, _ in member.steps if op == Op.STEP_SIGNAL)
            for k, peer in enumerate(peers):
                found[peer].append((pe, k))
        return found

    def arrive(self, number: int = 0) -> Step:
        return Step(Action.ARRIVE, token=(self.key, number), members=self.pes)

    def leave(self, pe: int, number: int = 0) -> Step:
        return Step(Action.AWAIT, token=((self.key, number), pe))

    def script(self, pe: int) -> Iterator[Step]:
        """What one member does."""
        if self.op in _BARRIERS:
            yield from self._textbook(pe) if self.signals else (self.arrive(), self.leave(pe))
            return
        if self.op in _MEETINGS:
            yield from self._copies(pe) if self.members[pe].nbytes > SLOT_BYTES else ()
            yield from (self.arrive(), self.leave(pe))
            return
        if not self.signals and (nbytes := self._eager_bytes(pe)) is not None:
            for other in self._others(pe):
                yield Step(Action.SEND, other, nbytes, (self.key, pe, other))
            for other in self._others(pe):
                yield Step(Action.AWAIT, token=(self.key, other, pe))
            return
        yield from (self.arrive(), self.leave(pe))
        yield from self._textbook(pe) if self.signals else self._copies(pe)
        yield from (self.arrive(1), self.leave(pe, 1))

    def _others(self, pe: int) -> tuple[int, ...]:
        rank = self.pes.index(pe)
        return self.pes[rank + 1 :] + self.pes[:rank]

    def _eager_bytes(self, pe: int) -> int | None:
        """The bytes that a member sends to each other one, if they fit in a single exchange."""
        nbytes = self.members[pe].nbytes
        if self.op in (Op.FCOLLECT, Op.ALLGATHER):
            nbytes //= len(self.pes)
        if nbytes > SLOT_BYTES:
            return None
        if self.op in (Op.BROADCAST, Op.BCAST):
            return nbytes if pe == self.root else 0
        return nbytes if self.op in (*_REDUCTIONS, Op.FCOLLECT, Op.ALLGATHER, Op.ALLTOALL) else None

    def _copies(self, pe: int) -> Iterator[Step]:
        op, root, others = self.op, self.root, self._others(pe)
        nbytes, peer = self.members[pe].nbytes, self.members[pe].peer
        piece = nbytes // len(self.pes)
        if peer >= 0:
            root = peer
        if op in (Op.BROADCAST, Op.BCAST, Op.UPC_ALL_BROADCAST):
            yield Step(Action.GET, root, nbytes)
        elif op == Op.UPC_ALL_SCATTER:
            # Without a peer, the bytes are those of the root's whole source.
            yield Step(Action.GET, root, nbytes if peer >= 0 else piece)
        elif op == Op.UPC_ALL_GATHER:
            yield Step(Action.PUT, root, self.members[root].nbytes // len(self.pes))
        elif op == Op.UPC_ALL_PERMUTE:
            yield Step(Action.PUT, peer if peer >= 0 else (pe + 1) % len(self.pes), nbytes)
        elif op == Op.UPC_ALL_REDUCE:
            yield from (Step(Action.PUT, other, nbytes) for other in others)
        elif self.delivered:
            sizes = ((other, self.delivered.get((pe, other), 0)) for other in others)
            yield from (Step(Action.GET, other, size) for other, size in sizes if size)
        elif op in _GATHERS + _REDUCTIONS:
            yield from (Step(Action.GET, other, piece) for other in others)
        if op in _REDUCTIONS:
            yield Step(Action.QUIET)
            yield from (Step(Action.PUT, other, piece) for other in others)
        yield Step(Action.QUIET)

    @cached_property
    def _in_rounds(self) -> bool:
        """Whether all signal and wait in step, as in a ring, rather than up and down a tree."""
        counts = {len(self.signals.get(pe, ())) for pe in self.pes}
        return len(counts) == 1 and (self.op in _BARRIERS or counts == {2 * len(self.pes) - 2})

    def _textbook(self, pe: int) -> Iterator[Step]:
        """Follow the recorded steps. The waits between them are not recorded, but implied."""
        due, sent, last = list(self.signals.get(pe, ())), 0, None

        def waits(signals: list[tuple[int, int]]) -> Iterator[Step]:
            for signal in signals:
                due.remove(signal)
                yield Step(Action.AWAIT, token=(self.key, *signal))

        for op, peer, nbytes in self.members[pe].steps:
            if op == Op.STEP_GET:
                if not self._in_rounds and last != (op, peer):
                    yield from waits([signal for signal in due if signal[0] == peer][:1])
                yield Step(Action.GET, peer, nbytes, blocks=True)
            else:
                if self.op in _BARRIERS and not self._in_rounds:
                    # Up the tree once the children have come; down it once all have.
                    yield from waits([signal for signal in due if peer > pe or signal[0] > pe])
                yield Step(Action.SEND, peer, 0, (self.key, pe, sent))
                if self._in_rounds:
                    yield from waits([signal for signal in due if signal[1] == sent])
                sent += 1
            last = op, peer
        yield from waits(list(due))
