"""`Lab.pairs` and `Lab.roofline`: studies of the machine, with each PE held in its place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import combinations, groupby
from typing import Any

from pgaslab.errors import PgasError
from pgaslab.host import machine
from pgaslab.host.topology import Place
from pgaslab.measure.arguments import label_of, whole, wholes
from pgaslab.measure.driver import Group, NoRoomError, drive
from pgaslab.measure.experiment import keeping, shown_live
from pgaslab.measure.hardware import cache_bytes, describe_lab
from pgaslab.measure.runner import Runner
from pgaslab.measure.sweep import sample_cases
from pgaslab.probes import pinning, roofs
from pgaslab.probes.cases import Case
from pgaslab.results.experiment import Sample, Value
from pgaslab.results.studies import WORD, Pairs, Roofline
from pgaslab.units import counted, format_size, parse_size

MOST_REPEATS = 1000
#: STREAM's rule: each array is so many times as large as the caches.
_CACHES_PER_ARRAY = 4
#: With more PEs than this, the roofline doubles their number.
_EVERY_COUNT = 8


def pairs(runner: Runner, size: Any, pes: Any, repeats: Any, label: Any, progress: bool) -> Pairs:
    """Do the work of `Lab.pairs`."""
    repeats, size = _repeats(repeats), parse_size(size)
    chosen = list(range(runner.n)) if pes is None else wholes("pes", pes, 0)
    if chosen[-1] >= runner.n:
        raise ValueError(f"There is no PE {chosen[-1]}. The PEs are 0 to {runner.n - 1}.")
    if len(chosen) < 2:
        raise ValueError("A pair needs two PEs. `%pgas restart -n 2` or lab.restart(2) gives them.")
    if size <= WORD or size % WORD:
        raise ValueError(f"size must be a multiple of 8 bytes, from 16 up, not {size}.")
    points: list[dict[str, Value]] = []
    rows = [list(row) for _, row in groupby(combinations(chosen, 2), lambda pair: pair[0])]
    for origin, target in combinations(chosen, 2):
        points += [{"origin": origin, "target": target, "bytes": k} for k in (WORD, size)]
    numbers = {tuple(point.values()): k for k, point in enumerate(points)}
    result = Pairs(points, len(points) * repeats, label_of(label))
    result.machine = describe_lab(runner)

    def sample(row: list[tuple[int, int]], nbytes: int) -> Iterator[Sample]:
        cases = [Case("put", nbytes, "delivered", origin=a, target=b) for a, b in row]
        for timing in sample_cases(runner, cases, repeats, cache_bytes(result.machine)):
            point = numbers[timing.origin, timing.target, nbytes]
            stalled = 0 if timing.shared_core else timing.stalled
            yield Sample(point, timing.repeat, timing.seconds, nbytes, stalled)

    def both(row: list[tuple[int, int]]) -> list[Sample]:
        return [*sample(row, WORD), *sample(row, size)]

    groups = [Group(f"PE {row[0][0]}", 2 * len(row) * repeats, partial(both, row)) for row in rows]
    with _pinned(runner) as places:
        result._details["places"] = [(pe, places[pe]) for pe in chosen]
        keeping(result, partial(drive, groups, result, shown_live(result, progress)), 4)
    return result


def roofline(
    runner: Runner, size: Any, pes: Any, repeats: Any, label: Any, progress: bool
) -> Roofline:
    """Do the work of `Lab.roofline`."""
    repeats, n = _repeats(repeats), runner.n
    usual = range(1, n + 1) if n <= _EVERY_COUNT else [n, *(1 << k for k in range(n.bit_length()))]
    counts = wholes("pes", usual if pes is None else pes)
    if counts[-1] > n:
        raise ValueError(f"The lab has {counted(n, 'PE')}, so {counts[-1]} cannot run at once.")
    if size is not None and (size := parse_size(size)) < WORD:
        raise ValueError(f"size is the bytes of each array, from 8 up, not {size}.")
    points = [{"pes": count, "loop": loop} for count in counts for loop in roofs.LOOPS]
    result = Roofline(points, len(points) * repeats, label_of(label))  # type: ignore[arg-type]
    result.machine = describe_lab(runner)
    result._details = {"kernels": [], "instructions": runner.call(roofs.instructions)[0]}

    def sample(active: Sequence[Place]) -> Iterator[Sample]:
        rooms = runner.call(_room)
        sizes, note = array_bytes(active, rooms, size)
        if note and note not in result.notes:
            result.notes.append(note)
        elements = [max(each // WORD, 1) for each in sizes] + [0] * (n - len(active))
        timed = runner.call(roofs.time_loops, elements, repeats)[: len(active)]
        sharing = len(set(active)) < len(active)
        for turn in zip(*timed, strict=True):
            loops, rounds, seconds, work, stalls = zip(*turn, strict=True)
            point = points.index({"pes": len(active), "loop": loops[0]})
            stalled = 0 if sharing else min(max(stalls) / max(seconds), 1)
            yield Sample(point, rounds[0], max(seconds), sum(work), stalled)

    with _pinned(runner) as places:
        each = len(roofs.LOOPS) * repeats
        groups = [Group(counted(k, "PE"), each, partial(sample, places[:k])) for k in counts]
        keeping(result, partial(drive, groups, result, shown_live(result, progress)), 4)
    return result


def array_bytes(
    active: Sequence[Place], rooms: Sequence[tuple[int, int]], size: int | None
) -> tuple[list[int], str]:
    """Size each PE's three arrays, and say if the caches can hold too much of them.

    `rooms` has the bytes of each PE's last cache, and those that are free on its host.
    """
    sharing = Counter((at.host, at.cache) for at in active)
    on_host = Counter(at.host for at in active)
    sizes, cached = [], False
    for at, (cache, free) in zip(active, rooms, strict=False):
        wanted = _CACHES_PER_ARRAY * cache // sharing[at.host, at.cache]
        most = free // 2 // (3 * on_host[at.host])
        if size is not None and size > most:
            raise NoRoomError(
                f"Three arrays of {format_size(size)} on each PE would take over half of the "
                f"{format_size(free)} that is free."
            )
        sizes.append(min(wanted, most) if size is None else size)
        cached |= sizes[-1] < wanted
    note = (
        "The arrays are under four times the caches, so the rates may be a cache's, not memory's."
    )
    return sizes, note if cached else ""


def _room() -> tuple[int, int]:
    return cache_bytes(), machine.available_memory()


def _repeats(given: Any) -> int:
    if (repeats := whole("repeats", given)) > MOST_REPEATS:
        raise ValueError(f"repeats must be at most {MOST_REPEATS}, not {repeats}.")
    return repeats


@contextmanager
def _pinned(runner: Runner) -> Iterator[list[Place]]:
    """A PE that may move has no place, so each stays on one hardware thread meanwhile."""
    try:
        yield runner.call(pinning.pin, runner.job_map.bindings)
    finally:
        # A lab that has crashed or stopped has nothing to restore, and has said so already.
        with suppress(PgasError, RuntimeError):
            runner.call(pinning.unpin)
