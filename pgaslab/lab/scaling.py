"""`pgaslab.scaling`: checks its arguments, and runs an experiment that varies the PEs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, cast

from pgaslab.engine.messages import Cell
from pgaslab.host import machine
from pgaslab.lab import requests
from pgaslab.lab.fleet import FreshLabs, pushed
from pgaslab.lab.lab import Lab
from pgaslab.measure.arguments import whole, wholes
from pgaslab.measure.experiment import keeping
from pgaslab.measure.scaling import Code, Study
from pgaslab.measure.varying import Point
from pgaslab.results.models import Scaling
from pgaslab.units import counted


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
    `repeats` times, untraced, with the sizes taking turns; what it prints is kept in the result's
    `runs`. If its value is the report of one of `pgaslab.kernels`, the kernel's own time counts.
    As in `experiment`, the arrays and lists that a run changes are put back before the next, and a
    size that fails or an interrupt keeps the rest.

    `pes` is by default 1, 2, 4 and so on up to this machine's cores. With `weak`, the code is to
    do `npes` times the work of one PE, and speedup is scaled to match.

    `baseline` is the best serial program, which is timed likewise on one PE, or its seconds.
    For `weak`, it does one PE's work. Without it, speedup is against the smallest lab.

    `timeout` limits each run. `lab_options` go to `Lab`, and `shell_setup` is `Lab`'s `setup`.
    The lab that the magics use is left alone.
    """
    sizes, repeats = _usual() if pes is None else wholes("pes", pes), whole("repeats", repeats)
    names, serial = pushed(push), _baseline(baseline)
    if "n" in lab_options:
        raise TypeError("scaling() takes pes=[1, 2, 4] in place of n.")
    # Refuse now what cannot be run, and not when the first lab has started.
    requests.for_code(code, (), False, timeout)
    for other in (setup, None if isinstance(serial, float) else serial):
        if other is not None:
            requests.for_code(other, (), False, timeout)

    def prepare(lab: Lab) -> None:
        if names:
            lab.push(**names)
        if setup is not None:
            lab._runner().submit(setup, timeout).result()

    def study_of(program: Code, counts: list[int], name: str = "") -> tuple[Study, FreshLabs]:
        task = requests.for_code(program, (), False, timeout).task
        sent = task if isinstance(task, Cell) else cast("Callable[[], Any]", program)
        study = Study(program, sent, counts, repeats, timeout)
        options = lab_options | {"setup": shell_setup}
        return study, FreshLabs(options, study.points, prepare, partial(_place, name))

    study, labs = study_of(code, sizes)
    if not isinstance(serial, float | None):
        alone, lab = study_of(serial, [1], "the baseline")
        alone.measure(lab)
        serial = float(alone.experiment.summary()["seconds"][0])
        study.caveats |= alone.caveats
    keeping(study.experiment, partial(study.measure, labs))
    return study.result(bool(weak), serial)


def _place(name: str, point: Point) -> str:
    name = name or counted(point.values["pes"], "PE")
    return f"This was in scaling(), for {name}. That lab has been stopped."


def _usual() -> list[int]:
    most = min(max(int(machine.usable_cores()), 2), machine.max_pes())
    return sorted({most, *(1 << k for k in range(most.bit_length()))})


def _baseline(given: Code | float | None) -> Code | float | None:
    if given is None or isinstance(given, str) or callable(given):
        return given
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise ValueError(f"baseline is a serial program, or its time in seconds, not {given!r}.")
    return float(given)
