"""pgaslab as a library to time, and the function that a lab's PEs run for a sweep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from pgaslab import core, runtime, shmem

from .cases import Case, rounds
from .library import Shmem, Step
from .probe import Probe, Sample


class Ours(Shmem):
    """The public functions, plus the compiled loops and the choice of copy routine."""

    def __init__(self) -> None:
        super().__init__(shmem)
        self.emulated = bool(runtime.current().segment.header["emulated"])

    def versions(self) -> dict[str, str]:
        return {}

    def compiled(
        self, op: str, target: NDArray[Any], source: NDArray[Any], case: Case, count: int
    ) -> float:
        step, span = (case.step, case.buffer_count * case.step) if case.buffer_count > 1 else (0, 0)
        return float(core.time_loop(op, target, source, case.target, count, step, span))

    def compiled_get(self, get: Step, count: int) -> float:
        return float(core.time_loop("get", get.local, get.remote, get.pe, count))

    def compiled_steps(self, steps: Sequence[Step], count: int) -> float:
        return float(core.time_steps(steps, count))

    @contextmanager
    def timing(self) -> Iterator[None]:
        core.set_probed(True)
        try:
            yield
        finally:
            core.set_probed(False)

    @contextmanager
    def copying_with(self, routine: str) -> Iterator[None]:
        previous = shmem.set_copy_routine(routine)
        try:
            yield
        finally:
            shmem.set_copy_routine(previous)


_held: list[Probe] = []


def hold_probe(nbytes: int, cache_bytes: int) -> None:
    """Keep a probe on this PE from one run to the next, for `use_probe`."""
    _held[:] = [Probe(Ours(), nbytes, cache_bytes)]


def use_probe(method: str, case: Case, amount: float) -> Any:
    return getattr(_held[0], method)(case, amount)


def time_cases(
    cases: Sequence[Case], repeats: int | None, seconds: float, cache_bytes: int
) -> list[tuple[Case, int, int, Sample]] | str:
    """Time `cases` in interleaved rounds, and leave nothing behind on the PE.

    Return (case, repeat, count, sample) for each sample, or the allocator's message if
    the buffers do not fit.
    """
    try:
        library = Ours()
        probe = Probe(library, max(case.heap_bytes(library.npes) for case in cases), cache_bytes)
    except MemoryError as error:
        return str(error)
    # The user may have chosen a routine; "auto" is to mean the same in every sweep.
    with library.copying_with("auto"):
        counts = {case: probe.warm_up(case, seconds) for case in cases}
        times: dict[Case, list[float]] = {case: [] for case in cases}
        samples = []
        for repeat, case in rounds(times, repeats):
            sample = probe.sample(case, counts[case])
            times[case].append(sample.seconds)
            samples.append((case, repeat, counts[case], sample))
        return samples
