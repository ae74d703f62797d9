"""What a lab is asked to be: its options as given, and the configuration that they come to."""

from __future__ import annotations

import operator
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pgaslab.errors import did_you_mean
from pgaslab.host import Host, Network, binding, machine, parse_network
from pgaslab.records import MAX_PES
from pgaslab.units import counted

USUAL_PES = 4
LAUNCHERS = ("local", "mpi", "slurm")
#: What each way of getting engines takes, besides the options that every lab does.
_TAKES = {
    "local": ("emulate",),
    "mpi": ("hosts", "hostfile", "setup", "launcher_args", "address"),
    "slurm": (
        *("nodes", "pes_per_node", "partition", "account", "time"),
        *("setup", "launcher_args", "address"),
    ),
    "ipp_profile": ("ipp_profile", "address"),
    "client": ("client", "address"),
}
ONLY_ONCE = (
    "an engine can be a PE only once. Restart the engines, as with "
    "cluster.restart_engines_sync(), and then give the client again."
)
_ALWAYS = ("n", "heap", "bind", "launcher")
NAMES = tuple(dict.fromkeys([*_ALWAYS, *(name for names in _TAKES.values() for name in names)]))
_TIME = re.compile(r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", re.IGNORECASE)


@dataclass(frozen=True)
class LabConfig:
    """Checked options. `way` is a launcher, "ipp_profile" or "client".

    `n` is 0 where a profile is to decide, and `shares` counts the PEs of each named host.
    """

    way: str
    n: int
    heap: int | str | None = field(compare=False)
    bind: str
    network: Network | None = None
    shares: Mapping[str, int] = field(default_factory=dict)
    slurm: Mapping[str, str] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    launcher_args: tuple[str, ...] = ()
    address: str | None = None
    profile: str | None = None
    client: Any = None


def updated(old: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over older options, and drop those that a new way has no use for."""
    for name in changes.keys() - set(NAMES):
        hint = did_you_mean(name, NAMES) or f" There are: {', '.join(NAMES)}."
        raise TypeError(f"a lab has no option {name!r}.{hint}")
    new = {name: value for name, value in changes.items() if value is not None}
    kept = dict(old)
    if (way := way_of(new)) not in (None, way_of(old) or "local"):
        kept = {k: v for k, v in kept.items() if k in ("n", "heap", "bind", *_TAKES[way or ""])}
        kept.pop("launcher_args", None)
    if new.keys() & {"hosts", "hostfile"}:
        kept = {k: v for k, v in kept.items() if k not in ("hosts", "hostfile")}
    if "client" in kept and "client" not in new:
        raise ValueError(f"this lab did not start its engines, and {ONLY_ONCE}")
    if "client" in new or new.keys() & {"nodes", "pes_per_node"}:
        kept.pop("n", None)
    return kept | new


def way_of(given: Mapping[str, Any]) -> str | None:
    """The way of getting engines that some options name or imply, if any."""
    if "launcher" in given:
        return _choice("launcher", given["launcher"], LAUNCHERS)
    for way in ("client", "ipp_profile", "mpi", "slurm"):
        if given.keys() & set(_TAKES[way]) - {"setup", "launcher_args", "address"}:
            return way
    return None


def config_of(given: Mapping[str, Any]) -> LabConfig:
    """Check the options of `Lab`, starting nothing. A host file is read now."""
    way = way_of(given) or "local"
    given = dict(given)
    if str(given.get("emulate")).lower() in ("none", "off"):
        given.pop("emulate", None)
    for name in (name for name in given if name not in (*_ALWAYS, *_TAKES[way])):
        raise ValueError(_misplaced(name, way))
    bind = _choice("bind", given.get("bind", "none"), binding.BINDINGS)
    if bind != "none" and way == "local" and not binding.can_bind():
        raise ValueError("bind: this system cannot pin a process to a core.")
    heap = given.get("heap")
    if way == "local":
        network = parse_network(given["emulate"]) if "emulate" in given else None
        return LabConfig(way, machine.check_pes(given.get("n", USUAL_PES)), heap, bind, network)
    if heap is not None:
        Host(1, heap).close()
    n = _count("the number of PEs", given["n"]) if "n" in given else None
    details = _DETAILS[way](given, n)
    if details["n"]:
        _count("the number of PEs", details["n"])
    return LabConfig(
        way,
        heap=heap,
        bind=bind,
        setup=_texts("setup", given.get("setup", ()), str.splitlines),
        launcher_args=_texts("launcher_args", given.get("launcher_args", ()), shlex.split),
        address=_word("address", given["address"]) if "address" in given else None,
        **details,
    )


def _misplaced(name: str, way: str) -> str:
    if name == "emulate":
        return "emulate makes one machine act like a cluster, so it cannot go with a real launcher."
    ways = [f"launcher {each!r}" for each in LAUNCHERS if name in _TAKES[each]]
    here = f"launcher {way!r}" if way in LAUNCHERS else way
    use = f": it is for {' or '.join(ways)}" if ways else ""
    return f"{name} cannot go with {here}{use}."


def _mpi(given: Mapping[str, Any], n: int | None) -> dict[str, Any]:
    from pgaslab.lab.cluster import hostfiles

    if "hosts" in given and "hostfile" in given:
        raise ValueError("give hosts or hostfile, not both.")
    if "hosts" in given:
        slots = hostfiles.parse(given["hosts"])
    elif "hostfile" in given:
        slots = hostfiles.read(given["hostfile"])
    else:
        return {"n": n or USUAL_PES}
    shares = hostfiles.share_out(slots, n, USUAL_PES)
    return {"n": sum(shares.values()), "shares": shares}


def _slurm(given: Mapping[str, Any], n: int | None) -> dict[str, Any]:
    from pgaslab.lab.cluster import site

    nodes, each = (_count(k, given[k]) if k in given else 0 for k in ("nodes", "pes_per_node"))
    job = site.allocation_size()
    if n is None and each:
        n = each * (nodes or (job.nodes if job else 1))
    elif n is None and job is not None:
        # A job of one task, as a Jupyter portal asks for, has room for a PE on each CPU.
        tasks = job.tasks if job.tasks > 1 else min(job.cpus, USUAL_PES)
        n = tasks * (nodes or job.nodes) // job.nodes
    elif n is None:
        n = max(USUAL_PES, nodes)
    if job is not None and not nodes:
        # Left to itself, srun would take the count of the step that the notebook is in.
        nodes = min(job.nodes, -(-n // (each or 1)))
    if n < nodes or 0 < nodes * each < n:
        of = f" of {each}" if each else ""
        raise ValueError(f"{n} PEs do not make {counted(nodes, 'node')}{of}.")
    flags = {"nodes": str(nodes or ""), "ntasks-per-node": str(each or "")}
    flags |= {k: _word(k, given[k]) for k in ("partition", "account", "time") if k in given}
    if "time" in flags and not _TIME.fullmatch(flags["time"]):
        raise ValueError(
            f"time: Slurm takes minutes or hours:minutes:seconds, not {flags['time']!r}."
        )
    return {"n": n, "slurm": {flag: value for flag, value in flags.items() if value}}


def _profile(given: Mapping[str, Any], n: int | None) -> dict[str, Any]:
    from IPython.core.profiledir import ProfileDir, ProfileDirError
    from IPython.paths import get_ipython_dir

    name = os.path.expanduser(given["ipp_profile"])
    try:
        if os.sep in name:
            found = ProfileDir.find_profile_dir(name)
        else:
            found = ProfileDir.find_profile_dir_by_name(get_ipython_dir(), name)
    except ProfileDirError:
        raise ValueError(
            f"ipp_profile: there is no profile {name!r}. `ipython profile list` shows them all."
        ) from None
    return {"n": n or 0, "profile": os.path.abspath(found.location)}


def _client(given: Mapping[str, Any], n: int | None) -> dict[str, Any]:
    from ipyparallel import Client

    if not isinstance(client := given["client"], Client):
        raise TypeError(f"client must be an ipyparallel.Client, not {type(client).__name__}.")
    if not (engines := len(client.ids)):
        raise ValueError(
            "the client has no engines yet. client.wait_for_engines(n) waits for them."
        )
    if n not in (None, engines):
        raise ValueError(
            f"each of the client's {engines} engines becomes a PE, so n cannot be {n}."
        )
    return {"n": engines, "client": client}


_DETAILS = {"mpi": _mpi, "slurm": _slurm, "ipp_profile": _profile, "client": _client}


def _choice(name: str, value: Any, known: tuple[str, ...]) -> str:
    if (word := str(value).lower()) not in known:
        raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}.")
    return word


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= MAX_PES:
        raise ValueError(f"{name} must be from 1 to {MAX_PES}, not {value!r}.")
    return operator.index(value)


def _word(name: str, value: Any) -> str:
    if not re.fullmatch(r"\w[\w.,:@+-]*", word := str(value).strip()):
        raise ValueError(f"{name} must be one word, not {value!r}.")
    return word


def _texts(name: str, value: Any, split: Any) -> tuple[str, ...]:
    """Take a list of texts, or one text that `split` makes into a list."""
    try:
        texts = split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"{name}: {str(error).lower()}.") from None
    texts = list(texts) if isinstance(texts, Iterable) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"{name} must be text or a list of texts, not {value!r}.")
    return tuple(texts)
