"""`pgaslab.scaling`: checks its arguments, and starts a lab of each size for `measure.scaling`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from pgaslab.engine.pickling import main_namespace
from pgaslab.errors import PgasError, did_you_mean, lines
from pgaslab.host import machine
from pgaslab.lab import requests
from pgaslab.lab.lab import Lab
from pgaslab.lab.options import config_of, updated
from pgaslab.lab.reports import KEPT, without_frames
from pgaslab.measure.arguments import whole, wholes
from pgaslab.measure.runner import Runner
from pgaslab.measure.scaling import Code, measure
from pgaslab.results.experiments import Scaling


def scaling(
    code: Code,
    *,
    pes: int | Iterable[int] | None = None,
    repeats: int = 3,
    setup: Code | None = None,
    push: Mapping[str, Any] | str | Iterable[str] | None = None,
    weak: bool = False,
    baseline: Code | float | None = None,
    timeout: float | None = None,
    shell_setup: str | Iterable[str] | None = None,
    **lab_options: Any,
) -> Scaling:
    """Time `code`, source text or a function, on a fresh lab of each size in `pes`.

    Each lab gets `push` (a dict, or the names of the notebook's variables), runs `setup` once,
    and runs `code` once to warm up and compile. None of that is timed. Then `code` is timed
    `repeats` times, untraced; what it prints is kept in the result's `runs`. If its value is the
    report of one of `pgaslab.kernels`, the kernel's own time counts.

    `pes` is by default 1, 2, 4 and so on up to this machine's cores. With `weak`, the code is to
    do `npes` times the work of one PE, and speedup is scaled to match.

    `baseline` is the best serial program, which is timed likewise on one PE, or its seconds.
    For `weak`, it does one PE's work. Without it, speedup is against the smallest lab.

    `timeout` limits each run. `lab_options` go to `Lab`, and `shell_setup` is `Lab`'s `setup`.
    The lab that the magics use is left alone.
    """
    sizes, repeats = _usual() if pes is None else wholes("pes", pes), whole("repeats", repeats)
    options, names = _checked(lab_options | {"setup": shell_setup}, sizes), _names(push)
    serial = _baseline(baseline)
    # Refuse now what cannot be run, and not when the first lab has started.
    requests.for_code(code, (), False, timeout)
    for other in (setup, None if isinstance(serial, float) else serial):
        if other is not None:
            requests.for_code(other, (), False, timeout)

    @contextmanager
    def start(n: int, label: str) -> Iterator[Runner]:
        with Lab(n, **options) as lab:
            runner = lab._runner()
            try:
                if names:
                    lab.push(**names)
                if setup is not None:
                    runner.submit(setup, timeout).result()
                yield runner
            except PgasError as error:
                where = f"This was in scaling(), for {label}. That lab has been stopped."
                error.args = (lines(str(error).replace(KEPT, ""), where),)
                raise without_frames(error) from None

    return measure(start, code, sizes, repeats, bool(weak), serial, timeout)


def _usual() -> list[int]:
    most = min(max(int(machine.usable_cores()), 2), machine.max_pes())
    return sorted({most, *(1 << k for k in range(most.bit_length()))})


def _checked(options: dict[str, Any], sizes: list[int]) -> dict[str, Any]:
    """Refuse now what the last of the labs would refuse much later."""
    if "n" in options:
        raise TypeError("scaling() takes pes=[1, 2, 4] in place of n.")
    if options.get("client") is not None:
        raise ValueError(
            "scaling() starts a lab of each size, so it cannot use a client's engines."
        )
    for n in sizes:
        config_of(updated({}, {**options, "n": n}))
    return options


def _names(push: Any) -> dict[str, Any]:
    if push is None or isinstance(push, Mapping):
        return dict(push or {})
    names = push.replace(",", " ").split() if isinstance(push, str) else push
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise TypeError("push is a dict such as {'size': 100}, or the names of variables.")
    known = main_namespace()
    for name in (name for name in names if name not in known):
        raise NameError(f"push: the notebook has no {name!r}.{did_you_mean(name, known)}")
    return {name: known[name] for name in names}


def _baseline(given: Code | float | None) -> Code | float | None:
    if given is None or isinstance(given, str) or callable(given):
        return given
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise ValueError(f"baseline is a serial program, or its time in seconds, not {given!r}.")
    return float(given)
