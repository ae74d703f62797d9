"""The default method: every byte crosses, and a result says what it was measured under."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pgaslab
from pgaslab.probes.cases import Case, rounds
from pgaslab.probes.placement import core_of

QUICK = {"repeats": 1, "progress": False}
RING = ((0, 1), (1, 2), (2, 0))


def take_sample(case, count, spoil=""):
    """Run on each PE. Give whether the data is right after `count` operations."""
    from pgaslab.probes.buffers import Buffers
    from pgaslab.probes.delivered import BackAndForth, Rewritten
    from pgaslab.probes.ours import Ours

    library = Ours()
    if spoil:
        calls = library.calls

        def short(step):
            moves = step.kind in ("put", "get")
            less = step._replace(remote=step.remote[:-1], local=step.local[:-1])
            return calls(less if moves else step)

        def stale(step):
            once = calls(step)
            return [lambda: once and once.pop()()]

        library.calls = short if spoil == "short" else stale
    buffers = Buffers(library, case.heap_bytes(library.npes), 1 << 20)
    benchmark = (Rewritten if case.op == "get" else BackAndForth)(library, buffers, case)
    benchmark.reset()
    library.synchronise()
    benchmark.time(count)
    library.synchronise()
    return benchmark.worked(count)


@pytest.mark.parametrize(
    ("op", "shape", "expected"),
    [
        # Six messages of 800 bytes, and an 8-byte flag after each window of them.
        ("put", {}, {(0, 1): 4848, (1, 0): 4848}),
        ("put", {"stride": 3}, {(0, 1): 4848, (1, 0): 4848}),
        ("put_nbi", {"window": 3}, {(0, 1): 4816, (1, 0): 4816}),
        ("put", {"together": ((0, 1), (1, 0))}, {(0, 1): 9696, (1, 0): 9696}),
        ("put", {"together": RING}, {(a, b): 4848 for a in range(3) for b in range(3) if a != b}),
        ("get", {}, {(0, 1): 4800}),
        ("get", {"together": RING, "stride": 2}, dict.fromkeys(RING, 4800)),
    ],
)
def test_the_trace_shows_each_byte_crossing(labs, op, shape, expected):
    run = labs(3).run(take_sample, Case(op, 800, "delivered", target=1, **shape), 6)
    assert run.values == [True] * 3
    assert {tuple(at): run.traffic[tuple(at)] for at in np.argwhere(run.traffic)} == expected


@pytest.mark.parametrize(
    ("op", "spoil", "right"),
    [
        ("put", "short", [True, False]),
        ("get", "short", [False, True]),
        ("get", "stale", [False, True]),
    ],
)
def test_a_short_or_stale_transfer_fails_the_check(labs, op, spoil, right):
    assert labs(2).run(take_sample, Case(op, 800, "delivered", target=1), 3, spoil).values == right


def test_a_default_sweep_is_delivered_and_leaves_the_profilers_threshold(labs):
    lab = labs(2)
    before = lab.run("pass").profile().attrs["threshold"], lab.last_run._trace.curve
    sweep = lab.bandwidth(sizes="8,4K,256K", **QUICK)
    assert dict(zip(sweep.data.op, sweep.data.buffers, strict=True)) == {
        "put": "delivered",
        "get": "delivered",
        "copy": "hot",
    }
    assert (lab.run("pass").profile().attrs["threshold"], lab.last_run._trace.curve) == before


@pytest.mark.alone
def test_an_emulated_transfer_pays_each_setting_once_and_sets_the_threshold():
    with pgaslab.Lab(2, emulate="latency=15ms,bandwidth=1MB/s") as lab:
        sweep = lab.bandwidth(sizes="8,16K", repeats=3, progress=False)
        assert lab.run("pass").profile().attrs["threshold"] == 16384
    points = sweep.summary().query("op != 'copy'")
    assert (points.fastest / (0.015 + points.bytes / 1e6)).between(0.99, 1.4).all()


@pytest.fixture
def pinnable(labs):
    lab = labs(2)
    masks = lab.run("import os; os.sched_getaffinity(0)").values
    yield lab, sorted(masks[0])
    lab.run(f"os.sched_setaffinity(0, {masks}[me])")


@pytest.mark.linux
def test_a_shared_core_is_named_in_the_caveats_and_the_curve(pinnable):
    lab, cores = pinnable
    lab.run(f"os.sched_setaffinity(0, [{cores[0]}])")
    sweep = lab.bandwidth(ops="put", sizes=8, **QUICK)
    assert "PEs 0 and 1 shared a core" in repr(sweep)
    assert sweep.summary().curve[0] == "put, PE 0 → 1, delivered, shared core"


@pytest.mark.linux
def test_a_pe_that_can_leaves_its_partners_core_and_keeps_its_binding(pinnable):
    lab, cores = pinnable
    lab.run(f"os.sched_setaffinity(0, [{cores[0]}])\nif me == 0: os.sched_setaffinity(0, {cores})")
    sweep = lab.bandwidth(ops="put", sizes=8, **QUICK)
    assert sweep.data.shared_core.any() == (len(set(map(core_of, cores))) == 1)
    assert lab.run("os.sched_getaffinity(0)").values == [set(cores), {cores[0]}]


@pytest.mark.linux
@pytest.mark.alone
def test_a_busy_machine_is_named(pinnable):
    lab, cores = pinnable
    lab.run(f"os.sched_setaffinity(0, [{cores[0]}])")
    spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(spin, stdout=subprocess.PIPE) as rival:
        try:
            os.sched_setaffinity(rival.pid, cores[:1])
            rival.stdout.readline()
            # A sample must outlast a time slice, or the rival may never get the core during one.
            sweep = lab.bandwidth(ops="copy", sizes="512M", repeats=5, progress=False)
        finally:
            rival.kill()
    assert "the machine was busy" in repr(sweep)


@pytest.mark.parametrize(("repeats", "counts"), [(None, [5, 7, 20]), (6, [6, 6, 6])])
def test_a_point_is_repeated_until_it_is_steady_unless_repeats_are_given(repeats, counts):
    samples = {
        "steady": [1.0] * 20,
        "settling": [2.0, 1.18, *[1.0] * 18],
        "noisy": [1.0, 2.0] * 10,
    }
    times = {name: [] for name in samples}
    for repeat, name in rounds(times, repeats):
        times[name].append(samples[name][repeat])
    assert [len(each) for each in times.values()] == counts


@pytest.mark.slow
def test_an_emulated_sample_that_waited_for_a_core_is_taken_again(jobs):
    def sample():
        from pgaslab.probes.ours import Ours
        from pgaslab.probes.probe import Probe

        library, case = Ours(), Case("put", 8, buffers="delivered")
        probe = Probe(library, case.heap_bytes(2), 1 << 20)
        takes = iter([(9e-3, 9e-3, 8e-3)] * 4 + [(2e-5, 1e-4, 0.0), (1e-5, 1e-4, 0.0)])
        probe._time = lambda *_: next(takes)
        benchmark = SimpleNamespace(case=case, shares_core=False)
        return probe._time_undisturbed(benchmark, 1)

    assert jobs.emulated(2, "latency=20us").run(sample).values == [(2e-5, 1e-4, 0.0)] * 2
