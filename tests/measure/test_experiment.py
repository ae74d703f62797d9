"""`pgaslab.experiment`, on real labs."""

import os
import signal
from functools import partial
from itertools import groupby

import numpy as np
import pytest
from pytest import approx

import pgaslab
from pgaslab.engine.inputs import Inputs
from pgaslab.lab import fleet
from pgaslab.measure.varying import from_words, points_of
from pgaslab.results.experiment import RESTORED

experiment = partial(pgaslab.experiment, progress=False)
# A kernel's report carries its own time, so these times are exact.
REPORT = "from pgaslab.kernels.report import Report\n"


def reporting(seconds):
    return f"Report('made-up', 1, {seconds}, None, True, 1, 'op')"


def test_each_sample_is_the_slowest_pes_time_after_a_setup_and_a_warm_up(labs, capsys):
    lab = labs(2, clean=True)
    last = lab.run("n, log = 'mine', []")
    result = experiment(
        f"print(n); n += 100\n{reporting('99 if next(calls) == 0 else (n - 100) * k + me')}",
        {"n": [1, 2], "k": [10, 20]},
        setup=f"{REPORT}calls = iter(range(999)); log.append((n, k))",
        repeats=3,
        bytes="1e9 * n * npes",
        lab=lab,
        label="mine",
    )
    data = result.data
    assert list(data) == ["n", "k", "repeat", "seconds", "rate", "label"]
    assert data["seconds"].tolist() == (data["n"] * data["k"] + 1).tolist()
    assert data["rate"].tolist() == approx((2 * data["n"] / data["seconds"]).tolist())
    log, points = lab.pull("log")[1], [(1, 10), (1, 20), (2, 10), (2, 20)]
    rounds = [log[k : k + 4] for k in (0, 4, 8)]
    assert len(log) == 12 and all(sorted(each) == points for each in rounds)
    assert rounds[0] != rounds[1] and data["repeat"].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert result.summary()["seconds"].tolist() == [11, 21, 21, 41]
    assert "3 repeats, with 75% confidence" in repr(result)
    assert lab.pull("n") == ["mine"] * 2 and lab.last_run is last
    assert capsys.readouterr().out == "" and result.machine["pes"] == 2
    with pytest.raises(NameError):
        lab.pull("k")


def test_a_function_gets_keywords_and_its_time_is_real(labs):
    def nap(seconds_on_pe_1, how):
        import time

        how(time.sleep, seconds_on_pe_1 * me)  # noqa: F821

    vary = {"seconds_on_pe_1": np.array([0.01, 0.03]), "how": {"plain": lambda f, x: f(x)}}
    data = experiment(nap, vary, repeats=1, lab=labs(2)).data
    assert data["how"].tolist() == ["plain"] * 2 and "rate" not in data
    assert (data["seconds"] >= [0.01, 0.03]).all()


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("x = np.arange(n, 0, -1.0)", "assert x[0] == n; x.sort()"),
        ("x = np.arange(n, 0, -1)[::2]", "assert x[0] == n; x = np.sort(x)"),
        ("x = [3, 1, n]; d = {}", "assert x[0] == 3 and not d; x.sort(); d[n] = 1"),
        ("x = n", "del x"),
        ("i, s = 0, {1}", "assert i == 0 and s\nwhile i < n: i += 1\ns.clear()"),
        ("x = {'a': (np.ones(n),)}\ndef f(): x['a'][0][:] += 1", "f(); assert x['a'][0][0] == 2"),
        ("class C:\n  def f(self): self.k += 1\nc = C(); c.k = 0", "c.f(); assert c.k == 1"),
        ("A = upc.shared(2); A.local[:] = 0", "A[1 - me] += 1; upc.barrier(); assert A[me] == 1"),
        (
            "x = shmem.zeros(1, 'i8'); shmem.atomic_set(x, 5, 1 - me)",
            "assert shmem.atomic_fetch_add(x, 1, 1 - me) == 5",
        ),
    ],
)
def test_every_run_finds_the_data_as_the_setup_left_it(labs, setup, code):
    result = experiment(code, {"n": [8]}, setup=setup, repeats=2, lab=labs(2, clean=True))
    assert len(result.data) == 2 and result.notes == [RESTORED]


def test_the_labs_own_data_is_put_back_and_its_logs_are_not(labs):
    lab = labs(2, clean=True)
    lab.run("import time; x, y, log, runs = np.array([2, 1]), [2, 1], [], 0")
    # Long code is warmed up only once.
    code = "log.append((x[0], y[0])); runs += 1; x.sort(); y.sort()\n" + reporting(1)
    experiment(REPORT + code, repeats=3, lab=lab)
    assert lab.run("x.tolist(), y, log, runs").values[0] == ([2, 1], [2, 1], [(2, 2)] * 4, 4)
    assert experiment("z = x + 1; z.sum()", repeats=2, lab=lab).notes == []


def test_a_functions_arguments_and_closure_are_put_back(labs):
    held = np.array([2, 1])

    def sort(x):
        assert x[0] == held[0] == 2
        x.sort(), held.sort()

    result = experiment(sort, {"x": {"falling": [2, 1]}}, repeats=1, lab=labs(2))
    assert result.notes == [RESTORED]


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("f = open(path); f.readline()", "assert len(list(f)) == 2"),
        ("f = open(path, 'r+b')", "assert f.read(3) == b'a,b'"),
        ("import csv; rows = csv.reader(open(path))", "assert len(list(rows)) == 3"),
        ("import io; f = map(int, io.StringIO('1\\n2'))", "assert sum(f) == 3"),
    ],
)
def test_every_run_finds_a_file_where_the_setup_left_it(labs, tmp_path, setup, code):
    (path := tmp_path / "rows.csv").write_text("a,b\n1,2\n3,4\n")
    result = experiment(code, {"path": [str(path)]}, setup=setup, repeats=1, lab=labs(2))
    assert result.notes == [RESTORED]


@pytest.mark.parametrize(
    "made",
    [
        "(k for k in range(3))",
        "iter([1, 2])",
        "zip(count(), map(abs, range(3)))",
        "islice(count(), 3)",
        "product([1], [2, 3])",
        "enumerate({1: 2})",
    ],
)
def test_code_that_uses_an_iterator_up_is_refused(labs, made):
    setup = f"from itertools import count, islice, product; it = {made}"
    with pytest.raises(pgaslab.PEError, match="uses up the iterator in `it`"):
        experiment("list(it)", setup=setup, lab=labs(2, clean=True))


def test_the_labs_own_iterator_is_refused_at_every_point_until_the_code_makes_it(labs):
    lab = labs(2, clean=True)
    lab.run("it = iter(range(3))")
    with pytest.raises(pgaslab.PEError, match="uses up the iterator in `it`"):
        experiment("list(it)", {"n": [1, 2]}, lab=lab)
    assert not experiment("it = iter(range(3)); list(it)", repeats=2, lab=lab).errors


def test_a_file_that_has_lost_its_position_is_refused(labs):
    with pytest.raises(pgaslab.PEError, match=r"file in `f` cannot be wound back.*readline"):
        experiment("f.read()", setup="f = open(np.__file__); next(f)", lab=labs(2, clean=True))


def test_endless_iterators_and_files_that_are_logs_go_on(labs):
    lab = labs(2, clean=True)
    lab.run("import io, itertools; log, turns = io.StringIO(), itertools.cycle('ab')")
    lab.run("numbers = (k for k in itertools.count())")
    code = f"{REPORT}log.write(f'{{next(turns)}}{{next(numbers)}}')\n{reporting(1)}"
    assert RESTORED not in experiment(code, repeats=3, lab=lab).notes
    assert lab.run("log.getvalue()").values == ["a0b1a2b3"] * 2


def test_code_that_cannot_run_twice_is_told_so(labs):
    with pytest.raises(pgaslab.PEError, match="The first run worked"):
        experiment("shmem.free(x)", setup="x = shmem.zeros(1)", lab=labs(2))


def test_a_warning_is_shown_once_a_sample_and_bytes_may_be_a_size(labs, capsys):
    code = f"import sys; me or print('oh', file=sys.stderr)\n{reporting(1e-6)}"
    result = experiment(code, setup=REPORT, repeats=1, bytes="1K", lab=labs(2))
    assert capsys.readouterr().err.count("oh") == 1
    assert result.data["rate"].tolist() == approx([1.024])


def test_an_array_that_there_is_no_room_to_copy_is_named():
    varied = {"small": np.zeros(1), "large": np.zeros(9)}
    assert Inputs(None, None, varied, room=64).too_large == {"large"}


def test_points_that_raise_or_deadlock_are_left_out_and_the_rest_kept(labs):
    code = "assert (n, me) != (2, 1)\nif n != 3 or me == 0:\n    shmem.barrier_all()"
    with pytest.warns(UserWarning, match="2 of 4 points failed"):
        result = experiment(code, {"n": [1, 2, 3, 4]}, repeats=2, lab=labs(2))
    assert sorted(result.data["n"]) == [1, 1, 4, 4]
    assert "PE 1 raised AssertionError" in result.errors["n=2"]
    assert "PE 1  finished the cell" in result.errors["n=3"] and "line 3" in result.errors["n=3"]
    assert "Failed at n=3. DeadlockError" in repr(result)


def test_if_every_point_fails_the_first_error_is_raised(labs):
    with pytest.raises(pgaslab.PEError, match=r"(?s)`bytes` must come to.*This was at n=1\."):
        experiment("pass", {"n": [1, 2]}, bytes="-n", lab=labs(2))


def test_an_interrupt_keeps_the_samples_and_the_lab(labs):
    lab = labs(2)
    lab.run("import os, time; setups = 0")
    stop = f"if setups == 4:\n    me or os.kill({os.getpid()}, {signal.SIGINT:d}); time.sleep(60)"
    with pytest.warns(UserWarning, match="Interrupted after 3 of 18 samples"):
        result = experiment("pass", {"n": [1, 2]}, setup=f"setups += 1\n{stop}", lab=lab)
    assert len(result.data) == 3 and result.finished and lab.run("me").values == [0, 1]


@pytest.mark.slow
def test_the_labs_options_vary_with_their_rounds_interleaved(labs, monkeypatch):
    lab, started = labs(2), []
    monkeypatch.setattr(fleet, "Lab", lambda **k: started.append(pgaslab.Lab(**k)) or started[-1])
    vary = {"pes": [1, 2], "emulate": "none,latency=5ms,bandwidth=1GB/s"}
    code = "assert (npes, size) == (pes, 3); shmem.put(x, np.ones(size), npes - 1)"
    result = experiment(
        code, vary, setup="x = shmem.zeros(3)", repeats=2, push={"size": 3}, lab=lab
    )
    assert result.data["repeat"].tolist() == [0] * 4 + [1] * 4
    assert result.summary()["low"].iloc[-1] >= 0.005, "A put is timed until it is complete."
    assert [each["pes"] for each in result.machine["labs"]] == [1, 1, 2, 2]
    assert "pes" not in result.machine and "(emulated)" in result.figure.title.text
    assert [each.status.state for each in (lab, *started)] == ["ready", *["stopped"] * 4]


@pytest.mark.slow
def test_labs_without_room_take_turns_and_one_that_crashes_is_replaced(monkeypatch):
    monkeypatch.setattr(fleet, "_MEMORY_SHARE", -10)
    code = "import os\nif (pes, n) == (1, 1): os._exit(3)"
    with pytest.warns(UserWarning, match="1 of 4 points failed"):
        result = experiment(code, {"pes": [1, 2], "n": [1, 2]}, repeats=2)
    assert [(pes, len([*k])) for pes, k in groupby(result.data["pes"])] == [(1, 2), (2, 4)]
    assert "not interleaved" in repr(result) and "restart" not in result.errors["pes=1, n=1"]


@pytest.mark.slow
def test_a_crash_of_the_users_lab_keeps_the_samples_and_the_heap():
    with pgaslab.Lab(1) as lab:
        lab.run("import os; x = shmem.full(1, 7.0)")
        with pytest.warns(UserWarning, match="exit"):
            result = experiment("n == 2 and os._exit(3)", {"n": [1, 2, 3]}, lab=lab)
        assert result.data["n"].tolist() == [1] and lab.get("x", 0) == 7


@pytest.mark.slow
@pytest.mark.linux
def test_an_experiment_says_when_its_pes_waited_for_a_core(labs, monkeypatch):
    monkeypatch.setattr("pgaslab.lab.experiment.oversubscribed", lambda job_map: False)
    crowd = f"import os, time; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    work = "end = time.thread_time() + 0.05\nwhile time.thread_time() < end: pass"
    assert "The machine was busy" in repr(experiment(work, setup=crowd, repeats=1, pes=2))


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("n=1K..4K", [1024, 2048, 4096]),
        ("n=3..20,1e6", [3, 6, 12, 10**6]),
        ("n=0.5..2 n=-1,1e-3", [0.5, 1.0, 2.0, -1, 0.001]),
        ("n=ring,True,../a", ["ring", True, "../a"]),
        ("emulate=latency=1us,latency=2us,bandwidth=1GB/s,none", None),
    ],
)
def test_values_are_read_from_words(words, values):
    values = values or ["latency=1us", "latency=2us,bandwidth=1GB/s", "none"]
    assert repr([*from_words(words.split()).values()]) == repr([values])


def test_values_that_a_table_cannot_hold_are_shown_by_name():
    points = points_of({"v": [np.float32, np.sum, (2, 2), None, np.int8(3)]})
    assert [point.shown["v"] for point in points] == ["float32", "sum", "(2, 2)", "None", 3]
    assert points[2].values == {"v": (2, 2)}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"vary": [1, 2]}, TypeError, "vary is a dict"),
        ({"vary": {"n": []}}, ValueError, "n has no values"),
        ({"vary": {"n": [1, 1]}}, ValueError, "1 twice"),
        ({"vary": {"n": "0..8"}}, ValueError, "not a range"),
        ({"vary": {"n": "1K..big"}}, ValueError, "not a range"),
        ({"vary": {"n": range(10**12)}}, ValueError, "10,000 combinations"),
        ({"vary": {"npes": [1]}}, ValueError, "Vary `pes`"),
        ({"vary": {"seconds": [1]}}, ValueError, "column of the result"),
        ({"vary": {"a b": [1]}}, ValueError, "not a variable's name"),
        ({"vary": {"pes": [1, 10**4]}}, ValueError, "number of PEs"),
        ({"vary": {"bind": ["core", "tight"]}}, ValueError, "bind must be"),
        ({"vary": {"pes": [1]}, "pes": 2}, TypeError, "both varied and given"),
        ({"repeats": 0}, ValueError, "repeats"),
        ({"repeats": 10**7}, ValueError, "1,000,000 samples"),
        ({"bytes": "8 *"}, SyntaxError, "syntax"),
        ({"code": "for"}, SyntaxError, "syntax"),
        ({"code": lambda m: 0, "vary": {"n": [1]}}, TypeError, "argument: 'm'"),
        ({"code": lambda: 0, "vary": {"n": [1]}}, TypeError, "no parameter of that name"),
        ({"code": lambda: (yield)}, TypeError, "would run none of it"),
        ({"setup": 3}, TypeError, "setup must be source text"),
        ({"label": 3}, TypeError, "label"),
        ({"lab": 3}, TypeError, "must be a Lab"),
        ({"repeat": 3}, TypeError, "no option 'repeat'"),
    ],
)
def test_bad_arguments_are_refused_before_any_lab_starts(options, error, words, monkeypatch):
    monkeypatch.delattr(fleet, "Lab")
    with pytest.raises(error, match=words):
        experiment(**{"code": "pass"} | options)
