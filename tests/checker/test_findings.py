"""What a finding says, and where it goes."""

import numpy as np
import pytest

import pgaslab
from pgaslab import views
from pgaslab.views.charts import affinity, phases

NO_QUIET = """\
x = shmem.zeros(4, "i8")
if me == 0:
    shmem.put(x, [7], 1)
shmem.sync_all()
if me == 1: seen = x[0]
"""


def only(run):
    (finding,) = run.findings
    assert run.complete
    return finding


def test_a_finding_names_both_accesses_and_the_cure(labs):
    finding = only(labs(2).run(NO_QUIET, check=True))
    assert finding.message == (
        "PE 0's put at line 3 is not complete when PE 1 reads x[0] at line 5: "
        "call shmem.quiet() before sync_all(), or use barrier_all()."
    )
    assert (finding.kind, finding.pes, finding.variable) == ("race", [0, 1], "x")
    assert finding.lines == [3, 5]


def test_a_lost_update_is_not_hidden_behind_a_pes_own_missing_quiet(labs):
    code = "n = shmem.zeros(1, int)\nfor k in range(3):\n v = shmem.g(n, 0)\n shmem.p(n, v + 1, 0)"
    assert labs(3).run(code, check=True).findings[0].message == (
        "PE 0's put at line 4 races with PE 1's get of n[0] on PE 0 at line 3 (likewise PE 2): "
        "update it in one step with an atomic such as shmem.atomic_add(), or hold a lock meanwhile."
    )


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("shmem.put(x, x, 1 - me)", "into a copy, call shmem.barrier_all(), only then write"),
        ("shmem.p(x, me, 0)", "let each PE write elements of its own"),
    ],
)
def test_a_line_that_races_with_itself_has_a_cure_that_can_be_followed(labs, line, cure):
    assert cure in only(labs(2).run(f"x = shmem.zeros(1)\n{line}", check=True)).cure


def test_an_unchecked_run_is_not_called_clean(labs):
    run = labs(2).run(NO_QUIET)
    assert (run.findings, run.complete) == ([], False)


def test_a_thousand_repeats_on_every_pe_are_one_finding(labs):
    code = """
        x = shmem.zeros(1000)
        for k in range(1000):
            shmem.put(x[k : k + 1], [1.0], (me + 1) % npes)
            shmem.sync_all()
            x[k]
    """
    finding = only(labs(3).run(code, check=True))
    assert finding.pes == [0, 1, 2]
    assert "x[0:1000]" in finding.message


@pytest.mark.parametrize(
    ("shape", "order", "index", "words"),
    [
        ("(4, 6)", "C", "1:3, ::2", "x[1:3, 0:5:2]"),
        ("(4, 6)", "F", "2, 1:4", "x[2, 1:4]"),
        ("40", "C", "[1, 2, 9, 20, 33]", "x[1], x[2], x[9] and 2 more"),
        ("()", "C", "...", "write to x"),
        ("1 << 16", "C", "5:-5", "elements from x[5] to x[65530]"),
    ],
)
def test_elements_are_named_as_they_are_indexed(labs, shape, order, index, words):
    code = f"x = shmem.zeros({shape}, order={order!r})\nshmem.ptr(x, 0)[{index}] = 1"
    assert words + " on PE 0" in only(labs(2).run(code, check=True)).message


@pytest.mark.parametrize("late", [0, 1])
def test_a_waiter_that_comes_late_is_credited_with_only_what_it_asked_for(labs, late):
    code = f"""
        import time
        x, signal = shmem.zeros(2, "i8"), shmem.new_signal()
        time.sleep(0.1 * (me == {late}))
        for k in range(2 if me == 0 else 0):
            shmem.put_signal(x[k : k + 1], [1], 1, signal, 1, shmem.SIGNAL_ADD)
            shmem.fence()
        if me == 1:
            shmem.signal_wait_until(signal, ">=", 1)
            x.sum()
    """
    assert "read of x[1] at" in only(labs(2).run(code, check=True)).message


def test_a_waiter_may_rely_on_the_value_that_it_was_given(labs):
    code = """
        x, signal = shmem.zeros(9, "i8"), shmem.new_signal()
        for k in range(9 if me == 0 else 0):
            shmem.put_signal(x[k : k + 1], [1], 1, signal, 1, shmem.SIGNAL_ADD)
        shmem.sync_all()
        if me == 1:
            count = shmem.signal_wait_until(signal, ">=", 1)
            x[:count].sum()
    """
    run = labs(2).run(code, check=True)
    assert (run.findings, run.complete) == ([], True)


@pytest.mark.parametrize("fenced", [True, False])
def test_a_long_history_of_one_flag_loses_no_order_and_adds_none(labs, fenced):
    code = f"""
        x, count = shmem.zeros((npes, 900), "i8"), shmem.zeros(1, "i8")
        for k in range(900 if me else 0):
            shmem.put(x[me, k : k + 1], [k], 0)
            if {fenced} or k < 899:
                shmem.fence()
            shmem.atomic_inc(count, 0)
        if me == 0:
            shmem.wait_until(count, "==", 900 * (npes - 1))
            x.sum()
    """
    run = labs(3).run(code, check=True)
    assert [each.message.count("reads x[1, 899]") for each in run.findings] == [1] * (not fenced)


def test_more_events_than_a_ring_holds_are_all_seen(labs):
    code = """
        A = upc.shared(200_000, "i8", block="*")
        for i in upc.forall(range(200_000), affinity=A):
            A[i] = i
        if me == 0: A[199_999]
    """
    assert "A[199999]" in only(labs(2).run(code, check=True)).message


def test_a_failed_run_keeps_its_findings_and_is_not_complete(labs):
    with pytest.raises(pgaslab.DeadlockError) as failure:
        labs(2).run(NO_QUIET + "if me == 0: shmem.barrier_all()", check=True)
    run = failure.value.run
    assert [each.lines for each in run.findings] == [[3, 5]]
    assert run.unseen == ["PEs 0, 1 did not reach the end of the run."]
    assert only(labs(2).run(NO_QUIET, check=True))


def test_a_second_thread_makes_the_check_incomplete(labs):
    code = """
        import threading
        x = shmem.zeros(2)
        helper = threading.Thread(target=lambda: shmem.put(x[me : me + 1], [1.0], 0))
        helper.start(); helper.join()
    """
    run = labs(2).run(code, check=True)
    assert not run.complete
    assert "a second thread" in run.unseen[0]


@pytest.mark.parametrize(("gate", "kinds"), [("pass", ["lock-order"]), ("{}_lock(gate)", [])])
def test_a_common_outer_lock_excuses_two_orders(labs, gate, kinds):
    code = f"""
        gate, locks = shmem.new_lock(), [shmem.Lock(), shmem.Lock()]
        for turn in range(2):
            if me == turn:
                {gate.format("shmem.set")}
                with locks[me], locks[1 - me]: pass
                {gate.format("shmem.clear")}
            shmem.barrier_all()
    """
    assert [each.kind for each in labs(2).run(code, check=True).findings] == kinds


def test_memory_that_one_thread_frees_and_another_gets_is_new(labs):
    code = """
        for turn in range(20):
            p = upc.global_alloc(npes, 8).cast("i8", 1)
            p[0] = p[1] = me
            upc.free(p)
        p = upc.all_alloc(npes, 8).cast("i8", 1)
        p[me]
    """
    finding = only(labs(2).run(code, check=True))
    assert (finding.kind, finding.pes) == ("uninitialised", [0, 1])


def test_findings_are_saved_and_reported(labs, tmp_path):
    run = labs(2).run(NO_QUIET, check=True)
    run.save(tmp_path / "run.pgas")
    again = pgaslab.load(tmp_path / "run.pgas")
    assert (again.findings, again.complete) == (run.findings, True)
    assert again.findings[0]._stretches == run.findings[0]._stretches != []
    again.report(tmp_path / "run.html")
    assert "not complete when PE 1 reads x[0]" in (tmp_path / "run.html").read_text()


def test_findings_are_marked_in_the_phases_and_on_the_elements(labs, tmp_path):
    run = labs(2).run("y = shmem.zeros(99); shmem.put(y, y + 1, me)\n" + NO_QUIET, check=True)
    tables = run._source().tables()
    frame = phases.draw(tables, None)
    rows = run.phases.set_index(["pe", "phase"]).loc[[(0, 0), (1, 1)]]
    middles = (rows["start"] + rows["arrive"]) / 2 * frame.x.scale
    np.testing.assert_allclose(frame.layers["flags"]["x"], middles)
    assert frame.layers["flags"]["y"].astype(int).tolist() == [0, 1]

    frame = affinity.draw(tables, None)
    cells = frame.layers["values"]
    (cell,) = np.flatnonzero((np.array(cells["element"]) == "x[0]") & (np.arange(8) >= 4))
    assert frame.layers["findings"]["xs"][0][:2] == [cells["left"][cell], cells["right"][cell]]
    assert frame.layers["flags"]["y"].tolist() == [cells["top"][cell]]
    assert run.findings[0].message in frame.notes[0]
    assert "findings" not in affinity.draw(tables, "y").layers
    views.dashboard(run).save(tmp_path / "marked.png")


def test_a_shared_arrays_elements_are_marked_where_they_lie_in_the_whole(labs):
    run = labs(2).run("A = upc.shared((4, 6), block=2)\nA[1:3, 4] = me", check=True)
    outline = affinity.draw(run._source().tables(), None).layers["findings"]
    np.testing.assert_allclose(outline["xs"], [[3.5, 4.5, 4.5, 3.5, 3.5]], atol=0.02)
    np.testing.assert_allclose(outline["ys"], [[0.5, 0.5, 2.5, 2.5, 0.5]], atol=0.02)


@pytest.mark.parametrize(("second", "reused"), [("rows", ["rows"]), ("columns", [])])
def test_barriers_of_different_active_sets_cannot_share_a_psync(labs, second, reused):
    code = f"""from pgaslab.shmem import legacy
rows, columns = shmem.zeros(1, "i8"), shmem.zeros(1, "i8")
for _ in range(2):
    legacy.barrier(me // 2 * 2, 0, 2, rows)
    legacy.barrier(me % 2, 1, 2, {second})
"""
    run = labs(4).run(code, check=True)
    assert run.complete and [each.variable for each in run.findings] == reused
    assert all("as its pSync too early" in each.message for each in run.findings)


@pytest.mark.parametrize(
    "code",
    [
        "x = shmem.empty(3, R); x['a'] = 1\nif B: x['b'] = 2\nx.copy()",
        "x = shmem.empty(3, R); x['a'] = 1\nif B: x['b'] = 2\n"
        "shmem.barrier_all(); shmem.get(np.empty(3, R), x, 1 - me)",
        "p = upc.alloc(48).cast(R) + 1; p['a'] = 1\nif B: p.field('b')[0] = 2\np[0]",
        "p = upc.alloc(48).cast(R); x = upc.cast(p); x['a'] = 1\nif B: x['b'] = 2\np[:3]",
    ],
)
def test_a_records_padding_need_not_be_written_but_its_fields_must(labs, code):
    head = "R = np.dtype([('a', 'u1'), ('b', 'f8')], align=True)\nB = "
    run = labs(2).run(f"{head}True\n{code}", check=True)
    assert run.complete and run.findings == []
    assert only(labs(2).run(f"{head}False\n{code}", check=True)).kind == "uninitialised"
