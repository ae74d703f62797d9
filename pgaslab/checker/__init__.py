"""The race checker's side in the notebook: from the PEs' access events to findings.

May import `host`, `telemetry`, `core`, `records` and `layouts`.

The compiled detector finds the conflicts. `races` and `locks` group and word them, with `sites` for
the accesses, `elements` for the memory and `cures` for what to change.
"""

from __future__ import annotations

from collections.abc import Mapping

from pgaslab.checker import locks, races
from pgaslab.checker.sites import Symbols
from pgaslab.core._detector import Detector
from pgaslab.host import Cluster, Host
from pgaslab.records import CHECK_EVENT, RING_CHECK_EVENTS
from pgaslab.telemetry.findings import Check
from pgaslab.telemetry.recorder import POLL_SECONDS
from pgaslab.telemetry.tables import Allocation, name_pes

_MANY_BYTES = RING_CHECK_EVENTS * CHECK_EVENT.itemsize // 16


class Checker:
    """Follows one checked run of `n` PEs."""

    def __init__(self, n: int) -> None:
        self._detector = Detector(n)

    def follow(self, host: Host | Cluster) -> float:
        """Take the PEs' new events, and give the seconds until the next call is due.

        A PE whose ring is full waits for that call.
        """
        pieces = host.take_accesses()
        self._detector.feed(pieces)
        return 0 if sum(len(events) for _, events in pieces) > _MANY_BYTES else POLL_SECONDS

    def finish(self, allocations: Mapping[int, Allocation], main_file: str = "") -> Check:
        """Report. Lines of `main_file` are given by their numbers alone."""
        detector = self._detector
        symbols = Symbols(detector, allocations, main_file)
        unseen = self._unseen(symbols)
        findings = [*races.findings(detector, symbols), *locks.findings(detector, symbols, unseen)]
        others = [each for each in findings if each.kind != "race"]
        others.sort(key=lambda each: (sorted(each.lines), each.message))
        return Check([each for each in findings if each.kind == "race"] + others, unseen)

    def _unseen(self, symbols: Symbols) -> list[str]:
        misses: dict[tuple[str, str], list[int]] = {}
        # What is done to a global that no other PE and no transfer touches can race with nothing.
        relevant = {0, *self._detector.communicated}
        for site in map(symbols.site, self._detector.misses):
            if site.allocation not in relevant:
                continue
            key = symbols.at(site.place), symbols.text(site.pe, site.text).rstrip(".")
            misses.setdefault(key, []).append(site.pe)
        unseen = [f"{name_pes(pes)}{at}: {why}." for (at, why), pes in sorted(misses.items())]
        if cut := [pe for pe, process in enumerate(self._detector.processes) if not process.ended]:
            unseen.append(f"{name_pes(cut)} did not reach the end of the run.")
        return unseen
