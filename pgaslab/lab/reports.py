"""The words of a failed run: what happened, where, and what to do."""

from __future__ import annotations

import difflib
import signal
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from pgaslab.engine.messages import Failure
from pgaslab.engine.pickling import main_namespace
from pgaslab.errors import PECrashError, PEError
from pgaslab.telemetry.tables import name_pes

KEPT = "Your variables and the heap are as they were."
RESTART = "`%pgas restart` (or lab.restart())"

_Error = TypeVar("_Error", bound=BaseException)
_Shared = TypeVar("_Shared", bound=Hashable)


def without_frames(error: _Error) -> _Error:
    """Have IPython show `error` as its message alone, with no traceback through the lab."""
    name = type(error).__name__
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None:
        name = f"\x1b[31m{name}\x1b[0m"
    error._render_traceback_ = partial(list, [f"{name}: {error}"])  # type: ignore[attr-defined]
    return error


def lines(*parts: str) -> str:
    """Join the parts that have text."""
    return "\n".join(part.rstrip("\n") for part in parts if part)


def nearest(name: str, names: Iterable[str]) -> str:
    """Give " Did you mean 'x'?" if one of `names` is close to `name`."""
    close = difflib.get_close_matches(name, list(names), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def raised(failures: Mapping[int, Failure], others: str, ending: str) -> PEError:
    """Report exceptions. A traceback appears once, however many PEs share it."""
    kinds = _group(failures, lambda pe: failures[pe].kind)
    parts = ["; ".join(f"{name_pes(pes)} raised {kind}" for kind, pes in kinds.items()) + "."]
    ways = _group(failures, lambda pe: failures[pe].way)
    for way, pes in ways.items():
        parts += [f"On {name_pes(pes)}:" if len(ways) > 1 else "", way]
        endings = _group(pes, lambda pe: failures[pe].ending)
        for text, sharing in endings.items():
            parts.append(f"[{name_pes(sharing)}] {text}" if len(endings) > 1 else text)
    for name in {failure.missing_name for failure in failures.values()} & set(main_namespace()):
        parts.append(
            f"The notebook has {name!r}, but the PEs have names of their own. "
            f"Send it with `%%spmd --push {name}`, or lab.push({name}={name})."
        )
    if others:
        parts += ["The other PEs were released from here:", others]
    return PEError(lines(*parts, ending), failures)


class Loss(str):
    """In place of a PE's exit status: the sentence that says how its whole host was lost."""

    __slots__ = ()


def crashed(
    deaths: Mapping[int | str, int | str], places: Mapping[int, str], others: str, said: str = ""
) -> PECrashError:
    """Report deaths: of PEs, each with words for its place, or of a process that they need.

    `said` is what a launcher had to say.
    """
    lost = [status for status in dict.fromkeys(deaths.values()) if isinstance(status, Loss)]
    died = [pe for pe in places if deaths[pe] not in lost]
    alike = _group(died, lambda pe: (deaths[pe], places[pe]))
    parts = [f"{how_it_died(pes, status)}{where}." for (status, where), pes in alike.items()]
    parts += [f"{loss}." for loss in lost]
    parts += [f"{how_it_died([k], deaths[k])}." for k in deaths if isinstance(k, str)]
    if any(deaths.get(pe) == -signal.SIGKILL for pe in places):
        parts.append("If nobody killed it, the machine may have run out of memory.")
    if said:
        parts += ["The launcher said:", said]
    if others:
        parts += ["The other PEs were released from here:", others]
    heaps = "The heaps of hosts that still answer can" if lost else "Every heap can still"
    cure = f"{heaps} be read with %shmem_get. {RESTART} gives a working lab."
    return PECrashError(lines(*parts, cure), places)


def how_it_died(names: Sequence[int | str], status: int | str) -> str:
    """Say "PE 1 was killed by SIGSEGV (Segmentation fault)" or "PEs 0-3 exited with status 3"."""
    pes = [name for name in names if isinstance(name, int)]
    who = name_pes(pes) if pes else f"the lab's {names[0]}"
    if isinstance(status, str):
        return status if isinstance(status, Loss) else f"{who} {status}"
    if status >= 0:
        return f"{who} exited with status {status}"
    known = {int(number): number.name for number in signal.Signals}
    cause = f"{known.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"
    return f"{who} {'were' if len(pes) > 1 else 'was'} killed by {cause}"


def stuck(pes: Sequence[int]) -> str:
    """Say that some PEs have not obeyed a cancellation."""
    return (
        f"{name_pes(pes)} did not stop: stuck in foreign code, or catching BaseException. "
        f"The lab runs nothing more until that ends, and {RESTART} ends it."
    )


def _group(members: Iterable[int], key: Callable[[int], _Shared]) -> dict[_Shared, list[int]]:
    groups: dict[_Shared, list[int]] = {}
    for member in sorted(members):
        groups.setdefault(key(member), []).append(member)
    return groups
