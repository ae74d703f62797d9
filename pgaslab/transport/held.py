"""The operations that a shaken PE holds back, and the orders in which the standards let them go."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    """What an operation is, as far as its order goes."""

    PUT = auto()
    #: A UPC write, which its own thread's later accesses to the same bytes must not overtake.
    RELAXED = auto()
    #: An atomic or a signal.
    ATOMIC = auto()
    #: What a non-blocking call brings back. No fence orders it, and nobody can be waiting for it.
    RESULT = auto()


@dataclass(eq=False, slots=True)
class Held:
    """One operation. `number` counts them in the order that the program issued them."""

    number: int
    kind: Kind
    deliver: Callable[[], object]
    pe: int
    low: int
    high: int
    nbytes: int
    #: What one call completes: a context, UPC's `_nbi` copies, or one handle's copy.
    stream: int
    #: The program's line.
    site: int
    #: The updates of its stream to its PE that come first, by number: those up to `fence`, and
    #: those from `payload` on, unless that is 0.
    fence: int
    payload: int

    def follows(self, other: Held) -> bool:
        """Tell whether `other` must be delivered before this."""
        return precedes(other, self.pe, self.stream, self.fence, self.payload, self.number)


def precedes(held: Held, pe: int, stream: int, fence: int, payload: int, number: int) -> bool:
    """Tell whether `held` must be delivered before an operation with these fields."""
    return (
        held.pe == pe
        and held.stream == stream
        and held.kind is not Kind.RESULT
        and (held.number <= fence or 0 < payload <= held.number < number)
    )


def leaders(updates: list[Held], rng: random.Random) -> list[Held]:
    """Choose the updates that overtake the rest: nearly always, those that look like flags."""
    if rng.random() < 1 / 32:
        return [rng.choice(updates)]
    newest = {held.pe: held for held in updates if held.kind is Kind.ATOMIC}
    # A pipeline has a flag for each piece, and its reader waits for the first.
    flags, last = {}, dict[int, Held]()
    for held in updates:
        data, last[held.pe] = last.get(held.pe), held
        if held.kind is Kind.ATOMIC and data and data.kind is Kind.PUT and not held.follows(data):
            flags[held.pe, held.low] = held
    return list(dict.fromkeys([*newest.values(), *flags.values()])) or updates[-1:]


def with_forerunners(chosen: list[Held], everything: Iterable[Held]) -> list[Held]:
    """Add all that must be delivered before any of `chosen`."""
    found, earlier = dict.fromkeys(chosen), list(everything)
    for held in chosen:
        # One step is enough: what precedes a payload lies before its signal's fence too.
        if held.fence or held.payload:
            found.update(dict.fromkeys(filter(held.follows, earlier)))
    return list(found)


def shuffled(batch: list[Held], rng: random.Random) -> list[Held]:
    """Give a random order that keeps every fence, and each signal after its payload."""
    return sorted(
        batch,
        key=lambda held: (held.kind is Kind.RESULT, held.fence, held.payload > 0, rng.random()),
    )
