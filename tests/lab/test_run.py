"""Runs that go well: values, records, functions, push and pull."""

import concurrent.futures
import importlib
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import ipyparallel
import numpy as np
import pytest

import pgaslab

RING = """\
x = shmem.zeros(8, "i8")
shmem.put(x, np.full(8, me), (me + 1) % npes)
shmem.barrier_all()
int(x[0])
"""


@pytest.mark.parametrize("n", [1, 2, 3, 8])
def test_a_ring_of_puts_gives_its_values_and_traffic(labs, n):
    run = labs(n).run(RING)
    assert run.values == [(pe - 1) % n for pe in range(n)]
    assert run.traffic.dtype == np.int64
    np.testing.assert_array_equal(run.traffic, 64 * np.roll(np.eye(n, dtype=int), 1, axis=1))
    assert run.seconds > 0


@pytest.mark.parametrize("n", [1, 2, 3, 8])
def test_contended_atomics_lose_no_update(labs, n):
    run = labs(n).run("""
        c = shmem.zeros(1, "i8")
        [int(shmem.atomic_fetch_add(c, 1, 0)) for _ in range(2000)]
    """)
    assert sorted(ticket for tickets in run.values for ticket in tickets) == list(range(2000 * n))


def test_events_name_the_operation_the_variable_and_the_line(lab):
    run = lab.run(RING)
    puts = run.events[run.events.op == "put"].sort_values("pe")
    columns = ["pe", "peer", "variable", "bytes", "line"]
    assert puts[columns].values.tolist() == [[pe, (pe + 1) % 3, "x", 64, 2] for pe in range(3)]
    assert run.dropped == 0
    assert run._sources[puts.file.iloc[0]] == RING


def test_an_untraced_run_has_exact_traffic_and_no_transfer_events(lab):
    run = lab.run(RING, trace=False)
    assert run.traffic.sum() == 3 * 64
    assert "put" not in set(run.events.op)


def test_phases_show_who_kept_the_others_waiting(lab):
    run = lab.run("import time\ntime.sleep(0.3 * (me == 1))\nshmem.barrier_all()")
    assert list(run.phases) == ["phase", "pe", "line", "start", "arrive", "leave"]
    assert run.phases.line.tolist() == [3, 3, 3, 0, 0, 0]
    first = run.phases[run.phases.line == 3].set_index("pe")
    assert first.arrive[1] - first.start[1] >= 0.29
    assert (first.leave >= first.arrive[1] - 1e-3).all()
    assert run.seconds >= 0.29


def test_names_last_and_the_last_run_is_kept(lab):
    assert lab.run("a = me + 10").values == [None] * 3
    run = lab.run("a * npes")
    assert run.values == [30, 33, 36]
    assert lab.last_run is run
    assert pickle.loads(pickle.dumps(run)).values == run.values


def test_a_function_sees_the_names_of_the_pe(lab):
    lab.run("base = 100")
    step = 2
    assert lab.run(lambda k: base + me * step + k, 5).values == [105, 107, 109]  # noqa: F821


def test_a_functions_traceback_has_its_file_and_line(lab):
    with pytest.raises(pgaslab.PEError, match=r'test_run.py", line \d+, in <lambda>\n.*1 / 0'):
        lab.run(lambda: 1 / 0)


def remember():
    global kept
    kept = me + OFFSET  # noqa: F821


OFFSET = 7


def test_a_function_can_set_a_name_and_leaves_no_others_behind(lab):
    lab.run(remember)
    assert lab.run("kept, 'OFFSET' in globals()").values == [(7, False), (8, False), (9, False)]


def test_a_module_beside_the_notebook_can_be_imported(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pgaslab.PEError, match="ModuleNotFoundError"):
        lab.run("import neighbour")
    (tmp_path / "neighbour.py").write_text("ANSWER = 42\n")
    assert lab.run("import neighbour; neighbour.ANSWER").values == [42] * 3


def test_a_function_of_a_module_keeps_its_own_globals(lab, tmp_path, monkeypatch):
    (tmp_path / "owner.py").write_text("size = 5\ndef twice():\n    return 2 * size\n")
    monkeypatch.syspath_prepend(tmp_path)
    lab.run("size = 1000")
    assert lab.run(importlib.import_module("owner").twice).values == [10] * 3


def test_pes_draw_different_random_numbers(lab):
    draws = lab.run("import random; np.random.random(), random.random()").values
    assert len({number for pair in draws for number in pair}) == 6


def test_push_and_pull_copy_values_and_leave_the_last_run(lab):
    run = lab.run("1")
    lab.push(table={"a": np.arange(3)}, double=lambda v: 2 * v)
    assert lab.last_run is run
    lab.run("mine = double(table['a'] + me); empty = np.zeros(0)")
    pulled = lab.pull("mine")
    assert [each.tolist() for each in pulled] == [[0, 2, 4], [2, 4, 6], [4, 6, 8]]
    assert pulled[0].flags.writeable
    assert [each.shape for each in lab.pull("empty")] == [(0,)] * 3


def test_pull_and_push_say_what_cannot_travel(lab):
    lab.run("import threading\nguard = threading.Lock()\nif me != 1: total = 1")
    with pytest.raises(NameError, match="'total' is not defined on PE 1"):
        lab.pull("total")
    with pytest.raises(NameError, match="Did you mean 'total'"):
        lab.pull("totl")
    with pytest.raises(TypeError, match="cannot pull guard from PEs 0-2"):
        lab.pull("guard")
    with pytest.raises(TypeError, match="cannot send guard to"):
        lab.push(fine=1, guard=threading.Lock())


def test_a_value_that_cannot_be_pickled_is_described(lab):
    values = lab.run("(k for k in ()) if me else 'fine'").values
    assert values[0] == "fine"
    assert "generator: cannot be pickled" in repr(values[1])


def test_a_value_that_cannot_be_unpickled_is_described(lab):
    run = lab.run("class Odd:\n    def __reduce__(self): return int, ('x',)\nOdd()")
    assert "Odd: cannot be unpickled" in run.values[0]


def test_a_gigabyte_value_is_described(lab):
    (description,) = set(lab.run("np.zeros(2**27)").values)
    assert "float64 (134217728,)" in description
    assert "lab.pull" in description


@pytest.mark.slow
def test_pull_fetches_what_is_too_large_to_be_a_value(labs):
    lab = labs(2, clean=True)
    assert "too large" in lab.run("big = np.arange(1 if me else 9_000_000); big").values[0]
    big, small = lab.pull("big")
    np.testing.assert_array_equal(big, np.arange(9_000_000))
    assert small.tolist() == [0]
    lab.run("del big")


def test_rerunning_an_allocation_does_not_fill_the_heap(lab):
    for _ in range(3):
        lab.run("x = shmem.zeros(1000); x")
        lab.pull("x")
        with pytest.raises(pgaslab.PEError):
            lab.run("def f(a): 1 / 0\nf(x)")
    lab.run("del x")
    assert lab.heap().empty


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((3,), {}, "source text or a callable, not int"),
        (("me", 1), {}, "source text takes no arguments"),
        (("me",), {"timeout": 0}, "more than 0 seconds"),
        (("me",), {"timeout": "soon"}, "number of seconds"),
    ],
)
def test_bad_arguments_are_refused(lab, arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lab.run(*arguments, **options)


def test_submitted_runs_take_turns(lab):
    lab.run("log = []")
    futures = [lab.submit(f"log.append({k})") for k in range(3)]
    assert lab.run("log").values == [[0, 1, 2]] * 3
    assert not concurrent.futures.wait(futures, timeout=30).not_done
    assert isinstance(lab.submit("1 / 0").exception(30), pgaslab.PEError)


def test_the_notebook_can_release_a_background_wait(lab, until):
    lab.run("flag = shmem.zeros(1, 'i8')")
    feed = lab._source()
    future = lab.submit(
        "shmem.barrier_all()\nshmem.wait_until(flag, shmem.CMP_NE, 0)\nint(flag[0])"
    )
    until(lambda: (trace := feed.trace()).running and len(trace.phases) == 6)
    assert feed.running
    assert not concurrent.futures.wait([future], timeout=0.5).done
    lab.put("flag", 5, 0)
    lab.put("flag", 6, 1, index=0)
    assert lab.atomic("fetch_add", "flag", 7, pe=2) == 0
    assert future.result(30).values == [5, 6, 7]
    assert feed.trace() is future.result()._trace


def test_cancelling_a_future_stops_the_pes(lab, until):
    lab.run("started = shmem.zeros(1, 'i8')")
    future = lab.submit("started[0] = 1\nwhile True: pass")
    until(lambda: lab.get("started").all())
    assert future.cancel()
    assert concurrent.futures.wait([future], timeout=30).done
    assert lab.run("me").values == [0, 1, 2]


def test_the_lab_is_an_ipyparallel_cluster(lab):
    lab.run("shared = me * 3")
    assert isinstance(lab.client.cluster, ipyparallel.Cluster)
    assert lab.client[:]["shared"] == [0, 3, 6]
    assert lab.client[:].execute("print(shared)", block=True).stdout == ["0\n", "3\n", "6\n"]
    assert lab.run("import os; os.getpid()").values == lab.pids


def test_a_pe_imports_nothing_heavy_unasked():
    with pgaslab.Lab(1) as lab:
        loaded = lab.run("import sys; set(sys.modules)").values[0]
    assert not loaded & {"bokeh", "pandas", "matplotlib", "numba", "debugpy"}


def test_importing_the_package_imports_nothing_else():
    code = "import sys, pgaslab; assert not {'numpy', 'IPython'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.S)
    subprocess.run([sys.executable, "-c", example], check=True)
