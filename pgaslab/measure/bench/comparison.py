"""Running a plan on all libraries under test, in interleaved rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from pgaslab.host.machine import available_memory
from pgaslab.measure.bench.in_lab import LabJob
from pgaslab.measure.bench.job import OURS, LibraryError, LibraryJob, cores_for, started
from pgaslab.measure.bench.peers import Peer
from pgaslab.measure.bench.plan import BenchPlan
from pgaslab.measure.conditions import noting_conditions
from pgaslab.measure.driver import Group, drive
from pgaslab.measure.hardware import cache_bytes, describe_lab, describe_machine
from pgaslab.measure.runner import Runner
from pgaslab.measure.sweep import memory_needed
from pgaslab.probes.cases import Case, rounds
from pgaslab.results.sweep import Sweep, Timing, timing_of
from pgaslab.units import format_size


class Comparison:
    """One benchmark. `sweep` keeps every finished group, however `run` ends.

    Given a `runner`, it times that one's PEs, and starts none of its own.
    """

    def __init__(
        self, plan: BenchPlan, peers: Sequence[Peer] = (), runner: Runner | None = None
    ) -> None:
        needed = memory_needed(plan.cases, plan.n) * (1 + len(peers))
        if needed > available_memory() and not (runner and runner.job_map.remote):
            raise MemoryError(
                f"this needs {format_size(needed)} of memory, and "
                f"{format_size(available_memory())} is free. Try --quick, or smaller --sizes."
            )
        self.plan = plan
        binding = "a core for each PE" if cores_for(plan.n) else "none"
        machine = describe_lab(runner) if runner else describe_machine(plan.n, binding)
        self.sweep = Sweep(machine, len(plan.cases), plan.label)
        self._peers, self._runner = peers, runner
        self._libraries: dict[str, LibraryJob | LabJob] = {}

    def run(self, progress: bool = True) -> Sweep:
        """Measure. A peer that fails is dropped with a note; our failure is a LibraryError."""
        with ExitStack() as jobs:
            groups = [Group("starting", 0, partial(self._start, jobs))]
            for cases in self.plan.groups:
                groups.append(Group(_title(cases[0]), len(cases), partial(self._sample, cases)))
            try:
                drive(noting_conditions(groups, self.sweep), self.sweep, progress)
            except LibraryError as error:
                self.sweep.notes.append(str(error))
                raise
        return self.sweep

    def _start(self, jobs: ExitStack) -> list[Timing]:
        if self._runner is not None:
            cache = cache_bytes(self.sweep.machine)
            self._libraries[OURS] = LabJob(self._runner, self.plan.heap_bytes, cache)
            return []
        for peer in [None, *self._peers]:
            name = peer.name if peer else OURS
            with self._dropping_on_failure(name):
                job = jobs.enter_context(started(peer, self.plan.n, self.plan.heap_bytes))
                self._libraries[name] = job
                if peer:
                    self.sweep.machine.setdefault("peers", {})[name] = job.versions
        return []

    def _sample(self, cases: list[Case]) -> Iterator[Timing]:
        counts: dict[tuple[str, Case], int] = {}
        for case in cases:
            for name, library in list(self._libraries.items()):
                if library.can_run(case):
                    with self._dropping_on_failure(name):
                        counts[name, case] = library.warm_up(case, self.plan.seconds)
        times: dict[tuple[str, Case], list[float]] = {point: [] for point in counts}
        for repeat, (name, case) in rounds(times, self.plan.repeats):
            if name in self._libraries:
                with self._dropping_on_failure(name):
                    took = self._libraries[name].sample(case, counts[name, case])
                    times[name, case].append(took.seconds)
                    yield timing_of(case, repeat, counts[name, case], took, name, self.plan.n)

    @contextmanager
    def _dropping_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except LibraryError as error:
            if name == OURS:
                raise
            self.sweep.notes.append(f"Left out from point {self.sweep.progress[0] + 1} on: {error}")
            if isinstance(job := self._libraries.pop(name, None), LibraryJob):
                # At once: its other PEs may be spinning in a collective.
                job.stop()


def _title(case: Case) -> str:
    return f"{case.op} {format_size(case.nbytes)}" if case.nbytes else case.op
