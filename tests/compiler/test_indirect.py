"""Indirect accesses move in bulk, and give the interpreter's results, traffic and marks."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from pgaslab import PEError, jit, shmem, upc
from pgaslab.engine.payloads import register_source
from pgaslab.records import Op
from pgaslab.telemetry.tables import Mark
from tests.spmd import EMULATE

gathers = runpy.run_path(str(Path(__file__).with_name("random_gathers.py")))
#: For a longer search: PGASLAB_LOOP_SEEDS=200 pytest tests/compiler/test_indirect.py
SEEDS = range(int(os.environ.get("PGASLAB_LOOP_SEEDS", "3")))


def marks(run):
    """Give the bits by array, PE, owner and direction. Arrays are numbered from the first."""
    kept = run._trace.marks
    bitmaps = kept.bitmaps[kept.bitmaps["kind"] != Mark.CHANGED]
    return {
        (
            each["allocation"] - bitmaps["allocation"].min(),
            *each[["pe", "peer", "kind"]].item(),
        ): kept.bits(each).tolist()
        for each in bitmaps
    }


def calls(run, op):
    totals = run._trace.totals
    return int(totals["count"][totals["op"] == op].sum())


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops_give_the_interpreters_results_marks_and_traffic(labs, seed):
    lab, text = labs((3, 2, 1)[seed % 3]), gathers["source"](seed)
    lab.run(gathers["RUNNER"] + text)
    lab.run("compiled = jit(f), jit(f, opt=2)")
    for number, case in enumerate(gathers["cases"](seed, 8)):
        runs = []
        for function in ("f", "compiled[0]", "compiled[1]")[: 3 if seed % 4 == 1 else 2]:
            lab.run(f"prepare{case}; mixed = {'plain' if function == 'f' else 'compiled'}_mixed")
            runs.append(lab.run(f"call({function})"))
        for run in runs[1:]:
            assert run.values == runs[0].values, f"{case}\n{text}"
            assert marks(run) == marks(runs[0]), f"{case}\n{text}"
            if not gathers["has_exits"](seed):
                assert (run.traffic == runs[0].traffic).all(), f"{number} {case}\n{text}"


def compare_on_pe(text, cases):
    names = {"np": np, "shmem": shmem, "upc": upc, "jit": jit}
    names |= {"me": shmem.my_pe(), "npes": shmem.n_pes()}
    register_source("<gathers>", text)
    exec(compile(text, "<gathers>", "exec"), names)
    compiled = jit(names["f"])
    for case in cases:
        names["mixed"] = names["plain_mixed"]
        expected = names["outcome"](names["f"], case)
        names["mixed"] = names["compiled_mixed"]
        assert names["outcome"](compiled, case) == expected, f"{case}\n{text}"
    return str(compiled.explain())


@pytest.mark.slow
@pytest.mark.parametrize("npes", [2])
def test_random_loops_give_the_interpreters_results_on_every_transport(spmd, npes, reach, on_hosts):
    first = {"shared": 0, "shaken": 0, "emulated": 3, "mpi": 4}[reach] + 3 * on_hosts
    for seed in range(first, first + max(len(SEEDS) - 2, 1)):
        text = gathers["RUNNER"] + gathers["source"](seed)
        said = spmd(npes, compare_on_pe, text, gathers["cases"](seed, 6, 150))[0]
        assert "in bulk" in said or seed != first


LONG = """
n = 100_000
rng = np.random.default_rng(1)
table, columns = rng.random(n), rng.integers(0, n, n)
starts = np.concatenate([np.arange(0, 50_000, 5), [90_000], np.arange(90_003, n + 1, 1)])
H, C, P = upc.shared(n), upc.shared(n, "i8", 7), upc.shared(len(starts), "i8", "*")
W, sums = upc.shared(n), np.zeros(len(starts) - 1)
if me == 0:
    H[:], C[:], P[:] = table, columns, starts
upc.barrier()
@jit
def rows(H, C, P, W, sums):
    for i in range(len(sums)):
        for k in range(P[i], P[i + 1]):
            sums[i] += H[C[k]]
            W[k * k % len(W)] = k
"""


@pytest.mark.slow
def test_short_rows_and_one_longer_than_a_queue_take_few_transfers_and_no_extra_bytes(labs):
    lab = labs(2)
    lab.run(LONG)
    run = lab.run("if me == 0: rows(H, C, P, W, sums)\nrows.explain(H, C, P, W, sums)")
    checked = lab.run(
        "k = np.arange(n); last = np.zeros(n); last[k * k % n] = k\n"
        "assert (W[:] == last).all()\n"
        "assert me or np.allclose(sums, np.add.reduceat(table[columns], starts[:-1]))\n"
        "half = -(-len(starts) // 2); i = np.arange(len(sums))\n"
        "remote = [columns % 2, k // 7 % 2, k * k % 2, i >= half, i + 1 >= half]\n"
        "8 * int(sum(each.sum() for each in remote))"
    )
    assert run.traffic[0, 1] == checked.values[0]
    assert calls(run, Op.GET) < 30 and calls(run, Op.PUT) == 4
    assert "prefetched in bulk, ahead of the loop on line 13" in run.values[0]


SCATTER = """H, W = upc.shared(50, "i8"), upc.shared(50, "i8")
H.local[:] = 100 + np.arange(me, 50, 2)
@jit
def move(index, target, out):
    for k, j in enumerate(index):
        out[k] = H[j]
        W[target[k]] = k + 1
def state(out):
    return out.tolist(), W[:].tolist()
"""


@pytest.mark.slow
def test_an_index_out_of_range_raises_in_its_iteration_after_the_earlier_effects(labs):
    lab = labs(2)
    lab.run(SCATTER)
    for bad, line, read, written in [("index", 6, 30, 30), ("target", 7, 31, 30)]:
        lab.run("W.local[:] = 0; index, target, out = np.arange(40), np.arange(40), np.zeros(40)")
        with pytest.raises(PEError, match="index -51 is out of bounds for axis 0") as caught:
            lab.run(f"{bad}[30] = -51\nif me == 0: move(index, target, out)")
        assert f"line {line}, in move" in str(caught.value)
        out, stored = lab.run("state(out)").values[0]
        assert out == [100 + k for k in range(read)] + [0] * (40 - read)
        assert stored == list(range(1, written + 1)) + [0] * (50 - written)


@pytest.mark.slow
def test_updates_leave_in_batches_across_a_network_and_a_view_sees_its_own_at_once(jobs):
    lab = jobs.emulated(2, EMULATE)
    run = lab.run(
        "x, C, W = shmem.zeros(50, 'i4'), upc.shared(100, 'u8'), upc.shared(100, 'i8')\n"
        "domain, index = upc.all_atomicdomain_alloc('u8'), np.arange(1000) * 7 % 100\n"
        "@jit\ndef update(mine):\n    seen = 0\n    for j in index:\n"
        "        shmem.atomic_inc(x[j // 2 : j // 2 + 1], j % 2)\n"
        "    for k, j in enumerate(index):\n"
        "        upc.atomic_relaxed(domain, upc.XOR, C.ptr(j), 1 << k // 100)\n"
        "        W[j] = k\n        seen += mine[j // 2] == k\n    return seen\n"
        "seen = update(W.local) if me == 0 else 0\nupc.barrier()\n"
        "seen, set(x.tolist()), set(C.local.tolist()), W.local.tolist()"
    )
    last = np.zeros(100, int)
    last[np.arange(1000) * 7 % 100] = np.arange(1000)
    assert run.values == [(500 * (1 - pe), {10}, {1023}, last[pe::2].tolist()) for pe in (0, 1)]
    totals = run._trace.totals
    remote = totals[(totals["pe"] == 0) & (totals["peer"] == 1) & (totals["line"] < 12)]
    assert sorted(remote[["op", "count", "nbytes"]].tolist()) == sorted(
        [(Op.ATOMIC_ADD, 1, 2000), (Op.ATOMIC_FETCH_XOR, 1, 4000), (Op.PUT, 1, 4000)]
    )


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
def test_an_inspector_changes_nothing_and_is_not_believed(me, npes):
    @jit
    def bumped(counts):
        counts += 1
        return counts[0] % 20

    @jit
    def chase(H, index, alias, counts):
        total = 0
        for k in range(len(index) - 1):
            total += H[index[k]]
            alias[k + 1] = total % 20
        for _ in range(30):
            total += H[bumped(counts)]
        for k in range(30):
            if k % 3 == 0:
                kept = k // 3
            total += H[kept]
        return total

    H = upc.shared(20, "i8")
    H.local[:] = np.arange(10) * 3 + me
    upc.barrier()
    index, counts, table, total = np.zeros(60, "i8"), np.zeros(1, "i8"), H[:], 0
    for _ in range(59):
        total += table[total % 20]
    total += table[np.arange(1, 31) % 20].sum() + 3 * table[:10].sum()
    assert (chase(H, index, index, counts), counts[0]) == (total, 30)


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [1])
def test_an_atomic_on_a_copy_that_numpy_would_make_a_view_is_refused(me, npes):
    @jit
    def count(T, domain):
        for k in range(4):
            upc.atomic_relaxed(domain, upc.INC, T.ptr(k, 1))

    M = upc.shared((4, 4), "i8")
    with pytest.raises(ValueError, match="is a copy and no view"):
        count(M.T, upc.all_atomicdomain_alloc("i8"))
