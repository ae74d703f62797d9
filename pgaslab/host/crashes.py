"""Puts the deaths of processes into words."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pgaslab.core.frames import own_line
from pgaslab.errors import lines
from pgaslab.host import limits
from pgaslab.telemetry.tables import Place, group_pes, name_pes

#: For PEs by number, and other processes by name: an exit status, minus a signal's number, or
#: words such as "died" where neither is known.
Deaths = Mapping[int | str, int | str]

_LIKELY_CAUSES: dict[int | str, str] = {
    -signal.SIGKILL: "If nobody killed it, the machine may have run out of memory.",
    -signal.SIGXCPU: "It has used up the CPU time that `ulimit -t` allows.",
}


#: By the word that `core/c/signals.h` logs.
C_CAUSES = {
    "null": "it used a null pointer",
    "unmapped": "it used an address with no memory. Check the pointer and the index",
    "protected": "it used protected memory, such as a constant. Check the pointer and the index",
    "stack": "its stack overflowed. Look for endless recursion, and make large arrays static",
    "division": "it divided an integer by zero",
}


@dataclass(frozen=True)
class _Fault(Place):
    """The line at which C crashed, and why."""

    cause: str

    def __str__(self) -> str:
        return f"{super().__str__()}: {self.cause}"


class HostLost(str):
    """In place of a PE's exit status: the sentence that says how its whole host was lost."""

    __slots__ = ()


def signal_name(number: int) -> str:
    return {int(each): each.name for each in signal.Signals}.get(number, f"signal {number}")


def how_it_died(names: Sequence[int | str], status: int | str) -> str:
    """Say "PE 1 was killed by SIGSEGV (Segmentation fault)" or "PEs 0-3 exited with status 3"."""
    pes = [name for name in names if isinstance(name, int)]
    who = name_pes(pes) if pes else f"the lab's {names[0]}"
    if isinstance(status, str):
        return status if isinstance(status, HostLost) else f"{who} {status}"
    if status >= 0:
        return f"{who} exited with status {status}"
    verb = "were" if len(pes) > 1 else "was"
    return f"{who} {verb} killed by {signal_name(-status)} ({signal.strsignal(-status)})"


def describe_deaths(deaths: Deaths, places: Mapping[int, str]) -> str:
    """Report deaths, those that are alike once. `places` has words to follow each dead PE's."""
    lost = [status for status in dict.fromkeys(deaths.values()) if isinstance(status, HostLost)]
    alike = group_pes({pe: (deaths[pe], places[pe]) for pe in places if deaths[pe] not in lost})
    parts = [f"{how_it_died(pes, status)}{where}." for (status, where), pes in alike.items()]
    parts += [f"{loss}." for loss in lost]
    parts += [f"{how_it_died([name], deaths[name])}." for name in deaths if isinstance(name, str)]
    parts += [text for status, text in _LIKELY_CAUSES.items() if status in map(deaths.get, places)]
    return lines(*parts, limits.note().strip())


def crash_location(log: str) -> Place | None:
    """Find the user's innermost line in what `faulthandler` wrote as a PE crashed."""
    if in_c := re.search(r'File "(.*)", line (\d+) in C: (\w*)', log):
        file, line, cause = in_c[1], int(in_c[2]), C_CAUSES.get(in_c[3])
        return _Fault(file, line, cause) if cause else Place(file, line)
    frames = re.findall(r'File "(.*)", line (\d+)', log)
    found = own_line((file, int(line)) for file, line in frames)
    return Place(*found) if found else None
