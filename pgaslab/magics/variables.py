"""The flags of `%%spmd` that carry variables to the PEs and back."""

from __future__ import annotations

import argparse
from itertools import combinations
from typing import Any

from IPython.core.error import UsageError

from pgaslab.errors import did_you_mean
from pgaslab.lab import Lab
from pgaslab.magics import flags

#: The flags that take the notebook's names, and those that take the PEs'.
INWARD = {
    "--push": "send the notebook's variables and functions in",
    "--scatter": "give each PE a private piece of an array, list or DataFrame",
    "--share": "make the notebook's arrays shared ones",
}
_OUTWARD = {
    "--pull": "bring variables out, as a list with one a PE",
    "--gather": "bring the PEs' pieces out joined, or a shared array whole",
}


def add_flags(parser: flags.Parser) -> None:
    for flag, text in (INWARD | _OUTWARD).items():
        parser.add_argument(
            flag, action=flags.Names, nargs="+", default=[], metavar="A,B", help=text
        )
    parser.add_argument(
        "--block", type=_block, metavar="B", help="for --share: * (the default), 1, 64 or *,*"
    )
    parser.add_argument("--grid", type=_grid, metavar="G", help="of a checkerboard, such as 2,2")


def _block(text: str) -> Any:
    parts = [part if part == "*" else flags.count(part) for part in text.split(",")]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _grid(text: str) -> tuple[int, ...]:
    return tuple(map(flags.count, text.replace("x", ",").split(",")))


def check(options: argparse.Namespace, names: dict[str, Any]) -> None:
    """Refuse what cannot be done, before anything is. `names` are the notebook's."""
    given = {flag: getattr(options, flag[2:]) for flag in INWARD | _OUTWARD}
    for flag in INWARD:
        for name in (name for name in given[flag] if name not in names):
            raise UsageError(f"{flag}: the notebook has no {name!r}.{did_you_mean(name, names)}")
    for one, other in (*combinations(INWARD, 2), *combinations(_OUTWARD, 2)):
        for name in (name for name in given[one] if name in given[other]):
            raise UsageError(f"{name} is in both {one} and {other}: choose one.")
    for flag in (flag for flag in _OUTWARD if given[flag] and options.background):
        verb = flag[2:].capitalize()
        raise UsageError(f"{flag} would have to wait for the run. {verb} in a later cell.")
    if not options.share and (options.block is not None or options.grid):
        raise UsageError("--block and --grid are the layout for --share, which is missing.")


def send(lab: Lab, options: argparse.Namespace, names: dict[str, Any]) -> None:
    """Share and scatter. What is pushed travels with the cell."""
    if options.share:
        block = "*" if options.block is None else options.block
        lab.share({name: names[name] for name in options.share}, block, options.grid)
    if options.scatter:
        lab.scatter(**{name: names[name] for name in options.scatter})


def fetch(lab: Lab, options: argparse.Namespace, names: dict[str, Any]) -> None:
    if options.lang != "python":
        # A C program's names are those of its symmetric variables.
        pulled = {name: list(lab.get(name)) for name in options.pull}
        stacked = {name: lab.get(name) for name in options.gather}
        names.update(pulled | {k: each.reshape(-1, *each.shape[2:]) for k, each in stacked.items()})
        return
    pulled = {name: lab.pull(name) for name in options.pull}
    names.update(pulled | {name: lab.gather(name) for name in options.gather})
