"""Chooses which PE of a shaken run goes next, so that a seed stands for one interleaving.

Only the PE that has the turn runs, and only it touches the records here. Time is counted in
*ticks*, which steps make, so no choice depends on a clock. A PE that cannot go on notes the tick at
which it found that out, and gets no turn until there has been another. When all have done so there
is a *standstill*, and the turn goes to a PE with a *claim*: one that can end it. If none has, the
turns end, and the ordinary waits either prove a deadlock or are ended from outside.
"""

from __future__ import annotations

import dis
import linecache
import random
import sys
from collections import Counter
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

from pgaslab import core
from pgaslab.core.frames import is_users
from pgaslab.stopwatch import LOOK_SECONDS, Stopwatch, reading_of

_TURN, _TICKS = 0, 1
_GONE = 2**64 - 1
#: The turn is drawn afresh at each of a line's first steps, and then ever less often, since each
#: change of PE costs a wait for a core. A `while` loop may be spinning, so it draws more often.
_EAGER_STEPS = 150
_RAREST_DRAW, _RAREST_DRAW_IN_LOOP = 4096, 32
#: Each PE is fast or slow for this many ticks, so that one may get far ahead of another.
_SPELL = 128
_SPEEDS = (1, 1, 1 / 8)
#: A PE that makes no step may be waiting for another in a way that nothing here can see: by a spin
#: on a plain load in machine code, or asleep in a library. It keeps the turn for so many seconds.
_LONGEST_SPIN, _LONGEST_SLEEP = 3.0, 20.0
#: The sites of `while` loops that sleep lie below this.
_SLEEPING = -(2**32)


class Claim(IntEnum):
    """What a PE could do about a standstill. The highest is served first."""

    NONE = 0
    #: It waits, and holds updates back.
    HOLDING = 1
    #: It is only letting the others get ahead.
    LINGERING = 2


class Turns:
    """One PE's part in a run's turns. It is made before the run's first barrier."""

    def __init__(self, seed: int) -> None:
        self._seed, self._me, self._pes = seed, core.my_pe(), range(core.n_pes())
        self._rng = random.Random(f"{seed} turns {self._me}")
        self._shared, self._idle_at, self._claims = core.turn_records()
        self._steps: Counter[int] = Counter()
        self._spell, self._speeds = -1, list[float]()
        if self._me == 0:
            for pe in self._pes:
                self._idle_at[pe] = 0
            self._shared[_TICKS] = 1
            first = random.Random(seed).choice(self._pes)
            self._shared[_TURN] = 0 if core.spans_hosts() else first + 1

    @property
    def taken(self) -> bool:
        """Whether the PEs still take turns."""
        return self._shared[_TURN] != 0

    @property
    def ticks(self) -> int:
        return self._shared[_TICKS]

    def tick(self, ticks: int = 1) -> None:
        """Note that something has happened which another PE may be waiting for."""
        self._shared[_TICKS] += ticks

    def offer(self, site: int) -> None:
        """Perhaps let other PEs go first, at a step of the line `site`: below 0 for a `while`."""
        steps = self._steps[site] = self._steps[site] + 1
        if site < _SLEEPING and steps > _EAGER_STEPS:
            self._back_off(steps - _EAGER_STEPS)
            return
        rarest = _RAREST_DRAW_IN_LOOP if site < 0 else _RAREST_DRAW
        if self._rng.random() * min(steps / _EAGER_STEPS, rarest) < 1:
            self._pass_on()
            self.await_own()

    def _back_off(self, ticks: int) -> None:
        """Sit out some ticks. Everybody waits for a sleep, so a poll must not follow each step."""
        self._idle_at[self._me], self._claims[self._me] = self.ticks + ticks, Claim.LINGERING
        self._pass_on()
        self.await_own()
        self._idle_at[self._me] = 0

    def idle(self, claim: Claim) -> bool:
        """Give the turn up until something has happened. Tell whether a standstill came instead."""
        ticks = self._idle_at[self._me] = self.ticks
        self._claims[self._me] = claim
        self._pass_on()
        self.await_own()
        return self.ticks == ticks and self.taken

    def leave(self) -> None:
        """Take no more turns."""
        if self._shared[_TURN] == self._me + 1:
            self._idle_at[self._me], self._claims[self._me] = _GONE, Claim.NONE
            self.tick()
            self._pass_on()
        elif self.taken:
            core.end_turns()

    def await_own(self) -> None:
        """Return when this PE has the turn, or the turns have ended."""
        watched, watch = (0, 0), Stopwatch()
        while not core.await_turn(LOOK_SECONDS):
            holder = self._shared[_TURN] - 1
            if holder < 0 or watched != (self.ticks, holder):
                watched, watch = (self.ticks, holder), Stopwatch()
                continue
            pid, is_preparing = core.ask_about(holder)
            watch.note([None if is_preparing else reading_of(pid)])
            if (watch.computed > _LONGEST_SPIN or watch.slept > _LONGEST_SLEEP) and self.taken:
                core.end_turns()
                print(
                    f"PE {holder} made no call for {max(watch.computed, watch.slept):.0f} s, so "
                    "the PEs have stopped taking turns. The rest of this shaken run may not "
                    "repeat.",
                    file=sys.stderr,
                )

    def _pass_on(self) -> None:
        ticks = self.ticks
        if able := [pe for pe in self._pes if self._idle_at[pe] < ticks]:
            if self._spell != ticks // _SPELL:
                self._spell = ticks // _SPELL
                draw = random.Random(self._seed << 64 | self._spell)
                self._speeds = draw.choices(_SPEEDS, k=len(self._pes))
            [chosen] = self._rng.choices(able, [self._speeds[pe] for pe in able])
        elif highest := max(self._claims):
            chosen = self._rng.choice([pe for pe in self._pes if self._claims[pe] == highest])
        else:
            core.end_turns()
            return
        if chosen != self._me:
            core.give_turn(chosen)


def follow_loops(step: Callable[[int], None]) -> Callable[[], None]:
    """Make a `step` of each pass of the user's `while` loops, and give the way to stop that.

    Such a loop may be waiting for another PE by plain loads, which no instrument hears of.
    """

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        return on_line if _while_sites(code, code.co_filename) else None

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if event == "line" and (site := _while_sites(code, code.co_filename).get(frame.f_lineno)):
            step(site)
        return on_line

    # A debugger's or a coverage tool's function is left in place.
    if sys.gettrace() is None:
        sys.settrace(on_call)
    return lambda: sys.settrace(None) if sys.gettrace() is on_call else None


@lru_cache(4096)
def _while_sites(code: CodeType, file: str) -> dict[int, int]:
    """By line. `file` is given since code objects that differ only in that are equal."""
    # `jit` evaluates pieces of a loop's line when it compiles, which only a first call does.
    if not is_users(file) or not any("BACKWARD" in op.opname for op in dis.get_instructions(code)):
        return {}
    lines = {line for *_, line in code.co_lines() if line}
    return {
        line: -line + (_SLEEPING if _sleeps(file, line) else 0)
        for line in lines
        if linecache.getline(file, line).lstrip()[:6] in ("while ", "while(")
    }


def _sleeps(file: str, line: int) -> bool:
    head, *rest = linecache.getlines(file)[line - 1 :]
    indent = len(head) - len(head.lstrip())
    body = takewhile(lambda text: not text[: indent + 1].strip(), rest)
    return any("sleep(" in text for text in (head, *body))
