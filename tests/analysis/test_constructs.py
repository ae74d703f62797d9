"""The manual's table of constructs is what the code records."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

import pgaslab
from pgaslab.analysis import constructs
from pgaslab.records import Op

MANUAL = (Path(__file__).parents[2] / "docs" / "profiler.md").read_text()
SET_UP = """
from pgaslab import core
x, y, wide = shmem.zeros(8, "u8"), shmem.zeros(8, "u8"), shmem.zeros(1 << 20, "u1")
word, other, lock, signal = x[:1], 1 - me, shmem.new_lock(), shmem.new_signal()
A, B, C = upc.shared(2, "i8"), upc.shared(2, "i8"), upc.shared(4, "i8", block=2)
D, guard = upc.shared(4, "i8", block=2), upc.all_lock_alloc()
domain = upc.all_atomicdomain_alloc("i8")
"""
#: Each line of a program, with the operations that it must record and their factors.
LINES = {
    "shmem.put(y, x, other), shmem.get(y, x, other)": "put:small get:small",
    "shmem.put_nbi(wide, wide, other)": "put_nbi:bulk",
    "shmem.get_nbi(wide, wide, other)": "get_nbi:bulk",
    "shmem.iput(y, x, other, 2, 2, 2), shmem.g(word, me)": "put:small get:local",
    "shmem.atomic_fetch(word, other)": "atomic_fetch:small",
    "shmem.atomic_compare_swap(word, 0, 0, other)": "atomic_compare_swap:small",
    "core.atomic_masked_swap(word, 1, 0, other)": "atomic_masked_swap:small",
    **{
        f"shmem.atomic_{name}(word, 0, other)": f"atomic_{name}:small"
        for plain in ("add", "and", "or", "xor")
        for name in (plain, f"fetch_{plain}", "set", "swap")
    },
    "shmem.put_signal(y, x, other, signal, 1, shmem.SIGNAL_SET)": "put:small signal_set:small",
    "shmem.signal_add(signal, 1, other)": "signal_add:small",
    "shmem.signal_wait_until(signal, '>', 0)": "wait_until:sync",
    "shmem.test(word, '==', 0), shmem.fence(), shmem.quiet()": "test:sync fence:sync quiet:sync",
    "shmem.set_lock(lock), shmem.clear_lock(lock)": "set_lock:sync clear_lock:sync",
    "while shmem.test_lock(lock): pass": "test_lock:sync",
    "shmem.clear_lock(lock), shmem.sync_all()": "clear_lock:sync sync_all:sync",
    "shmem.barrier_all(algorithm='tree')": "barrier_all:sync step_signal:sync",
    "shmem.broadcast(y, x, 0)": "broadcast:sync",
    "shmem.collect(y, word), shmem.fcollect(y, word)": "collect:sync fcollect:sync",
    "shmem.alltoall(y, x)": "alltoall:sync",
    "shmem.sum_reduce(y, x, algorithm='ring')": "reduce:sync step_get:sync step_signal:sync",
    "shmem.sum_inscan(y, x), shmem.sum_exscan(y, x)": "sum_inscan:sync sum_exscan:sync",
    "shmem.allreduce(1), shmem.bcast(1)": "allreduce:sync bcast:sync",
    "shmem.allgather(1)": "allgather:sync",
    "shmem.free(shmem.zeros(1))": "alloc:overhead free:overhead",
    "team = shmem.TEAM_WORLD.split_2d(1)[0]": "team_split:overhead",
    "shmem.sync(team), team.destroy()": "sync:sync team_destroy:overhead",
    "A[me] = A[other]": "local_put:local get:small",
    "A[other] = A[me]": "local_get:local put:small",
    "upc.notify(), upc.wait(), upc.barrier()": "upc_notify:sync upc_wait:sync upc_barrier:sync",
    "upc.lock(guard), upc.unlock(guard), upc.fence()": "upc_lock:sync upc_unlock:sync quiet:sync",
    "while not upc.lock_attempt(guard): pass": "upc_lock_attempt:sync",
    "upc.unlock(guard)": "upc_unlock:sync",
    "upc.all_free(upc.all_alloc(2, 8))": "upc_all_alloc:overhead upc_all_free:overhead",
    "upc.memget(y, C.ptr(2 * other), 16), upc.memput(C.ptr(2 * me), y, 16)": (
        "get:small local_put:local"
    ),
    "upc.cache(), A[other], A[other], upc.cache(None)": "cache_miss:cache cache_hit:cache",
    "upc.free(upc.alloc(8)), upc.free(upc.global_alloc(2, 8))": (
        "upc_alloc:overhead upc_free:overhead"
    ),
    "upc.atomic_relaxed(domain, upc.ADD, A.ptr(other), 1)": "atomic_fetch_add:small",
    "upc.all_broadcast(A, B, 8)": "upc_all_broadcast:sync",
    "upc.all_scatter(A, C, 8)": "upc_all_scatter:sync",
    "upc.all_gather(C, A, 8)": "upc_all_gather:sync",
    "upc.all_gather_all(C, A, 8)": "upc_all_gather_all:sync",
    "upc.all_exchange(C, D, 8)": "upc_all_exchange:sync",
    "upc.all_permute(A, B, [1, 0], 8)": "upc_all_permute:sync",
    "upc.all_send([1], other)": "upc_all_send:sync array_step:sync",
    "upc.HashMap().add([1])": "upc_hash_map:sync array_step:sync",
    "np.add.at(A, [0], 1), np.put(A, [0], 1)": "upc_at:sync upc_put:sync array_step:sync",
    "np.take(A, [1])": "upc_take:sync array_step:sync",
    "upc.all_reduce(A, B)": "upc_all_reduce:sync",
    "upc.all_prefix_reduce(A, B)": "upc_all_prefix_reduce:sync",
    "C += D": "array_elementwise:sync array_step:sync",
    "C.sum()": "array_reduce:sync array_step:sync",
    "C.cumsum()": "array_accumulate:sync alloc:overhead array_step:sync",
    "C.sort()": "array_sort:sync alloc:overhead array_step:sync",
    "C @ D": "array_matmul:sync array_step:sync",
    "C[:] = D": "array_copy:sync array_step:sync",
    "C.with_halo()": "array_halo:sync array_step:sync",
    "np.median(C)": "get:small local_get:local private_copy:overhead",
    "file = upc.all_fopen(path, upc.RDWR | upc.CREATE | upc.INDIVIDUAL_FP)": "upc_file:io",
    "upc.all_fwrite_local(file, y), upc.all_fread_local(file, y)": "upc_write:io upc_read:io",
    "upc.all_fclose(file), C.save(path)": "upc_file:io upc_write:io",
    "upc.load(path)": "upc_file:io alloc:overhead upc_read:io",
}
#: What no line of a program records.
UNRECORDED = {"none", "pause"}
UNCALLED = {*UNRECORDED, "sample", "region", "start", "end"}


@pytest.fixture(scope="module")
def run(labs, tmp_path_factory):
    lab = labs(2)
    lab.push(path=str(tmp_path_factory.mktemp("io") / "c.npy"))
    lab.run(SET_UP)
    return lab.run("\n".join(LINES), timeout=60)


def test_the_manual_has_the_table_that_the_code_gives():
    assert f"-->\n{constructs.markdown()}\n\n" in MANUAL, "the comment above it has the command"


def test_every_operation_has_a_row_and_a_line_that_tests_it():
    assert {op.name.lower() for op in set(Op) - set(constructs.CONSTRUCTS)} <= UNRECORDED
    tested = set(re.findall(r"(\w+):", " ".join(LINES.values())))
    assert set(constructs.NAMES) - UNCALLED == tested


def test_every_construct_is_recorded_with_the_factor_that_the_table_gives(run):
    calls = run.profile().query("count > 0 and line > 0 and pe == 1")
    found = (calls["op"] + ":" + calls["factor"]).groupby(calls["line"]).agg(set)
    assert {text: found.get(k) for k, text in enumerate(LINES, 1)} == {
        text: set(expected.split()) for text, expected in LINES.items()
    }
    for op, factor in zip(calls["op"], calls["factor"], strict=True):
        assert factor in constructs.FACTOR_OF[constructs.KINDS[Op[op.upper()]]][1]


def test_no_calls_time_is_counted_twice(run):
    events = run.events.query("not op.str.startswith('step_')")
    for _, own in events.groupby("pe"):
        assert (own["start"].to_numpy()[1:] > own["end"].to_numpy()[:-1] - 1e-5).all()


def test_the_manuals_example_runs_and_draws_its_advice(labs, monkeypatch, capsys):
    example = re.search(r"```python\n(.*?)```", MANUAL, re.S)[1]
    lab = labs(3)
    with monkeypatch.context() as patch:
        patch.setitem(vars(pgaslab), "Lab", lambda n: nullcontext(lab))
        exec(example, {})
    assert "put the whole slice" in capsys.readouterr().out
