"""The words of a failed run: what happened, where, and what to do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from pgaslab.display import ipython_shell
from pgaslab.engine.messages import Failure
from pgaslab.engine.pickling import main_namespace
from pgaslab.errors import PECrashError, PEError, lines
from pgaslab.host.crashes import Deaths, HostLost, describe_deaths
from pgaslab.launch.engines import Engines
from pgaslab.telemetry.tables import PEState, group_pes, name_pes

KEPT = "Your variables and the heap are as they were."
DEFERRED = "an import or a compilation"
RESTART = "`%pgas restart` (or lab.restart())"

_Error = TypeVar("_Error", bound=BaseException)


def without_frames(error: _Error) -> _Error:
    """Have IPython show `error` as its message alone, with no traceback through the lab."""
    name = type(error).__name__
    if ipython_shell() is not None:
        name = f"\x1b[31m{name}\x1b[0m"
    error._render_traceback_ = partial(list, [f"{name}: {error}"])  # type: ignore[attr-defined]
    return error


def raised(failures: Mapping[int, Failure], others: str, ending: str) -> PEError:
    """Report exceptions. A traceback appears once, however many PEs share it."""
    kinds = group_pes({pe: failure.kind for pe, failure in failures.items()})
    parts = ["; ".join(f"{name_pes(pes)} raised {kind}" for kind, pes in kinds.items()) + "."]
    tracebacks = group_pes({pe: failure.frames for pe, failure in failures.items()})
    for frames, pes in tracebacks.items():
        parts += [f"On {name_pes(pes)}:" if len(tracebacks) > 1 else "", frames]
        endings = group_pes({pe: failures[pe].ending for pe in pes})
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


def crashed(engines: Engines, others: str = "", states: Iterable[PEState] = ()) -> PECrashError:
    """Report the engines' deaths. `others` says where the living PEs were."""
    deaths, job_map = engines.deaths, engines.job_map
    if job_map.mpi and (followers := _ended_by_mpi(deaths)):
        deaths = {name: status for name, status in deaths.items() if name not in followers}
        others = lines(others, f"  {name_pes(followers)}  then ended by MPI")
    last_seen = {state.pe: state.place for state in states if state.place}
    places = {}
    for pe in (name for name in deaths if isinstance(name, int)):
        places[pe] = f" on host {job_map.bindings[pe].host}" if job_map.mpi else ""
        if place := engines.output.crash_location(pe):
            places[pe] += f" at {place}"
        elif pe in last_seen:
            places[pe] += f", last seen at {last_seen[pe]}"
    parts = [describe_deaths(deaths, places)]
    if said := engines.launcher_log():
        parts += ["The launcher said:", said]
    if others:
        parts += ["The other PEs were released from here:", others]
    lost = any(isinstance(status, HostLost) for status in deaths.values())
    heaps = "The heaps of hosts that still answer can" if lost else "Every heap can still"
    cure = f"{heaps} be read with %shmem_get. {RESTART} gives a working lab."
    return PECrashError(lines(*parts, cure), places)


def _ended_by_mpi(deaths: Deaths) -> list[int]:
    """Some MPIs make a process exit when its peer has gone. That is not what went wrong."""
    exits = {
        k: s for k, s in deaths.items() if isinstance(k, int) and isinstance(s, int) and s >= 0
    }
    first = next(iter(exits.values()), None) if len(exits) == len(deaths) else None
    return [pe for pe, status in exits.items() if status != first]


def stuck(pes: Sequence[int]) -> str:
    """Say that some PEs have not obeyed a cancellation."""
    return (
        f"{name_pes(pes)} did not stop: stuck in foreign code, or catching BaseException. "
        f"The lab runs nothing more until that ends, and {RESTART} ends it."
    )


def aftermath(stuck_pes: Sequence[int], deferring: Sequence[int]) -> str:
    """Give the last lines of an error: the state that the lab is left in."""
    if stuck_pes:
        return stuck(stuck_pes)
    if deferring:
        return lines(f"{name_pes(deferring)} will stop at the end of {DEFERRED}.", KEPT)
    return KEPT
