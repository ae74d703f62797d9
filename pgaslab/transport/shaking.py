"""Decides when a shaken PE's transfers happen: as late as the standards allow.

They go in two waves. The first has what looks like a flag, and the second the rest. Before each,
the other PEs get time to read what has not arrived: until all are waiting, or patience runs out.
That time is the ticks of `turns.py`, or the clock's where the PEs take no turns.
`core/check/` calls the shaker, and `held.py` has the rules of order.
"""

from __future__ import annotations

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress

from pgaslab import core
from pgaslab.errors import Cancelled
from pgaslab.transport import held as rules
from pgaslab.transport.held import Held, Kind
from pgaslab.transport.turns import Claim, Turns, follow_loops

# Ticks, the first time that a line's transfers are delayed. The nth time it is 1 / n² of this, so
# that a loop costs little more than its first turn.
_PATIENCE = 512
_SHORTEST_HOLD = 32
# A pass of a `while` loop counts for more than a call, since it may sleep.
_LOOP_TICKS = 16
# Without turns nobody sees that all are waiting, so every delay takes its whole time.
_TICK_SECONDS = 0.03 / _PATIENCE
_NAP = 0.0005
_COURIER_STAYS = 0.02
_MOST_HELD = 128
_MOST_BYTES = 1 << 26


class Endless(BaseException):
    """A PE has made more steps than it was allowed. `except Exception` does not catch this."""


class Shaker:
    """Holds one PE's transfers in one run. Any of the PE's threads may call it."""

    def __init__(self, seed: int, most_steps: float = math.inf) -> None:
        self._rng = random.Random(f"{seed} {core.my_pe()}")
        self._turns, self._steps_left = Turns(seed), most_steps
        self._stop_following: Callable[[], None] | None = None
        self._lock = threading.RLock()
        self._held: dict[Held, None] = {}
        self._relaxed: dict[int, dict[Held, None]] = {}
        self._nbytes = 0
        self._fences: dict[int, int] = {}
        self._delays: Counter[int] = Counter()
        self._courier: threading.Thread | None = None
        self._closed = threading.Event()
        self._waves = 0
        #: What the last first wave left behind, and the tick at which the next wave is due.
        self._second_wave: list[Held] = []
        self._due = 0.0
        #: The number that the next operation will have.
        self.next = 1

    def begin(self) -> None:
        """Start to take turns. All PEs have passed the run's first barrier."""
        if self._turns.taken:
            core.listen_for_steps(self)
            self._stop_following = follow_loops(self._loop_step)
            self._turns.await_own()

    def step(self, site: int, ticks: int = 1) -> None:
        """The program is about to do something at the line `site`, and others may come first."""
        self._steps_left -= 1
        if self._steps_left == 0:
            raise Endless
        self._turns.tick(ticks)
        self._send_if_due()
        self._turns.offer(site)

    def wait(self, ready: Callable[[], bool]) -> bool:
        """Let the others run until `ready()`. Give False if the turns end before that."""
        self._turns.tick()
        while self._turns.taken:
            if ready():
                self._turns.tick()
                return True
            self.idle()
        return False

    def idle(self) -> None:
        """Let the others run, since this PE cannot go on until something happens."""
        self._send_if_due(self._turns.idle(Claim.HOLDING if self._updates() else Claim.NONE))

    def hold_put(self, put: core.Transfer, stream: int, site: int, relaxed: bool) -> None:
        """Take a put over."""
        self._hold(Kind.RELAXED if relaxed else Kind.PUT, put, put, stream, site, 0)

    def hold_atomic(self, atomic: core.Transfer, stream: int, site: int, payload: int) -> int:
        """Take over an atomic, or a signal for the puts from number `payload` on. Number it."""
        return self._hold(Kind.ATOMIC, atomic, atomic, stream, site, payload)

    def hold_result(
        self, fill: Callable[[], object], of: core.Transfer, stream: int, site: int, after: int = 0
    ) -> None:
        """Put off filling a buffer, which may need operation number `after`."""
        self._hold(Kind.RESULT, fill, of, stream, site, after)

    def meet(self, access: core.Transfer) -> None:
        """Deliver the UPC writes that an access would otherwise pass on the same bytes."""
        if writes := self._relaxed.get(access.pe):
            low, high = access.low, access.high
            with self._lock:
                self._deliver([held for held in writes if held.low < high and low < held.high])

    def fence(self, stream: int) -> set[int]:
        """Order a stream's updates, and give the PEs that some are held for."""
        with self._lock:
            pes = {held.pe for held in self._held if held.stream == stream}
            if pes:
                self._fences[stream] = self.next - 1
            return pes

    def catch_up(self, pe: int, stream: int, payload: int = 0) -> None:
        """Deliver what must precede an update that is about to be made at once."""
        with self._lock:
            later = (pe, stream, self._fences.get(stream, 0), payload, self.next)
            if payload or stream in self._fences:
                self._deliver([held for held in self._held if rules.precedes(held, *later)])

    def complete(self, stream: int | None, pes: Collection[int] | None, site: int) -> None:
        """Deliver a stream's operations to `pes`, where None stands for all."""
        with self._lock:
            due = {
                held: None
                for held in self._held
                if stream in (None, held.stream) and (pes is None or held.pe in pes)
            }
        updates = [held for held in due if held.kind is not Kind.RESULT]
        if updates:
            # A loop's later turns are sometimes prompt: a put can also do harm by being early.
            prompt = self._delays[site] and self._rng.random() < 0.5
            patience = 0.0 if prompt else self._patience(site)
            self._delays[site] += 1
            waves = self._waves
            self._linger(patience)
            # A flag that goes another way may overtake these too.
            rivals = [held for held in self._updates() if held.kind is Kind.ATOMIC or held in due]
            self._send_first_wave(rivals or updates, waves)
            if any(held in self._held for held in updates):
                self._linger(patience)
        self._deliver(list(due))

    def close(self) -> None:
        """Deliver everything now. Nothing is held or delivered after this."""
        with self._lock:
            self._closed.set()
            self._deliver(list(self._held))
            courier = self._courier
        if self._stop_following is not None:
            self._stop_following()
        self._turns.leave()
        if courier is not None:
            courier.join()

    def _loop_step(self, site: int) -> None:
        core.interrupt_if_pending()
        if self._turns.taken:
            self.step(site, _LOOP_TICKS)

    def _hold(
        self,
        kind: Kind,
        deliver: Callable[[], object],
        what: core.Transfer,
        stream: int,
        site: int,
        payload: int,
    ) -> int:
        with self._lock:
            if len(self._held) >= _MOST_HELD or self._nbytes > _MOST_BYTES:
                self._deliver(list(self._held)[: (len(self._held) + 1) // 2])
            fence = 0 if kind is Kind.RESULT else self._fences.get(stream, 0)
            reach = (what.pe, what.low, what.high, what.nbytes)
            held = Held(self.next, kind, deliver, *reach, stream, site, fence, payload)
            if all(each.kind is Kind.RESULT for each in self._held):
                self._put_off(site)
            self.next += 1
            self._held[held] = None
            self._nbytes += held.nbytes
            if kind is Kind.RELAXED:
                self._relaxed.setdefault(held.pe, {})[held] = None
            if self._closed.is_set():
                self._deliver([held])
            elif self._courier is None and kind is not Kind.RESULT:
                # It is not declared as ours, so no deadlock is proved while it lives.
                self._courier = threading.Thread(
                    target=self._keep_moving, name="pgaslab-shake", daemon=True
                )
                self._courier.start()
            return held.number

    def _deliver(self, chosen: list[Held]) -> None:
        with self._lock:
            batch = [held for held in chosen if held in self._held]
            if not batch:
                return
            if len(batch) < len(self._held):
                batch = rules.with_forerunners(batch, self._held)
            for held in rules.shuffled(batch, self._rng):
                held.deliver()
                del self._held[held]
                self._nbytes -= held.nbytes
                if held.kind is Kind.RELAXED:
                    del self._relaxed[held.pe][held]
            core.complete_delivered()
            self._turns.tick()
            if not self._held:
                self._fences.clear()

    def _send_first_wave(self, updates: list[Held], waves: int) -> None:
        """Send the leaders, unless the courier or the PE itself has since there were `waves`."""
        with self._lock:
            if self._waves == waves:
                self._waves += 1
                self._deliver(rules.leaders(updates, self._rng))

    def _now(self) -> float:
        # When the turns end this jumps far ahead, which makes a wave due.
        return self._turns.ticks if self._turns.taken else time.monotonic() / _TICK_SECONDS

    def _patience(self, site: int) -> float:
        return _PATIENCE / (1 + self._delays[site]) ** 2

    def _put_off(self, site: int) -> None:
        self._due = self._now() + max(self._patience(site), _SHORTEST_HOLD)

    def _linger(self, patience: float) -> None:
        """Let the other PEs go as far as they can. Of several that linger, chance picks one."""
        turns = self._turns
        if not turns.taken:
            if patience * _TICK_SECONDS > _NAP:
                time.sleep(patience * _TICK_SECONDS)
            return
        until = turns.ticks + int(patience)
        while turns.taken and turns.ticks < until and not turns.idle(Claim.LINGERING):
            pass
        turns.tick()

    def _updates(self) -> list[Held]:
        with self._lock:
            return [held for held in self._held if held.kind is not Kind.RESULT]

    def _send_if_due(self, standstill: bool = False) -> None:
        """Deliver updates in the end, whatever the program is doing: another PE may need them."""
        if not self._held or not (standstill or self._now() >= self._due):
            return
        with self._lock:
            if not (updates := self._updates()):
                return
            site = updates[0].site
            self._put_off(site)
            if any(held in self._held for held in self._second_wave):
                self._deliver(self._second_wave)
            else:
                self._delays[site] += 1
                self._second_wave = updates
                self._send_first_wave(updates, self._waves)

    def _keep_moving(self) -> None:
        """Send the waves by the clock, if the PEs take no turns or stop doing so."""
        while not self._closed.wait(_COURIER_STAYS if self._turns.taken else _NAP):
            with self._lock:
                if not self._updates() and (self._turns.taken or self._has_stayed()):
                    self._courier = None
                    return
            # An interrupt that was put off may surface here. The host repeats it.
            with suppress(Cancelled):
                if not self._turns.taken:
                    self._send_if_due()

    def _has_stayed(self) -> bool:
        return self._now() > self._due + _COURIER_STAYS / _TICK_SECONDS
