"""UPC as the notebook sees it: names, records, and errors in UPC's own words."""

import re
from pathlib import Path

import numpy as np
import pytest

from pgaslab import DeadlockError, MismatchError, PEError
from pgaslab.records import Op


@pytest.fixture
def lab(labs):
    return labs(3, clean=True)


def totals(run, pe):
    trace, found = run._trace, {}
    for op, allocation, count in trace.totals[trace.totals["pe"] == pe][
        ["op", "allocation", "count"]
    ].tolist():
        key = Op(op).name, trace.allocations[allocation].array.name if allocation else None
        found[key] = found.get(key, 0) + count
    # A busy machine gives the profiler time to sample a line. That is no access.
    found.pop(("SAMPLE", None), None)
    return found


def test_a_shared_array_is_in_the_heap_until_no_thread_has_it(lab):
    run = lab.run("grid = upc.shared((4, 5), 'i4', block=2)\ngrid.local[:] = me\ngrid")
    assert repr(run.values[1]).startswith("<shared grid: shape=(4, 5), dtype=int32, block=2")
    assert lab.heap().set_index("name").loc["grid", "shape"] == (4, 5)
    assert lab.get("grid", 1)[:6].tolist() == [1] * 6
    lab.run("other = grid\nrow = grid[1]\ndel grid")
    assert "other" in set(lab.heap()["name"])
    lab.run("del other\np = row.ptr(0)\ndel row")
    assert lab.run("int(p[3])").values == [1] * 3
    before = len(lab.heap())
    lab.run("del p")
    assert len(lab.heap()) == before - 1


@pytest.mark.sampled(4)
@pytest.mark.parametrize("block", ["1", "7", "'*'", "(4, 3)"])
@pytest.mark.parametrize("index", [":", "2:-3, 1::2", "::-3", "[5, 40, 2]"])
def test_a_slice_costs_one_transfer_for_each_owner(lab, block, index):
    lab.run(f"A = upc.shared((60, 20), block={block})")
    run = lab.run(f"if me == 0:\n    A[{index}] = A[{index}]\nA.owner(np.s_[{index}])")
    counts = np.bincount(run.values[0].ravel(), minlength=3)
    assert run.traffic[0].tolist() == (16 * counts).tolist()
    assert run._trace.calls[0].tolist() == (2 * (counts > 0)).tolist()
    assert len(run.events) == 2 * (counts > 0).sum() and set(run.events["variable"]) == {"A"}


def test_each_kind_of_access_has_totals_of_its_own(lab, tmp_path):
    lab.run("A = upc.shared(30)")
    run = lab.run(
        "A[me] = A[me + 1]\nupc.notify()\nupc.wait()\n"
        "upc.cache()\nA[me + 1], A[me + 4], A[me]\n"
        f"upc.cache(0)\nA.save({str(tmp_path / 'a.npy')!r})\nupc.all_reduce(None, A)"
    )
    on_a = "GET LOCAL_PUT LOCAL_GET CACHE_MISS CACHE_HIT UPC_WRITE UPC_ALL_REDUCE"
    expected = [(op, "A") for op in on_a.split()] + [
        (op, None) for op in ("UPC_NOTIFY", "UPC_WAIT", "END")
    ]
    assert totals(run, 0) == dict.fromkeys(expected, 1)
    assert run.traffic[0].tolist() == [16, 8 + 1024, 0]


def test_work_between_notify_and_wait_holds_nobody_up(lab):
    lab.run("flag = upc.shared((), strict=True)")
    code = "upc.notify()\nwhile me == 0 and not flag.value: pass\nupc.wait()\nflag.value = 1"
    first = lab.run(code).phases.query("phase == 0").set_index("pe")
    assert first["leave"][1:].min() < first["arrive"][0]


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("code", "error", "pes", "words"),
    [
        ("upc.barrier(7 if me == 1 else 3)", MismatchError, [1], "PE 1      calls upc.barrier(7)"),
        ("upc.notify(me or None)\nupc.wait()", MismatchError, [1, 2], "a barrier's value"),
        (
            "upc.notify(4)\nupc.wait(4 + (me == 2))",
            MismatchError,
            [2],
            "upc.notify() got, which is 4",
        ),
        ("upc.notify()\nshmem.sync_all(algorithm='tree')", PEError, [0, 1, 2], "upc.wait()"),
        ("if me: upc.barrier()", DeadlockError, [0], "Every PE must call upc.barrier()"),
        ("upc.barrier() if me else shmem.barrier_all()", MismatchError, [0], "call upc.barrier()"),
        ("upc.shared(9, block=1 if me else 3)", MismatchError, [0], "shape, block, grid"),
        ("upc.all_alloc(3, 8 if me else 16)", MismatchError, [0], "upc.all_alloc()"),
        (
            "A = upc.shared(9)\nupc.all_reduce(None, A, 'max' if me else 'min')",
            MismatchError,
            [0],
            "upc.all_reduce()",
        ),
        (
            "door = upc.all_lock_alloc()\nif me == 1: upc.lock(door)\n"
            "upc.barrier()\nif me == 2: upc.lock(door)",
            DeadlockError,
            [1],
            "upc.lock(door), held by PE 1 since line 2",
        ),
        (
            "if me == 1:\n    own = upc.global_lock_alloc()\n    upc.lock(own); upc.lock(own)",
            DeadlockError,
            [1],
            "call upc.unlock() before upc.lock() again",
        ),
        ("upc.notify()\nif me: upc.wait()", PEError, [0], "every notify needs its upc.wait()"),
        (
            "for i in upc.forall(3):\n    if i == 2: upc.global_exit(4)",
            PEError,
            [2],
            "global_exit(4)",
        ),
    ],
)
def test_a_mistake_is_explained_and_the_lab_goes_on(lab, code, error, pes, words):
    with pytest.raises(error) as caught:
        lab.run(code, timeout=60)
    assert words in str(caught.value) and caught.value.pes == pes, caught.value
    assert lab.run("upc.barrier(1)\nlist(upc.forall(3))").values == [[0], [1], [2]]


def test_the_manuals_examples_run(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "upc.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(examples) > 4
    for example in examples:
        lab.run(example)
