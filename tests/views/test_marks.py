"""The affinity map marks the elements that were really touched, and says what it could not see."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pgaslab
from pgaslab import records, views
from pgaslab.colours import pe_colour
from pgaslab.views.chart import Alert
from pgaslab.views.charts.affinity import CHART
from pgaslab.views.focus import Focus

from .random_accesses import COMPILED, SHAPES, Program

NETWORK = "latency=1us,bandwidth=10GB/s"
SAVED = Path(__file__).parents[1] / "results" / "saved"
slow = pytest.mark.slow


def frame_of(source, name, **focus):
    return CHART.draw(replace(source._source().tables(), focus=Focus(variable=name, **focus)), name)


def marked(source, name, column="written_by", **focus):
    """For each marked element, its PEs: by index for a shared array, and else by PE and index."""
    data = frame_of(source, name, **focus).table()
    keys = zip(data["pe"], data["index"], strict=True) if "pe" in data else data["index"]
    return {key: pes for key, pes in zip(keys, data[column], strict=True) if pes}


def hold_to_model(lab, program, **how):
    lab.run(program.setup)
    run = lab.run(program.text, **how)
    for name in SHAPES:
        program.compare(name, views.affinity(run, name).data)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(12))
def test_the_marks_of_a_random_program_are_the_elements_that_it_touched(labs, seed):
    n = 2 + seed % 2
    hold_to_model(labs(n), Program(seed, n))


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(20, 26))
def test_a_watched_run_marks_plain_reads_and_writes_too(labs, seed):
    hold_to_model(labs(3), Program(seed, 3, watch=True), watch=True)


@slow
@pytest.mark.parametrize("how", [{}, {"shake": 1}, {"check": True}])
def test_marks_are_the_same_through_a_network_shaken_or_checked(jobs, how):
    for seed in range(30, 34):
        hold_to_model(jobs.emulated(3, NETWORK), Program(seed, 3, watch="check" in how), **how)


@slow
@pytest.mark.parametrize(
    ("opt", "emulated"), [(0, False), (1, False), (2, False), (3, False), (3, True)]
)
def test_compiled_code_marks_what_its_source_touches_at_every_level(jobs, opt, emulated):
    lab = jobs.emulated(2, NETWORK) if emulated else jobs.lab(2)
    lab.run(COMPILED.format(opt=opt))
    for seed in range(8):
        hold_to_model(lab, Program(seed, 2, statements=6, compiled=True))


@slow
def test_a_long_compiled_loop_marks_the_few_iterations_that_store(labs):
    run = labs(2, clean=True).run("""
        A, x = upc.shared(1 << 19, "i1", block=0), shmem.zeros(1 << 16, "i1")
        @jit
        def few(A, x):
            for i in range(len(A)):
                if i % 200_003 == 7: A[i] = 1
            for i in range(len(x)):
                if i % 30_001 == 5: shmem.p(x[i : i + 1], 1, 1)
        if me == 0: few(A, x)""")
    for index in (7, 200_010, 400_013):
        found = marked(run, "A", zoom=(index - 50, index + 50, 0, 0))
        assert list(found) == list(range(index // 8 * 8, index // 8 * 8 + 8))
    assert len(marked(run, "A")) == 3
    assert [(pe, index // 256) for pe, index in marked(run, "x")] == [(1, 0), (1, 117), (1, 234)]


def test_a_large_array_is_marked_by_bin_and_says_that_plain_stores_were_not_looked_for(labs):
    lab = labs(2, clean=True)
    run = lab.run("A = upc.shared(1 << 20, block='*')\nA.local[:9] = 1\nif me == 0: A[600_003] = 1")
    assert marked(run, "A", zoom=(599_900, 600_100, 0, 0)) == dict.fromkeys(
        range(600_000, 600_008), (0,)
    )
    frame = frame_of(run, "A")
    assert "not looked for: a PE has over 65,536 elements" in frame.notes[0]
    assert frame.notes[1] == "Marks are by bins of 8 of a PE's elements."
    assert frame.layers["owners"]["written_by"][0] == "none seen; plain stores were not looked for"
    assert any(key.label.endswith("plain ones not looked for") for key in frame.legend)
    watched = lab.run("A.local[:9] = 1", watch=True)
    assert list(marked(watched, "A", zoom=(0, 99, 0, 0))) == list(range(16))
    assert frame_of(watched, "A").layers["owners"]["read_by"][0] == "none"


def test_a_store_through_a_pointer_is_not_put_down_to_the_owner(labs):
    lab = labs(2, clean=True)
    run = lab.run("x = shmem.zeros(4); x[0] = 1\nif me == 0: p = shmem.ptr(x, 1); p[2] = 5")
    assert marked(run, "x") == {(0, 0): (0,), (1, 0): (-1,), (1, 2): (-1,)}
    assert "an unknown PE" in frame_of(run, "x").layers["written"]["by"]
    watched = lab.run("if me == 0: p[3] = p[1]", watch=True)
    assert (marked(watched, "x"), marked(watched, "x", "read_by")) == (
        {(1, 3): (0,)},
        {(1, 1): (0,)},
    )


def test_a_held_run_shows_its_plain_stores_and_does_not_put_the_notebooks_down_to_a_pe(labs):
    lab = labs(2, clean=True)
    future = lab.submit("x = shmem.zeros(3); x[me] = 1; shmem.barrier_all()", step=True)
    future.wait()
    assert marked(lab, "x") == {(0, 0): (0,), (1, 1): (1,)}
    lab.put("x", 4, 1, index=2)
    future.resume()
    assert marked(future.result(), "x") == {(0, 0): (0,), (1, 1): (-1,), (1, 2): (-1,)}


def test_paused_tracing_is_not_taken_for_no_access_or_for_the_owners_store(labs):
    code = "x = shmem.zeros(2); shmem.pcontrol(0); shmem.p(x[:1], 1, 1 - me); shmem.pcontrol(1)"
    run = labs(2, clean=True).run(code)
    assert marked(run, "x") == {(0, 0): (-1,), (1, 0): (-1,)}
    assert isinstance(frame_of(run, "x").notes[0], Alert)


def test_flags_records_and_the_cache_are_marked(labs):
    run = labs(2, clean=True).run("""
        flag, r = shmem.zeros(2, "i8"), shmem.zeros(5, "i1,i2")
        A = upc.shared(64, block="*")
        shmem.put(r[3:4], np.ones(1, r.dtype), 1); r["f1"][0] = me
        shmem.p(flag[1:], 1, 1 - me); shmem.wait_until(flag[1:], "==", 1)
        upc.cache()
        if me == 0: A[40], A[41]
        upc.cache(None)""")
    assert marked(run, "flag", "read_by") == {(0, 1): (0,), (1, 1): (1,)}
    assert marked(run, "r") == {(1, 0): (1,), (1, 3): (0, 1)}
    assert marked(run, "A", "read_by") == {40: (0,), 41: (0,)}


def test_a_copy_marks_only_the_start_of_a_fortran_ordered_array(labs):
    run = labs(2, clean=True).run("""
        A, f = upc.shared(12, block="*"), shmem.zeros((3, 4), order="F")
        if me: upc.memget(f, A, 40); upc.memput(A, f, 16)""")
    assert marked(run, "f") == {(1, divmod(k, 4)): (1,) for k in range(5)}
    assert marked(run, "f", "read_by") == {(1, (0, k)): (1,) for k in range(2)}


def test_upcs_collectives_mark_what_they_copy(labs):
    run = labs(2, clean=True).run("""
        S, T = upc.shared(6, "i8", block=3), upc.shared(8, "i8", block=4)
        upc.all_gather_all(T, S, 16)""")
    assert marked(run, "T") == {k: (k // 4,) for k in range(8)}
    assert marked(run, "S", "read_by") == dict.fromkeys([0, 1, 3, 4], (0, 1))


def test_a_failed_run_keeps_its_marks_in_its_file(labs, tmp_path):
    with pytest.raises(pgaslab.PEError) as failed:
        labs(2, clean=True).run("A = upc.shared(9)\nif me: A[[0, 2, 8]] = 1; A.local[0] = 2; 1 / 0")
    failed.value.run.save(tmp_path / "run.pgas")
    assert marked(pgaslab.load(tmp_path / "run.pgas"), "A") == dict.fromkeys([0, 1, 2, 8], (1,))


def test_a_phase_shows_only_its_own_transfers_and_invents_none(labs):
    run = labs(2, clean=True).run(
        "A = upc.shared(20)\nif me: A[[0, 2, 18]] = 1\nupc.barrier()\nA[4 + me] = 1"
    )
    assert marked(run, "A", phase=0) == dict.fromkeys([0, 2, 18], (1,))
    assert marked(run, "A", phase=1) == {4: (0,), 5: (1,)}


@pytest.mark.parametrize("file", ["run-1.pgas", "run-2.pgas"])
def test_a_run_saved_without_marks_shows_its_puts_and_says_so(file):
    run = pgaslab.load(SAVED / file)
    put = run.events.query("op == 'put'").iloc[0]
    frame = frame_of(run, put["variable"])
    assert (put["pe"],) in frame.table()["written_by"].tolist()
    assert any("saved without its marks" in note for note in frame.notes)


def test_a_run_that_was_saved_with_marks_has_them_for_good():
    run = pgaslab.load(SAVED / "run-2-marks.pgas")
    assert marked(run, "A") == {0: (0,), 1: (0,), 7: (0,), 3: (1,)}
    assert run.collective_traffic.tolist() == [[16, 16], [0, 0]]
    assert views.traffic(run, variable="x").data["collective_bytes"].sum() == 32
    assert views.replay(run).data["values"].tolist() == ["4", "5, 6"]


@slow
def test_marks_take_bounded_memory_and_say_when_it_has_run_out(labs):
    run = labs(2, clean=True).run(f"""
        for k in range({records.MAX_BITMAPS // 4 + 5}):
            x = shmem.empty(1 << 16, "u1")
            for pe in range(2): shmem.p(x[:1], 1, pe); shmem.g(x[:1], pe)""")
    marks = run._trace.marks
    compared = 2 * (1 << 16) // 8
    assert len(marks.data) <= 2 * 8 * records.MARK_WORDS + compared
    assert isinstance(frame_of(run, "x").notes[0], Alert)


def test_a_watched_run_must_be_traced(labs):
    with pytest.raises(ValueError, match="must be traced"):
        labs(2).run("1", watch=True, trace=False)


@pytest.mark.parametrize(("block", "axis"), [(1, 1), (256, 0)])
def test_a_large_cyclic_matrix_is_striped_in_its_owners_colours(labs, block, axis):
    run = labs(3 - axis, clean=True).run(f"A = upc.shared((256, 256), block={block})")
    colours = frame_of(run, "A").layers["owners"]["colour"].reshape(64, 64)
    turns = np.indices((64, 64))[axis] % (3 - axis)
    assert colours.tolist() == np.vectorize(pe_colour)(turns).tolist()
