"""The message and the exit status for each way in which a script can end."""

from __future__ import annotations

import signal
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from pgaslab.engine.script import Ending
from pgaslab.errors import PgasError
from pgaslab.telemetry import Place, name_pes
from pgaslab.telemetry.findings import Check

_Fate = TypeVar("_Fate", bound=Hashable)

#: The status that timeout(1) gives.
_TIMED_OUT = 124


@dataclass(frozen=True)
class Verdict:
    status: int
    message: str = ""

    def noting(self, note: str) -> Verdict:
        return replace(self, message="\n".join(filter(None, (self.message, note))))


def failed(endings: Mapping[int, Ending]) -> Verdict:
    """PEs raised or exited, in this order. A traceback that several share appears once."""
    first = next(iter(endings.values()))
    if first.ends_all and not first.status:
        return Verdict(0)
    parts = []
    for ending, pes in _group(endings).items():
        if ending.ends_all:
            parts.append(f"{name_pes(pes)} called global_exit({ending.status}).")
        else:
            parts.append(f"PEError: {name_pes(pes)} failed.\n{ending.traceback.rstrip()}")
    return Verdict(first.status, "\n\n".join(parts))


def crashed(deaths: Mapping[int, tuple[int, Place | None]]) -> Verdict:
    """Processes died, each with an exit code (minus the signal's number) and a last line."""
    lines = []
    for (code, place), pes in _group(deaths).items():
        if code < 0:
            how = f"died of {_signal_name(-code)} ({signal.strsignal(-code)})"
        else:
            how = f"exited abruptly with status {code}"
        lines.append(f"PECrashError: {name_pes(pes)} {how}{_at(place)}.")
        if code == -signal.SIGKILL:
            lines.append("If nobody killed it, the system may have run out of memory.")
    code, _ = next(iter(deaths.values()))
    return Verdict(128 - code if code < 0 else code or 1, "\n".join(lines))


def proved(error: PgasError) -> Verdict:
    """A deadlock or a mismatch."""
    return Verdict(1, f"{type(error).__name__}: {error}")


def checked(verdict: Verdict, check: Check) -> Verdict:
    """Add the checker's report. A finding is a failure."""
    if verdict.status and not check.findings:
        return verdict
    return replace(verdict, status=verdict.status or int(bool(check.findings))).noting(str(check))


def timed_out(seconds: float, whereabouts: str) -> Verdict:
    headline = f"RunTimeoutError: the program did not end within {seconds:g} s."
    return Verdict(_TIMED_OUT, f"{headline}\n{whereabouts}")


def interrupted(number: int, whereabouts: str) -> Verdict:
    headline = "Interrupted." if number == signal.SIGINT else f"Stopped by {_signal_name(number)}."
    return Verdict(128 + number, f"{headline}\n{whereabouts}")


def lost_output(error: OSError) -> Verdict:
    """Writing failed. A reader that has had enough, such as `head`, deserves no complaint."""
    if isinstance(error, BrokenPipeError):
        return Verdict(128 + signal.SIGPIPE)
    return Verdict(1, f"pgaslab run: cannot write the program's output: {error.strerror}")


def killed(places: Mapping[int, Place | None]) -> str:
    """The note about PEs that did not heed the end of the run."""
    return "\n".join(
        f"Killed {name_pes(pes)}, stuck{_at(place)} in foreign code or in code that will not stop."
        for place, pes in _group(places).items()
    )


def status_line(seconds: float, whereabouts: str) -> str:
    groups = (" ".join(line.split()) for line in whereabouts.splitlines())
    return f"[{seconds:.0f} s] " + "; ".join(groups)


def _group(fates: Mapping[int, _Fate]) -> dict[_Fate, list[int]]:
    groups: dict[_Fate, list[int]] = {}
    for pe, fate in fates.items():
        groups.setdefault(fate, []).append(pe)
    return groups


def _at(place: Place | None) -> str:
    return f" at {place}" if place else ""


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
