"""From a spec such as "torus:4x4" to its network."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pgaslab.errors import did_you_mean
from pgaslab.models.networks import direct, indirect
from pgaslab.models.networks.network import Network
from pgaslab.records import MAX_PES

_DEFAULT_NODES = 8


@dataclass(frozen=True)
class _Kind:
    """`sizes` are those that a kind can have, in rising order. None means a list of sides."""

    make: Callable[..., Network]
    meaning: str
    sizes: range | tuple[int, ...] | None


def _any(most: int = MAX_PES) -> tuple[str, range]:
    return f"its number of nodes, from 2 to {most}", range(2, most + 1)


_SIDES = f"its sides, such as 4x4 or 3x3x3, for 2 to {MAX_PES} nodes", None
_POWERS = tuple(1 << k for k in range(1, MAX_PES.bit_length()))
_STAGED = f"its number of nodes, a power of two from 2 to {MAX_PES}", _POWERS
_KINDS = {
    "complete": _Kind(direct.Complete, *_any(1024)),
    "linear": _Kind(direct.Linear, *_any()),
    "ring": _Kind(direct.Ring, *_any()),
    "mesh": _Kind(direct.Mesh, *_SIDES),
    "torus": _Kind(direct.Torus, *_SIDES),
    "hypercube": _Kind(direct.Hypercube, "its number of dimensions, from 1 to 12", range(1, 13)),
    "ccc": _Kind(direct.Cycles, "its number of dimensions, from 3 to 9", range(3, 10)),
    "tree": _Kind(
        direct.Tree,
        f"its number of nodes: 3, 7, 15 and so on, up to {2 * MAX_PES - 1}",
        tuple(2 * power - 1 for power in _POWERS),
    ),
    "bus": _Kind(indirect.Bus, *_any()),
    "crossbar": _Kind(indirect.Crossbar, *_any()),
    "omega": _Kind(indirect.Omega, *_STAGED),
    "butterfly": _Kind(indirect.Butterfly, *_STAGED),
    "baseline": _Kind(indirect.Baseline, *_STAGED),
}


def network(spec: str) -> Network:
    """Make the network that `spec` names. In a notebook, it draws itself.

    complete:8  linear:9  ring:10  tree:15     the number is of nodes
    mesh:4x4  torus:6x6  torus:3x3x3           the sides, in any number of dimensions
    hypercube:5  ccc:4                         the number is of dimensions
    bus:8  crossbar:8  omega:8  butterfly:8  baseline:8     the number is of nodes

    A name alone, such as "omega", has room for 8 nodes, and in a replay for the run's PEs.
    The result has `degree`, `diameter`, `edge_connectivity`, `bisection_width`, `graph`,
    `route(a, b)`, `replay(run, latency=..., bandwidth=...)` and `save(path)`.
    """
    if not isinstance(spec, str):
        raise TypeError(f"Give a network's name as text, such as 'torus:4x4', not {spec!r:.40}.")
    name, colon, size = (part.strip() for part in spec.lower().partition(":"))
    if name not in _KINDS:
        raise ValueError(
            f"There is no network called {name!r:.40}.{did_you_mean(name, _KINDS)} "
            f"There are {', '.join(_KINDS)}; a size follows a colon, as in torus:4x4."
        )
    if not colon:
        made = fitted(name, _DEFAULT_NODES)
        made._resized = partial(fitted, name)
        return made
    kind = _KINDS[name]
    words = re.split(r"\s*[x\N{MULTIPLICATION SIGN}]\s*", size)
    numbers = [int(word) if re.fullmatch("[0-9]{1,9}", word) else 0 for word in words]
    if kind.sizes is None:
        fits = 2 <= math.prod(numbers) <= MAX_PES and len(numbers) <= 12
    else:
        fits = len(numbers) == 1 and numbers[0] in kind.sizes
    if not fits:
        raise ValueError(f"{spec!r:.40} is no network: after '{name}:' give {kind.meaning}.")
    return kind.make(*numbers)


def fitted(name: str, nodes: int) -> Network:
    """The smallest network of a kind with that many nodes, or else the largest that there is."""
    kind, nodes = _KINDS[name], max(nodes, 2)
    if kind.sizes is None:
        rows = math.isqrt(nodes)
        return kind.make(rows, -(-nodes // rows))
    for size in kind.sizes:
        if (made := kind.make(size)).nodes >= nodes:
            break
    return made
