"""A lab's options as flags, for `%pgas start` and for commands."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

_FLAGS: dict[str, tuple[str, str]] = {
    "bind": ("core|socket|none", "pin each PE to a core, or to a socket (at first, none)"),
    "emulate": ("NETWORK", "delay remote operations, as in latency=20us,bandwidth=1GB/s; or none"),
    "launcher": ("local|mpi|slurm", "what starts the PEs"),
    "hosts": ("A,B", "start with mpiexec on these hosts; a:4 gives host a 4 slots"),
    "hostfile": ("FILE", "the same, from a file"),
    "ipp_profile": ("NAME", "start the engines of this ipyparallel profile"),
    "nodes": ("N", "Slurm: how many nodes"),
    "pes_per_node": ("N", "Slurm: how many PEs on each"),
    "partition": ("NAME", "Slurm: the partition"),
    "account": ("NAME", "Slurm: the account to charge"),
    "time": ("LIMIT", "Slurm: minutes, or hours:minutes:seconds"),
    "setup": ("LINE", "a shell line to run before each PE, such as 'module load mpi'; repeatable"),
    "launcher_args": ("ARGS", "more arguments for srun or mpiexec; repeatable"),
    "address": ("IP", "this machine's address, as the other hosts reach it"),
}
_RAW = "--launcher-args"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` a flag for each option but `n`, `heap` and `client`."""
    group = parser.add_argument_group("where the PEs run")
    for name, (metavar, text) in _FLAGS.items():
        group.add_argument(
            _flag(name),
            metavar=metavar,
            help=text,
            type=int if metavar == "N" else str,
            action="append" if text.endswith("repeatable") else "store",
        )


def attach_raw_arguments(words: Iterable[str]) -> list[str]:
    """Join the flag to its value, which argparse would otherwise take for a flag of ours."""
    rest = iter(words)
    return [f"{word}={next(rest, '')}" if word == _RAW else word for word in rest]


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """Turn the flags that were given into keyword arguments for `Lab`."""
    given = {name: value for name in _FLAGS if (value := getattr(args, name)) is not None}
    if "launcher_args" in given:
        given["launcher_args"] = " ".join(given["launcher_args"])
    return given


def spell(options: Mapping[str, Any]) -> str:
    """Write options as the flags that give them."""
    return " ".join(
        f"{_flag(name)} {each if name == 'heap' else shlex.quote(str(each))}"
        for name, value in options.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    )


def _flag(name: str) -> str:
    return "-n" if name == "n" else "--" + name.replace("_", "-")
