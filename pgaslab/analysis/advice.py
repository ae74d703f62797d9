"""Looks for every cause, and ranks those that it finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pgaslab.analysis import copies, layouts, transfers, waits
from pgaslab.analysis.timeline import timeline
from pgaslab.analysis.traffic import Traffic
from pgaslab.analysis.wording import Advice
from pgaslab.dwarf.wording import in_c_words, is_c
from pgaslab.telemetry.tables import Trace


def advise(trace: Trace, texts: Mapping[str, str] | None = None) -> list[Advice]:
    """Make the list of `Run.advice`. The sources' `texts` tell what is C, and what loops do."""
    if len(trace.traffic) < 2:
        return []
    work, run = waits.Work(trace), timeline(trace)
    found = [*waits.imbalance(trace, work), *waits.locks(trace, work, run)]
    # A wait that was dropped or cancelled would look like work.
    if not (trace.dropped or trace.dropped_phases or trace.error) and len(work.own):
        locked = sum(each.seconds for each in found if each.kind == "lock")
        found += waits.serial_work(trace, work, run, locked)
    traffic = Traffic(trace, work.seconds)
    found += [*layouts.layouts(traffic), *transfers.false_sharing(traffic)]
    # Those causes show as many small transfers or as a hot spot too, but have the better cure.
    claimed = {each.variable for each in found if each.variable}
    wasteful = transfers.wasteful_lines(traffic, texts or {})
    found += [each for each in wasteful if each.variable not in claimed]
    claimed |= {each.variable for each in found if each.kind == "repeated-reads"}
    found += [each for each in transfers.hot_spot(traffic) if each.variable not in claimed]
    found += [*transfers.untraced(traffic), *copies.private_copies(traffic)]
    return sorted((_worded(each, texts) for each in found), key=lambda each: -each.seconds)


def _worded(found: Advice, texts: Mapping[str, str] | None) -> Advice:
    if {is_c(place.file, texts) for place in found.places} != {True}:
        return found
    return replace(found, message=in_c_words(found.message), cure=in_c_words(found.cure))
