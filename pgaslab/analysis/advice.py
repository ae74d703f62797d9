"""Looks for every cause, and ranks those that it finds."""

from __future__ import annotations

from pgaslab.analysis import layouts, transfers, waits
from pgaslab.analysis.timeline import timeline
from pgaslab.analysis.wording import Advice
from pgaslab.telemetry.tables import Trace


def advise(trace: Trace) -> list[Advice]:
    """Make the list of `Run.advice`."""
    if len(trace.traffic) < 2:
        return []
    work, run = waits.Work(trace), timeline(trace)
    found = [*waits.imbalance(trace, work), *waits.locks(trace, work, run)]
    # A wait that was dropped would look like work.
    if not trace.dropped and not trace.dropped_phases and len(work.own):
        locked = sum(each.seconds for each in found if each.kind == "lock")
        found += waits.serial_work(trace, work, run, locked)
    traffic = transfers.Traffic(trace, work.seconds)
    found += [*layouts.layouts(traffic), *transfers.false_sharing(traffic)]
    # Those causes show as many small transfers or as a hot spot too, but have the better cure.
    claimed = {each.variable for each in found if each.variable}
    symptoms = [*transfers.small_transfers(traffic), *transfers.hot_spot(traffic)]
    found += [each for each in symptoms if each.variable not in claimed]
    return sorted(found, key=lambda each: -each.seconds)
