"""The message and the exit status for each way in which a script can end."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pgaslab.engine.script import Ending
from pgaslab.errors import lines
from pgaslab.host.crashes import describe_deaths, signal_name
from pgaslab.launch.script import ScriptWorkers
from pgaslab.supervisor import Cause, Outcome
from pgaslab.telemetry.findings import Check
from pgaslab.telemetry.tables import Place, group_pes, name_pes

#: The status that timeout(1) gives.
_TIMED_OUT = 124


@dataclass(frozen=True)
class Verdict:
    status: int
    message: str = ""

    def noting(self, note: str) -> Verdict:
        return replace(self, message=lines(self.message, note))


def of_outcome(outcome: Outcome, workers: ScriptWorkers) -> Verdict:
    """Judge a run that nothing outside it has interrupted."""
    if outcome.error is not None and outcome.cause is not Cause.CRASHED:
        status = _TIMED_OUT if outcome.cause is Cause.TIMED_OUT else 1
        return Verdict(status, f"{type(outcome.error).__name__}: {outcome.error}")
    if outcome.cause is Cause.FINISHED:
        return Verdict(0)
    if outcome.cause is Cause.FAILED and workers.failures:
        return _failed(workers.failures)
    if outcome.cause is Cause.CRASHED or workers.deaths:
        return _crashed(workers)
    return Verdict(1, lines("PEError: a PE failed and could not say why.", outcome.where))


def _failed(endings: Mapping[int, Ending]) -> Verdict:
    """PEs raised or exited, in this order. A traceback that several share appears once."""
    first = next(iter(endings.values()))
    if first.ends_all and not first.status:
        return Verdict(0)
    parts = []
    for ending, pes in group_pes(endings).items():
        if ending.ends_all:
            parts.append(f"{name_pes(pes)} called global_exit({ending.status}).")
        else:
            parts.append(f"PEError: {name_pes(pes)} failed.\n{ending.traceback.rstrip()}")
    return Verdict(first.status, "\n\n".join(parts))


def _crashed(workers: ScriptWorkers) -> Verdict:
    """Processes died; or if none did, left by `os._exit(0)` while others needed them."""
    dead = [each for each in workers.processes if each.pe in workers.deaths] or [
        each for each in workers.processes if each.exit_code == 0 and each.ending is None
    ]
    deaths: dict[int | str, int] = {each.pe: each.exit_code or 0 for each in dead}
    places = {each.pe: _at(each.crash_location()) for each in dead}
    code = deaths[dead[0].pe]
    status = 128 - code if code < 0 else code or 1
    return Verdict(status, f"PECrashError: {describe_deaths(deaths, places)}")


def checked(verdict: Verdict, check: Check) -> Verdict:
    """Add the checker's report. A finding is a failure."""
    if verdict.status and not check.findings:
        return verdict
    return replace(verdict, status=verdict.status or int(bool(check.findings))).noting(str(check))


def interrupted(number: int, whereabouts: str) -> Verdict:
    headline = "Interrupted." if number == signal.SIGINT else f"Stopped by {signal_name(number)}."
    return Verdict(128 + number, lines(headline, whereabouts))


def lost_output(error: OSError) -> Verdict:
    """Writing failed. A reader that has had enough, such as `head`, deserves no complaint."""
    if isinstance(error, BrokenPipeError):
        return Verdict(128 + signal.SIGPIPE)
    return Verdict(1, f"pgaslab run: cannot write the program's output: {error.strerror}")


def killed(places: Mapping[int, Place | None]) -> str:
    """The note about PEs that did not heed the end of the run."""
    return "\n".join(
        f"Killed {name_pes(pes)}, stuck{_at(place)} in foreign code or in code that will not stop."
        for place, pes in group_pes(places).items()
    )


def status_line(seconds: float, whereabouts: str) -> str:
    groups = (" ".join(line.split()) for line in whereabouts.splitlines())
    return f"[{seconds:.0f} s] " + "; ".join(groups) if whereabouts else ""


def _at(place: Place | None) -> str:
    return f" at {place}" if place else ""
