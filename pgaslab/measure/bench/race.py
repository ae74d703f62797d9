"""Running a plan on all contenders, in interleaved rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from tqdm import tqdm

from pgaslab.host.machine import available_memory
from pgaslab.lab import Lab
from pgaslab.measure.bench.contender import OURS, Contender, ContenderError, cores_for, started
from pgaslab.measure.bench.in_lab import InLab
from pgaslab.measure.bench.peers import Peer
from pgaslab.measure.bench.plan import Plan
from pgaslab.measure.hardware import describe_lab, describe_machine
from pgaslab.measure.sweep import memory_needed
from pgaslab.probes.cases import Case, rotated
from pgaslab.results.sweep import Row, Sweep, row_of
from pgaslab.units import format_size


class Race:
    """One benchmark. `sweep` keeps every finished heat, however `run` ends.

    Given a `lab`, it times that lab's PEs, and starts none of its own.
    """

    def __init__(self, plan: Plan, peers: Sequence[Peer] = (), lab: Lab | None = None) -> None:
        needed = memory_needed(plan.cases, plan.n) * (1 + len(peers))
        if needed > available_memory() and not (lab and lab._conductor.layout.remote):
            raise MemoryError(
                f"this needs {format_size(needed)} of memory, and "
                f"{format_size(available_memory())} is free. Try --quick, or smaller --sizes."
            )
        self.plan = plan
        binding = "a core for each PE" if cores_for(plan.n) else "none"
        machine = describe_lab(lab) if lab else describe_machine(plan.n, binding)
        self.sweep = Sweep(machine, points=len(plan.cases))
        self._peers, self._lab = peers, lab
        self._field: list[Contender | InLab] = []

    def run(self, progress: bool = True) -> Sweep:
        """Measure. A peer that fails is dropped with a note; our failure is a ContenderError."""
        sweep, plan = self.sweep, self.plan
        bar = tqdm(total=len(plan.cases), unit="point", leave=False, disable=not progress)
        try:
            with bar, ExitStack() as jobs:
                self._start(jobs, bar)
                for heat in plan.heats:
                    bar.set_description(_title(heat[0]), refresh=False)
                    sweep._add(self._heat(heat), len(heat))
                    bar.update(len(heat))
        except KeyboardInterrupt:
            sweep.notes.append(f"Interrupted after {sweep.progress[0]} of {bar.total} points.")
            raise
        except ContenderError as error:
            sweep.notes.append(str(error))
            raise
        finally:
            sweep.finished = True
        return sweep

    def _start(self, jobs: ExitStack, bar: tqdm[NoReturn]) -> None:
        if self._lab is not None:
            self._field.append(InLab(self._lab, self.plan.heap_bytes))
            return
        for peer in [None, *self._peers]:
            name = peer.name if peer else OURS
            bar.set_description(f"starting {name}")
            with self._forgiving(name):
                contender = jobs.enter_context(started(peer, self.plan.n, self.plan.heap_bytes))
                self._field.append(contender)
                if peer:
                    self.sweep.machine.setdefault("peers", {})[name] = contender.versions

    def _heat(self, heat: list[Case]) -> list[Row]:
        counts: dict[tuple[Contender | InLab, Case], int] = {}
        for case in heat:
            for contender in self._field[:]:
                if contender.can_run(case):
                    with self._forgiving(contender.name):
                        counts[contender, case] = contender.warm_up(case, self.plan.seconds)
        rows = []
        for repeat in range(self.plan.repeats):
            for (contender, case), count in rotated(list(counts.items()), repeat):
                if contender in self._field:
                    with self._forgiving(contender.name):
                        took = contender.sample(case, count)
                        rows.append(row_of(case, repeat, count, took, contender.name, self.plan.n))
        return rows

    @contextmanager
    def _forgiving(self, name: str) -> Iterator[None]:
        try:
            yield
        except ContenderError as error:
            if name == OURS:
                raise
            self.sweep.notes.append(f"Left out from point {self.sweep.progress[0] + 1} on: {error}")
            for contender in [contender for contender in self._field if contender.name == name]:
                # At once: its other PEs may be spinning in a collective.
                contender.stop()
                self._field.remove(contender)


def _title(case: Case) -> str:
    return f"{case.op} {format_size(case.nbytes)}" if case.nbytes else case.op
