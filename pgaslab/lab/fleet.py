"""The labs that an experiment runs on: the user's own, or a fresh one for each set of options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pgaslab.engine.pickling import main_namespace
from pgaslab.errors import PgasError, did_you_mean, lines
from pgaslab.host import machine
from pgaslab.lab.lab import Lab
from pgaslab.lab.options import config_of, updated
from pgaslab.lab.reports import KEPT, without_frames
from pgaslab.measure.runner import Runner
from pgaslab.measure.varying import Point
from pgaslab.results.experiment import name_point

#: Idle labs cost only memory. No more start beside them once they have this share of it.
_MEMORY_SHARE = 1 / 8


def pushed(push: Any) -> dict[str, Any]:
    """Take a dict of values, or the names of the notebook's variables."""
    if push is None or isinstance(push, Mapping):
        return dict(push or {})
    names = push.replace(",", " ").split() if isinstance(push, str) else push
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise TypeError("push is a dict such as {'size': 100}, or the names of variables.")
    known = main_namespace()
    for name in (name for name in names if name not in known):
        raise NameError(f"push: the notebook has no {name!r}.{did_you_mean(name, known)}")
    return {name: known[name] for name in names}


class FreshLabs:
    """See `measure.experiment.Labs`. Each lab has `options` under its points', and is `prepare`d.

    `place` words where a point's error happened.
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        points: Sequence[Point],
        prepare: Callable[[Lab], None],
        place: Callable[[Point], str],
    ) -> None:
        if options.get("client") is not None:
            raise ValueError(
                "A client's engines can be a lab only once, and this starts a lab of each size "
                "and kind."
            )
        self._options, self._prepare, self._place = options, prepare, place
        self._labs: dict[str, Lab] = {}
        self._started = False
        self._memory = machine.available_memory()
        # Refuse now what the last of the labs would refuse much later.
        firsts = {repr(point.lab_options): point for point in points}
        self._configs = {key: config_of(self._options_of(point)) for key, point in firsts.items()}

    def runner(self, point: Point) -> Runner:
        key = repr(point.lab_options)
        if key in self._labs and self._labs[key].status.state != "ready":
            # Another point has crashed it.
            self._labs.pop(key).stop()
        if key not in self._labs:
            lab = self._start(point)
            try:
                self._prepare(lab)
            except BaseException:
                lab.stop()
                raise
            self._labs[key] = lab
        return self._labs[key]._runner()

    def has_room_for(self, point: Point) -> bool:
        config = self._configs[repr(point.lab_options)]
        # A cluster's labs would wait for each other's slots.
        return (
            config.way == "local"
            and config.n + sum(lab.n for lab in self._labs.values()) <= machine.max_pes()
            and machine.available_memory() > (1 - _MEMORY_SHARE) * self._memory
        )

    def explain(self, error: PgasError, point: Point) -> PgasError:
        # The last lines of a run's error say how to go on with its lab.
        kept = [k for k in str(error).splitlines() if k != KEPT and "%pgas restart" not in k]
        error.args = (lines(*kept, self._place(point)),)
        return without_frames(error)

    def close(self) -> None:
        while self._labs:
            self._labs.popitem()[1].stop()

    def _start(self, point: Point) -> Lab:
        try:
            lab = Lab(**self._options_of(point))
        except (MemoryError, OSError, RuntimeError) as error:
            if not self._started:
                raise
            raise PgasError(f"the lab did not start: {error}") from None
        self._started = True
        return lab

    def _options_of(self, point: Point) -> dict[str, Any]:
        return updated({}, {**self._options, **point.lab_options})


class OwnLab:
    """See `measure.experiment.Labs`. The lab is the user's, so it is never stopped or replaced."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._sampled = False

    def runner(self, point: Point) -> Runner:
        if self._sampled and (trouble := self._lab.status.trouble):
            raise PgasError(lines("the lab could not go on.", trouble))
        self._sampled = True
        return self._lab._runner()

    def has_room_for(self, point: Point) -> bool:
        return True

    def explain(self, error: PgasError, point: Point) -> PgasError:
        if point.shown:
            error.args = (lines(str(error), f"This was at {name_point(point.shown)}."),)
        return without_frames(error)

    def close(self) -> None:
        pass
