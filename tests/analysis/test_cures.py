"""Each kind of advice is followed, and the cost that it named goes.

A busy machine can only lengthen an emulated transfer, and does not lengthen a PE's own work. So a
cost is checked against the least that the network allows, and its going by counts and by work.
"""

import textwrap
from dataclasses import replace

import numpy as np
import pytest

from pgaslab.analysis import critical_path
from pgaslab.analysis.advice import advise
from pgaslab.analysis.loops import only_transfers
from pgaslab.records import Op
from pgaslab.telemetry.tables import EVENTS, PHASES, Curve

LATENCY = 200e-6
SETUP = """
import time
x, big, total = shmem.zeros(400), shmem.zeros(4096), shmem.zeros(1, "i8")
ready, guard = shmem.new_signal(), shmem.new_lock()
scale, A = upc.shared((), "f8"), upc.shared(800, block="*")
H, index = upc.shared(100_000, "i8"), np.random.default_rng(me).integers(100_000, size=800)
other, values = 1 - me, np.arange(400.0)
"""
SUM = "@jit(opt=2)\ndef f(H, index):\n    t = 0\n    for k in index: t += H[k]\n    return t\n"
SCALED = """
@jit(opt=0)
def f(A, scale):
    for i in upc.forall(range(800), affinity=A): A[i] = scale.value * i
"""
STENCIL = """
@jit(opt=0)
def f(S, T):
    for i in upc.forall(range(1, 399), affinity=T): T[i] = {reads}
S, T = upc.shared(400, block={block}), upc.shared(400, block={block})
f(S, T)
"""

#: The kind and the variable; the round trips that a PE makes; the program; the words of the cure;
#: and the program once it is cured.
TRANSFERS = {
    "a scalar": (
        ("repeated-reads", "scale", 400),
        "for i in upc.forall(range(800), affinity=A): A[i] = scale.value * i",
        "Read it once",
        "s = scale.value\nfor i in upc.forall(range(800), affinity=A): A[i] = s * i",
    ),
    "a scalar, compiled": (
        ("repeated-reads", "scale", 400),
        SCALED + "f(A, scale)",
        "Read it once",
        SCALED.replace(".value", "") + "f(A, float(scale.value))",
    ),
    "one element": (
        ("repeated-reads", "A", 400),
        "for i in upc.forall(range(400 * me, 400 * me + 400), affinity=A):\n"
        "    if i: A[i] = A[0] + i",
        "Read it once",
        "a = A[0]\nfor i in range(400 * me, 400 * me + 400):\n    if i: A[i] = a + i",
    ),
    "a whole array": (
        ("repeated-reads", "big", 100),
        "copy = np.empty(4096)\nfor i in range(100): shmem.get(copy, big, other)",
        "Read it once",
        "copy = np.empty(4096)\nshmem.get(copy, big, other)",
    ),
    "a small table": (
        ("small-transfers", "x", 400),
        "for i in range(400): shmem.g(x[i % 20 :][:1], other)",
        "once, before the loop",
        "copy = np.empty(20)\nshmem.get(copy, x[:20], other)",
    ),
    "put and quiet": (
        ("small-transfers", "x", 400),
        "for i in range(400):\n    shmem.p(x[i : i + 1], i, other)\n    shmem.quiet()",
        "One quiet or fence",
        "shmem.put(x, values, other)\nshmem.quiet()",
    ),
    "get_nbi and quiet": (
        ("small-transfers", "x", 100),
        "for i in range(100):\n    shmem.get_nbi(values[i : i + 1], x[i : i + 1], other)\n"
        "    shmem.quiet()",
        "get the whole slice",
        "shmem.get_nbi(values[:100], x[:100], other)\nshmem.quiet()",
    ),
    "a store and a fence": (
        ("small-transfers", "A", 100),
        "for i in range(300, 400):\n    A[i + 100 * other] = A[400 * me] + A[400 * me + 1]\n"
        "    upc.fence()",
        "One quiet or fence",
        "A[300 + 100 * other : 400 + 100 * other] = 0\nupc.fence()",
    ),
    "gets by one PE": (
        ("small-transfers", "x", 400),
        "for i in range(400 * me): shmem.g(x[i : i + 1], other)",
        "get the whole slice",
        "if me: shmem.get(values, x, other)",
    ),
    "random reads, compiled": (
        ("small-transfers", "H", 380),
        SUM + "f(H, index)",
        "an index array",
        SUM + "f(np.array(H[index]), np.arange(800))",
    ),
    "random reads": (
        ("small-transfers", "H", 380),
        "for k in index: H[k]",
        "one index array",
        "H[index]",
    ),
    "a loop on one thread": (
        ("small-transfers", "H", 400),
        "for k in range(800 * me): H[k]",
        "get the whole slice",
        "H[: 800 * me]",
    ),
    "a stencil": (
        ("layout", "S", 396),
        "S, T = upc.shared(400, block=1), upc.shared(400, block=1)\n"
        "for i in upc.forall(range(1, 399), affinity=T): T[i] = S[i - 1] + S[i + 1]",
        "block=200",
        "S, T = upc.shared(400, block=200), upc.shared(400, block=200)\n"
        "for i in upc.forall(range(1, 399), affinity=T): T[i] = S[i - 1] + S[i + 1]",
    ),
    "a stencil, compiled": (
        ("layout", "S", 396),
        STENCIL.format(block=1, reads="S[i - 1] + S[i + 1]"),
        "block=200",
        STENCIL.format(block=200, reads="S[i - 1] + S[i + 1]"),
    ),
    "a counter": (
        ("hot-spot", "total", 400),
        "for i in range(400): shmem.atomic_fetch_add(total, 1, 0)",
        "own copy",
        "for i in range(400): total += 1\nshmem.sum_reduce(total, total)",
    ),
    "neighbouring words, over a network": (
        ("small-transfers", "x", 0),
        "for i in range(4000): shmem.p(x[me : me + 1], i, 0)",
        "put it once",
        "shmem.p(x[me : me + 1], 3999, 0)",
    ),
}


@pytest.fixture
def far(jobs):
    lab = jobs.emulated(2, "latency=200us,bandwidth=1GB/s")
    lab.run(SETUP)
    return lab


def remote_calls(run):
    rows = run.profile().query("factor in ('small', 'bulk') or op in ('quiet', 'fence')")
    return rows["count"].sum()


def about(run, *kinds):
    return [each for each in run.advice() if each.kind in kinds]


ON_TRANSFERS = ("repeated-reads", "small-transfers", "layout", "hot-spot", "false-sharing")


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSFERS)
def test_advice_on_transfers_names_the_whole_cost_and_its_cure_removes_it(far, name):
    (kind, variable, trips), program, cure, cured = TRANSFERS[name]
    before, after = far.run(program), far.run(cured)
    [found] = about(before, *ON_TRANSFERS)
    assert (found.kind, found.variable) == (kind, variable) and cure in found.cure
    assert 0.9 * trips * LATENCY <= found.seconds <= before.seconds
    assert remote_calls(after) <= remote_calls(before) / 40 and not about(after, *ON_TRANSFERS)


@pytest.mark.slow
def test_atomics_that_are_each_completed_need_only_one_quiet(far):
    program = "for i in range(400):\n    shmem.atomic_add(total, 1, other)\n{}shmem.quiet()"
    [found] = about(far.run(program.format("    ")), *ON_TRANSFERS)
    assert found.seconds >= 0.9 * 400 * LATENCY and "one quiet" in found.cure
    assert far.run(program.format("")).profile().query("op == 'quiet'")["count"].sum() == 2


@pytest.mark.slow
@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("name", ["a scalar", "gets by one PE", "a counter"])
def test_a_pe_that_is_late_for_its_transfers_is_not_told_to_share_its_work(far, name, trace):
    assert not about(far.run(TRANSFERS[name][1], trace=trace), "imbalance")


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [
        "if me == 0:\n    time.sleep(0.2)\n    shmem.p(total, 1, 0)\n"
        "while not shmem.g(total, 0): pass",
        "for i in range(30):\n    shmem.g(total, other)\n    shmem.barrier_all()",
        "huge = shmem.zeros((200, 1 << 16))\nfor row in huge: shmem.put(row, row, other)",
    ],
    ids=["polling", "a read in each phase", "puts that the link's rate bounds"],
)
def test_transfers_that_are_needed_draw_no_advice(far, program):
    assert not about(far.run(program), *ON_TRANSFERS)


@pytest.mark.slow
def test_no_layout_is_promised_for_random_reads(far):
    far.run(SUM)
    for seed in range(12):
        size, block = (16, 300, 100_000)[seed % 3], (1, "*")[seed % 2]
        far.run(
            f"G = upc.shared({size}, 'i8', block={block!r})\n"
            f"picks = np.random.default_rng([{seed}, me]).integers({size}, size=500 + 9 * {seed})"
        )
        for code in ("f(G, picks)", "for k in picks[: 450 * (len(G) < 99)]: G[k]"):
            assert not about(far.run(code), "layout"), (seed, code)
    # One thread's reads are just too few to fill their range, and so could pass for half of it.
    far.run(
        "G = upc.shared(1900, 'i8')\npicks = np.random.default_rng(0).integers(1900, size=1000)"
    )
    assert not about(far.run("if me == 0: f(G, picks)"), "layout")


@pytest.mark.parametrize(("value", "saved"), [("y[i]", 1000e-9), ("abs(y[i])", 100e-9)])
def test_small_transfers_cost_their_loop_too_if_it_does_nothing_else(labs, value, saved):
    run = labs(2).run(
        "x, y = shmem.zeros(1000), np.ones(1000)\n"
        f"for i in range(1000 * me):\n    shmem.p(x[i : i + 1], {value}, 0)"
    )
    # Each turn takes a microsecond, of which a tenth is the call.
    events, totals = run._trace.events.copy(), run._trace.totals.copy()
    puts = events["op"] == Op.PUT
    events["start"][puts] = events["end"][puts] = np.arange(1000) * 1e-6
    totals["seconds"][totals["op"] == Op.PUT] = 1e-12
    phases = run._trace.phases[:0]
    trace = replace(run._trace, events=events, totals=totals, phases=phases, seconds=0.002)
    found = advise(replace(trace, curve=Curve(100e-9, 1 << 16)), run._sources)
    [seconds] = [each.seconds for each in found if each.kind == "small-transfers"]
    assert seconds == pytest.approx(1000 * saved, rel=0.01)


@pytest.mark.parametrize(
    ("text", "only"),
    [
        ("for j in range(n):\n    shmem.p(x[i, j : j + 1], row[j], (me + 1) % npes)", True),
        ("for i in upc.forall(len(A), affinity=A):\n    y[i] = A[i - 1]", True),
        ("y = [\n    shmem.g(x[k : k + 1], 0) for k in index]", True),
        ("for j in range(n):\n    A[j] = y[j] ** 3", False),
        ("for j in range(n):\n    A[place(j)] = 1", False),
        ("for j in range(n):\n    A[j] = y\n    y = -y", False),
        ("for j, y in enumerate(solve()):\n    A[j] = y", False),
        ("for (int j = 0; j < n; j++)\n    shmem_p(&x[j], 1, 0);", False),
    ],
)
def test_a_loop_goes_with_its_transfers_only_if_it_computes_nothing(text, only):
    assert only_transfers(text, 2) is only


def test_false_sharing_goes_with_either_cure(labs):
    lab = labs(2)
    program = "x = shmem.zeros(16)\nfor i in range({}): shmem.p(x[{} * me :][:1], i, 0)"
    before = lab.run(program.format(2000, 1))
    [found] = about(before, "false-sharing")
    assert "8 elements" in found.cure and "write it once" in found.cure

    def shared_lines(run):
        puts = run.events.query("op == 'put'")
        return (puts.groupby(puts["offset"] // 64)["pe"].nunique() > 1).sum()

    padded, once = lab.run(program.format(2000, 8)), lab.run(program.format(1, 1))
    assert (shared_lines(before), shared_lines(padded), remote_calls(once)) == (1, 0, 1)
    assert not about(padded, "false-sharing") and not about(once, *ON_TRANSFERS)


#: Sleep counts as work, and needs no core.
WAITS = {
    "imbalance": ("time.sleep(0.4 * me)", "time.sleep(0.2)"),
    "lock": (
        "shmem.set_lock(guard)\ntime.sleep(0.2)\nshmem.clear_lock(guard)",
        "time.sleep(0.2)\nshmem.set_lock(guard)\nshmem.clear_lock(guard)",
    ),
    "critical-path": tuple(
        f"""
        for piece in range({pieces}):
            if me: shmem.signal_wait_until(ready, ">", piece)
            time.sleep(0.24 / {pieces})
            if not me: shmem.signal_add(ready, 1, 1)
        """
        for pieces in (1, 8)
    ),
}


@pytest.mark.alone
@pytest.mark.parametrize("kind", WAITS)
def test_advice_on_waiting_saves_the_time_that_it_names(labs, undisturbed, kind):
    lab = labs(2)
    program = "import time\nready, guard = shmem.new_signal(), shmem.new_lock()\n"
    before, after = (undisturbed(lab, program + textwrap.dedent(code)) for code in WAITS[kind])
    [found] = before.advice()
    saved = before.critical_path()["work"].sum() - after.critical_path()["work"].sum()
    assert found.kind == kind and found.seconds == pytest.approx(saved, rel=0.4)
    assert saved > 0.12 and after.advice() == []


def made_up(labs, phases, events=()):
    """A trace of two PEs with these rows, each given by its fields."""
    tables = {"phases": np.zeros(len(phases), PHASES), "events": np.zeros(len(events), EVENTS)}
    for table, rows in zip(tables.values(), (phases, events), strict=True):
        for row, fields in zip(table, rows, strict=True):
            for name, value in fields.items():
                row[name] = value
    return replace(labs(2).run("")._trace, seconds=10.0, spans={}, **tables)


def test_each_wait_on_a_counter_depends_on_its_own_signal(labs):
    # PE 0 runs two steps ahead while PE 1 has no core. With a core each, the steps would overlap.
    flag = {"peer": 1, "allocation": 1}
    signals = [{"pe": 0, "op": Op.SIGNAL_ADD, "start": at, "end": at, **flag} for at in (2, 4)]
    waits = [
        {"pe": 1, "op": Op.WAIT_UNTIL, "start": at, "end": at, "stalled": stalled, **flag}
        for at, stalled in ((5, 5), (8, 0))
    ]
    phases = [
        {"pe": 0, "arrive": 4, "leave": 10},
        {"pe": 1, "arrive": 10, "leave": 10, "stalled": 5},
    ]
    path = critical_path(made_up(labs, phases, signals + waits))
    assert path[["pe", "work"]].to_numpy().tolist() == [[0, 2], [1, 5]]


def test_the_path_keeps_a_task_whose_successor_came_too_late_to_wait(labs):
    # PE 1 has no core until PE 0 has done its task and signalled.
    flag = {"peer": 1, "allocation": 1}
    trace = made_up(
        labs,
        [{"pe": 0, "arrive": 4, "leave": 10}, {"pe": 1, "arrive": 10, "leave": 10, "stalled": 7}],
        [
            {"pe": 0, "op": Op.SIGNAL_SET, "start": 4, "end": 4, **flag},
            {"pe": 1, "op": Op.WAIT_UNTIL, "start": 7, "end": 7, "stalled": 7, **flag},
        ],
    )
    assert critical_path(trace)[["pe", "work"]].to_numpy().tolist() == [[0, 4], [1, 3]]


def test_the_path_goes_to_the_pe_with_most_work_and_not_the_last_to_arrive(labs):
    rows = [{"pe": 0, "arrive": 4, "leave": 10}, {"pe": 1, "arrive": 10, "leave": 10, "stalled": 9}]
    assert critical_path(made_up(labs, rows))[["pe", "work"]].to_numpy().tolist() == [[0, 4]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "reads", ["S[399 - i]", "S[(i + 201) % 400]", "S[(i * 150 + i + 1) % 400]"]
)
def test_a_compiled_loop_that_is_no_stencil_is_promised_no_layout(far, reads):
    assert not about(far.run(STENCIL.format(block=1, reads=reads)), "layout")


@pytest.mark.slow
def test_an_untraced_run_on_a_network_is_told_of_its_small_transfers(far):
    run = far.run("for i in range(400 * me): shmem.g(x[i : i + 1], other)", trace=False)
    (found,) = about(run, *ON_TRANSFERS)
    assert (found.kind, found.pes, found.lines) == ("small-transfers", [1], [])
    assert 400 * LATENCY <= found.seconds <= run.seconds
    assert not about(far.run("if me: shmem.get(values, x, other)", trace=False), *ON_TRANSFERS)


@pytest.mark.slow
def test_a_long_stencil_whose_reads_the_optimiser_gathers_is_told_its_layout(far):
    program = STENCIL.format(block=1, reads="S[i - 1] + S[i + 1]").replace("(opt=0)", "")
    far.run(program.replace("400", "4_000_000").replace("399", "3_999_999"))
    (found,) = about(far.run("f(S, T)"), "layout")
    assert found.block == 2_000_000
