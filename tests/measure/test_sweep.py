import argparse
import os
import re
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

import pgaslab
from pgaslab import shmem
from pgaslab.measure.options import add_arguments, options_from
from pgaslab.measure.sweep import measure

QUICK = {"repeats": 1, "progress": False}


def points(sweep, *columns):
    return set(sweep.data[list(columns)].itertuples(index=False, name=None))


def user_state(lab):
    # ipyparallel keeps the call in progress under names that start with its message's id.
    names = [
        [name for name in names if not re.match("_[0-9a-f]{8}_", name)]
        for names in lab.run("sorted(globals())").values
    ]
    return names, [(a.id, a.array.offset) for a in lab._source().allocations() if a.live]


@pytest.mark.slow
def test_default_sweep_is_put_get_and_copy_from_8_bytes_to_64_mib(labs, capsys, tmp_path):
    sweep = labs(2).bandwidth(repeats=2)
    assert points(sweep, "op", "bytes", "repeat") == {
        (op, 2**bits, repeat)
        for op in ("put", "get", "copy")
        for bits in range(3, 27)
        for repeat in (0, 1)
    }
    data = sweep.data
    assert len(data) == 3 * 24 * 2
    assert (data.seconds > 0).all()
    assert np.allclose(data.rate, data.bytes / data.seconds / 1e9)
    assert (sweep.finished, sweep.progress, sweep.notes) == (True, (72, 72), [])
    assert "/72" in capsys.readouterr().err
    assert sweep.machine["versions"]["numpy"] == np.__version__
    assert sweep.machine["cpu"] and sweep.machine["pes"] == 2

    sweep.save(tmp_path / "mine")
    again = pgaslab.load(tmp_path / "mine")
    pd.testing.assert_frame_equal(again.data, data, check_exact=True)
    assert again.machine == sweep.machine


@pytest.mark.parametrize("buffers", ["delivered", pytest.param("hot", marks=pytest.mark.slow)])
def test_every_routine_and_loop_moves_awkward_sizes_intact(labs, buffers):
    sizes = [1, 13, 300_001]
    options = {"ops": "all", "routines": "all", "loop": "both", "buffers": buffers}
    sweep = labs(2).bandwidth(sizes=sizes, **options, **QUICK)
    assert points(sweep, "op", "routine", "loop", "bytes") == {
        (op, routine, loop, size)
        for op in ("put", "get", "put_nbi", "copy")
        for routine in ["auto", *([] if op == "copy" else shmem.copy_routines())]
        for loop in ("python", "compiled")
        for size in sizes
    }


def test_a_cold_sample_touches_each_buffer_once(labs):
    sweep = labs(2).bandwidth(sizes="1M", buffers="cold", loop="both", **QUICK)
    assert points(sweep, "buffers", "operations") == {("cold", 16)}


def test_all_pairs_are_measured_with_a_copy_on_each_origin(labs):
    sweep = labs(3).bandwidth(ops="get", sizes=64, pairs="all", **QUICK)
    assert points(sweep, "op", "origin", "target") == {
        ("copy" if i == j else "get", i, j) for i in range(3) for j in range(3)
    }


@pytest.mark.slow
def test_one_pe_measures_itself(labs):
    assert points(labs(1).bandwidth(sizes=8, **QUICK), "target", "buffers") == {(0, "hot")}


@pytest.mark.linux
@pytest.mark.slow
def test_more_pes_than_cores_is_a_caveat(labs):
    caveats = labs(8).bandwidth(sizes=8, **QUICK).machine["caveats"]
    assert caveats or len(os.sched_getaffinity(0)) >= 8


def test_sweep_leaves_names_heap_routine_and_last_run_alone(labs):
    lab = labs(2, clean=True)
    routine = shmem.copy_routines()[-1]
    lab.run(f"x = shmem.full(1000, me + 1); shmem.set_copy_routine({routine!r})")
    before = user_state(lab)
    last_run = lab.last_run
    lab.bandwidth(sizes="8,1M", routines="all", **QUICK)
    assert lab.last_run is last_run
    assert user_state(lab) == before
    assert (lab.get("x") == [[1], [2]]).all()
    assert lab.run("shmem.set_copy_routine('auto')").values == [routine] * 2


def test_sweep_grows_and_an_interrupt_keeps_its_points_and_the_heap(labs):
    lab = labs(2, clean=True)
    lab.run("x = shmem.full(4, 7)")
    before = user_state(lab)
    seen = []

    def interrupt(sweep):
        deadline = time.monotonic() + 60
        while not sweep.progress[0] and time.monotonic() < deadline:
            time.sleep(0.005)
        seen.extend([sweep, len(sweep.data), sweep.finished])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def on_start(sweep):
        assert sweep.data.empty
        threading.Thread(target=interrupt, args=[sweep]).start()

    with pytest.raises(KeyboardInterrupt):
        measure(lab._runner(), on_start, repeats=20, progress=False)
    sweep, rows, was_finished = seen
    assert rows >= 60 and not was_finished
    assert sweep.finished and sweep.progress[0] < sweep.progress[1]
    assert "Interrupted" in sweep.notes[0]
    assert user_state(lab) == before
    assert (lab.get("x") == 7).all()


@pytest.mark.slow
def test_sizes_beyond_the_heap_or_the_machine_are_left_out_with_a_warning():
    with pgaslab.Lab(2, heap="4M") as lab:
        with pytest.warns(UserWarning, match="Left out for want of memory: 8 MiB, 16 MiB"):
            sweep = lab.bandwidth(sizes="1M,8M,16M", **QUICK)
        assert set(sweep.data.bytes) == {1 << 20}
        for size in ("8M", 1 << 50):
            with pytest.raises(MemoryError, match="want of memory"):
                lab.bandwidth(sizes=size, **QUICK)
        assert lab.run("shmem.zeros(3 << 20, 'u1').size").values == [3 << 20] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["putt"]}, "Did you mean 'put'"),
        ({"ops": []}, "ops is empty"),
        ({"sizes": "lots"}, "sizes: .*lots"),
        ({"sizes": [0]}, "at least 1 byte"),
        ({"sizes": [2.5]}, "not a whole number"),
        ({"sizes": "1M..8"}, "backwards"),
        ({"pairs": [(0, 2)]}, "no PE 2"),
        ({"pairs": (0, -1)}, "no PE -1"),
        ({"pairs": [(0, 1, 1)]}, "origin and a target"),
        ({"repeats": 0}, "repeats must be"),
        ({"buffers": "warm"}, "hot, cold"),
        ({"routines": "teleport"}, "memcpy"),
        ({"size": 8}, "Did you mean 'sizes'"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(labs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        measure(labs(2)._runner(), lambda _: pytest.fail("It started."), **options)


def test_flags_and_numpy_values_ask_for_the_same_sweep(labs):
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    flags = parser.parse_args(["--sizes", "1K..3 KiB", "--pairs", "1:0", "--ops", "put"])
    arrays = {"sizes": np.array([3072.0, 1024, 2048]), "pairs": np.array([[1, 0]]), "ops": ["put"]}
    for options in (options_from(flags), arrays):
        assert points(labs(2).bandwidth(**options, **QUICK), "op", "target", "bytes") == {
            (*op, size) for op in (("put", 0), ("copy", 1)) for size in (1024, 2048, 3072)
        }
