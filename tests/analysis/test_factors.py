"""The profile is exact, and accounts for every second."""

from dataclasses import replace

import numpy as np
import pytest

import pgaslab
from pgaslab import analysis
from pgaslab.analysis import latency
from pgaslab.telemetry.tables import Curve

MIXED = """\
import time
x, big = shmem.zeros(64, "i8"), shmem.zeros(1 << 18, "u1")
right = (me + 1) % npes
for i in range(500):
    shmem.put(x[:2], x[2:4], right)
shmem.get(np.empty_like(big), big, right)
shmem.atomic_add(x[9:10], 1, me)
time.sleep(0.2 * (me == 1))
shmem.barrier_all()
"""


@pytest.fixture(scope="module")
def mixed(labs):
    return labs(3).run(MIXED, events=300)


def assert_adds_up(profile, seconds):
    by_pe = profile.groupby("pe")["seconds"].sum()
    assert by_pe.tolist() == pytest.approx([seconds] * profile.attrs["pes"], rel=1e-6)
    assert (profile[["count", "bytes", "seconds", "notify", "wait"]] >= 0).all().all()


def test_the_profile_has_the_promised_columns_and_figures(mixed):
    profile = mixed.profile()
    promised = ["factor", "op", "variable", "line", "pe", "count", "bytes", "seconds"]
    assert list(profile.columns[:8]) == promised
    assert set(profile["factor"]) <= set(analysis.FACTORS)
    assert (profile.attrs["pes"], profile.attrs["program_seconds"]) == (3, mixed.seconds)
    assert 0 < profile.attrs["setup_seconds"] == mixed.setup_seconds < 30
    assert_adds_up(profile, mixed.seconds)


def test_counts_and_bytes_are_exact_though_events_were_dropped(mixed):
    profile = mixed.profile()
    moved = profile[profile["factor"].isin(["small", "bulk", "local"])]
    rows = moved[["factor", "op", "variable", "line", "pe", "count", "bytes"]].to_numpy().tolist()
    expected = [
        *(["bulk", "get", "big", 6, pe, 1, 1 << 18] for pe in range(3)),
        *(["small", "put", "x", 5, pe, 500, 8000] for pe in range(3)),
        *(["local", "atomic_add", "x", 7, pe, 1, 8] for pe in range(3)),
    ]
    assert rows == expected
    assert mixed.dropped > 1000 and len(mixed.events) == 300
    assert "sample" in profile.attrs["notes"][0]


def test_work_is_placed_on_its_line_and_waiting_on_the_barriers(mixed):
    profile = mixed.profile()
    assert profile.query("factor == 'execution' and pe == 1 and line == 8")["seconds"].sum() > 0.1
    sync = profile.query("factor == 'sync'")
    assert np.allclose(sync["notify"] + sync["wait"], sync["seconds"])
    barrier = sync.query("op == 'barrier_all'").set_index("pe")
    assert (barrier.loc[[0, 2], "wait"] > 0.1).all() and (barrier["notify"] > 0).all()
    assert barrier.loc[1, "wait"] < barrier.loc[0, "wait"]


#: A product of long integers is nearly all the work, and never hands over the GIL.
SQUARING = {
    "a while loop": (3, "n = 0\nwhile n < 30_000:\n    square = x * x\n    n += 1"),
    "a function": (2, "def f():\n    return x * x\nfor k in range(30_000):\n    f()\n    k += 1"),
    "a generator": (
        3,
        "def f():\n    for k in range(30_000):\n        yield x * x\nfor k in f():\n    k = 0",
    ),
    "a deep recursion": (
        4,
        "def f(depth):\n    if depth: return f(depth - 1)\n    for k in range(30_000):\n"
        "        square = x * x\n        k += 1\nf(500)",
    ),
    "one long call": (3, "for k in range(3):\n    k += 1\n    sum(range(10**7))\n    k += 1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SQUARING)
def test_a_loops_time_is_on_the_line_that_takes_it(labs, name):
    (line, program), lab = SQUARING[name], labs(1)
    lab.run("x = 3**3000")
    work = lab.run(program).profile().query("factor == 'execution' and line > 0")
    assert work.groupby("line")["seconds"].sum().idxmax() == line


@pytest.mark.parametrize(
    ("threshold", "small"), [(0, set()), (16, set()), (17, {"x"}), ("1M", {"x", "big"})]
)
def test_the_threshold_can_be_set(mixed, threshold, small):
    assert set(mixed.profile(threshold).query("factor == 'small'")["variable"]) == small


@pytest.mark.parametrize("threshold", [-1, "big", 2.5, True])
def test_a_bad_threshold_is_refused(mixed, threshold):
    with pytest.raises((TypeError, ValueError), match=r"threshold|size"):
        mixed.profile(threshold)


def test_an_emulated_network_sets_the_threshold_as_it_does_the_advices(mixed):
    away = replace(mixed._trace, emulated="emulated network: latency 200 µs, bandwidth 100 MB/s")
    # 200 µs are the time of 20,000 bytes.
    assert analysis.profile(replace(away, curve=Curve(1e-7, 4096))).attrs["threshold"] == 16384


def test_the_threshold_is_where_the_curve_doubles():
    line = {2**k: 1e-6 + 2**k / 4.096e9 for k in range(3, 24, 2)}
    assert latency.fit(line).threshold == 4096
    assert latency.fit(line | {32: 5e-6}).threshold == 4096
    assert latency.fit({8: 1e-6, 64: 1.1e-6}) is None


def test_a_sweep_sets_the_threshold_of_later_runs(labs):
    lab = labs(2)
    sizes = [8, 4096, 1 << 20]
    sweep = lab.bandwidth(ops=["put"], sizes=sizes, buffers="hot", repeats=1, progress=False)
    assert lab.run("pass")._trace.curve == latency.of_sweep(sweep.data, sweep.machine) is not None
    assert lab.last_run.profile().attrs["threshold"] == lab.last_run._trace.curve.threshold


def test_regions_have_their_own_time_and_calls(labs):
    run = labs(2).run(
        """\
        import time
        x = shmem.zeros(4)
        send = lambda: shmem.put(x[:1], x[1:2], 1 - me)
        @pgaslab.region("halo")
        def halo(depth):
            send()
            depth and halo(depth - 1)
        send()
        for step in range(3):
            with pgaslab.region("step"):
                time.sleep(0.02)
                halo(1)
        with pgaslab.region(f"only on {me}"):
            send()
        """
    )
    profile = run.profile()
    puts = profile.query("op == 'put' and pe == 1").set_index("region")["count"]
    assert puts.to_dict() == {"": 1, "step/halo": 6, "only on 1": 1}
    assert set(profile["file"]) == {"", run.events["file"][0]}
    step = profile.query("region == 'step' and pe == 0")
    assert step["count"].sum() == 3
    spans = run.events.query("op == 'region' and pe == 0 and variable == 'step'")
    inside = profile[profile["region"].str.startswith("step") & (profile["pe"] == 0)]
    assert 0.06 <= step["seconds"].sum() <= inside["seconds"].sum()
    assert inside["seconds"].sum() == pytest.approx((spans["end"] - spans["start"]).sum())
    assert_adds_up(profile, run.seconds)


def test_very_many_regions_lose_no_count(labs):
    run = labs(1).run(
        "x = shmem.zeros(1)\nfor k in range(1500):\n  with pgaslab.region(f'r{k}'): shmem.g(x, 0)"
    )
    gets = run.profile().query("op == 'get'")
    assert gets["count"].sum() == 1500 and "(other regions)" in set(gets["region"])


def test_a_region_needs_a_name(labs):
    with pytest.raises(pgaslab.PEError, match="takes a name"):
        labs(1).run("@pgaslab.region\ndef f(): pass")


def test_an_untraced_run_still_counts_its_transfers(labs):
    run = labs(3).run(MIXED.replace("0.2 *", "0 *"), trace=False)
    profile = run.profile()
    assert profile.query("op == 'untraced'")["count"].sum() == 3 * 502
    assert profile.query("op == 'untraced'")["bytes"].sum() == run.traffic.sum()
    assert "not traced" in profile.attrs["notes"][0]
    assert_adds_up(profile, run.seconds)


def test_threads_that_wait_at_once_share_their_pes_time(labs):
    run = labs(1).run(
        """
        import threading, time
        flag = shmem.zeros(1, "i8")
        threads = [threading.Thread(target=lambda: shmem.wait_until(flag, "==", 1)) for _ in "abc"]
        [each.start() for each in threads], time.sleep(0.05), shmem.p(flag, 1, 0)
        [each.join() for each in threads]
        """
    )
    assert_adds_up(run.profile(), run.seconds)


def test_a_wait_that_never_ended_is_not_work(labs):
    program = "import time\ntime.sleep(0.3 * me)\nme or shmem.barrier_all()\n1 / 0"
    with pytest.raises(pgaslab.PEError) as failure:
        labs(2).run(program)
    run = failure.value.run
    assert run.profile().query("pe == 0 and op == 'barrier_all' and line == 3")["wait"].sum() > 0.15
    assert_adds_up(run.profile(), run.seconds)
    assert run.advice() == [] and len(run.critical_path())


def test_a_run_in_progress_has_a_profile(labs):
    lab = labs(2)
    lab.run("flag = shmem.zeros(1, 'i8')")
    future = lab.submit("me or shmem.wait_until(flag, '==', 1)\nshmem.barrier_all()", timeout=30)
    try:
        while not future.done():
            trace = lab._source().trace(100)
            if trace.running and np.isfinite(trace.phases["arrive"]).any():
                break
        profile = analysis.profile(trace)
        analysis.advise(trace)
    finally:
        lab.put("flag", 1, 0)
    future.result()
    assert profile.query("pe == 1 and op == 'barrier_all'")["line"].tolist() == [2]
    assert_adds_up(profile, trace.seconds)


@pytest.mark.parametrize("events", [0, "many", True])
def test_a_bad_number_of_events_is_refused(labs, events):
    with pytest.raises((TypeError, ValueError), match="events must"):
        labs(1).run("pass", events=events)
