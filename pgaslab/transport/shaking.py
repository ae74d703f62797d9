"""Decides when a shaken PE's transfers happen: as late as the standards allow.

They go in two waves. The first has what looks like a flag, and the second the rest. Before each,
the other PEs get time to read what has not arrived: until all are waiting, or patience runs out.
`core/check/shaker.pxi` calls the shaker, and `held.py` has the rules of order.
"""

from __future__ import annotations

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

# Seconds, the first time that a line's transfers are delayed. The nth time it is 1 / n² of this,
# so that a loop costs little more than its first turn.
_PATIENCE = 0.2
# Across hosts nobody sees that all are waiting, so every delay takes its whole time.
_BLIND_PATIENCE = 0.03
_SHORTEST_HOLD = 0.001
_NAP = 0.0005
_COURIER_STAYS = 0.02
_MOST_HELD = 128
_MOST_BYTES = 1 << 26


class _Standstill:
    """Looks for a time at which no PE can go on unless something is delivered."""

    def __init__(self, lingering: bool) -> None:
        self._lingering = lingering
        self._before: list[tuple[int, int]] | None = None

    def reached(self) -> bool:
        """Tell whether every PE has found, since an earlier call, that it must wait on."""
        now, before = core.standstill(self._lingering), self._before
        if now is None or before is None or [n[0] for n in now] != [b[0] for b in before]:
            self._before = now
            return False
        return all(n[1] > b[1] for n, b in zip(now, before, strict=True))


class Shaker:
    """Holds one PE's transfers in one run. Any of the PE's threads may call it."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(f"{seed} {core.my_pe()}")
        # How many naps are taken depends on timing, so they must not use up the other's numbers.
        self._naps = random.Random(self._rng.random())
        self._first_patience = _BLIND_PATIENCE if core.spans_hosts() else _PATIENCE
        self._lock = threading.RLock()
        self._held: dict[Held, None] = {}
        self._relaxed: dict[int, dict[Held, None]] = {}
        self._nbytes = 0
        self._fences: dict[int, int] = {}
        self._delays: Counter[int] = Counter()
        self._courier: threading.Thread | None = None
        self._closed = False
        self._waves = 0
        #: The number that the next operation will have.
        self.next = 1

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
            self._closed = True
            self._deliver(list(self._held))
            courier = self._courier
        if courier is not None:
            courier.join()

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
            when = (time.monotonic(), fence, payload)
            held = Held(self.next, kind, deliver, *reach, stream, site, *when)
            self.next += 1
            self._held[held] = None
            self._nbytes += held.nbytes
            if kind is Kind.RELAXED:
                self._relaxed.setdefault(held.pe, {})[held] = None
            if self._closed:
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
            if not self._held:
                self._fences.clear()

    def _send_first_wave(self, updates: list[Held], waves: int) -> None:
        """Send the leaders, unless the courier or the PE itself has since there were `waves`."""
        with self._lock:
            if self._waves == waves:
                self._waves += 1
                self._deliver(rules.leaders(updates, self._rng))

    def _patience(self, site: int) -> float:
        return self._first_patience / (1 + self._delays[site]) ** 2

    def _linger(self, patience: float) -> None:
        """Let the other PEs go as far as they can. Of several that linger, chance picks one."""
        if patience < _NAP:
            return
        until, standstill = time.monotonic() + patience, _Standstill(lingering=True)
        core.set_lingering(True)
        try:
            while not standstill.reached() and time.monotonic() < until:
                time.sleep(2 * _NAP * self._naps.random())
        finally:
            core.set_lingering(False)

    def _updates(self) -> list[Held]:
        with self._lock:
            return [held for held in self._held if held.kind is not Kind.RESULT]

    def _keep_moving(self) -> None:
        """Deliver updates in the end, whatever the program is doing: another PE may need them."""
        idle_since = time.monotonic()
        while True:
            with self._lock:
                updates = self._updates()
                if self._closed or (not updates and time.monotonic() > idle_since + _COURIER_STAYS):
                    self._courier = None
                    return
            if not updates:
                time.sleep(_NAP)
                continue
            # An interrupt that was put off may surface here. The host repeats it.
            with suppress(Cancelled):
                self._send_when_due(updates[0])
            idle_since = time.monotonic()

    def _send_when_due(self, oldest: Held) -> None:
        patience, waves = max(self._patience(oldest.site), _SHORTEST_HOLD), self._waves
        if not self._outlasts([oldest], oldest.issued + patience):
            return
        self._delays[oldest.site] += 1
        if updates := self._updates():
            self._send_first_wave(updates, waves)
            if self._outlasts(updates, time.monotonic() + patience):
                self._deliver(updates)

    def _outlasts(self, updates: list[Held], until: float) -> bool:
        """Wait for a standstill or for `until`, and tell whether any of `updates` is still held."""
        standstill = _Standstill(lingering=False)
        while any(held in self._held for held in updates):
            if standstill.reached() or time.monotonic() >= until:
                return True
            time.sleep(_NAP)
        return False
