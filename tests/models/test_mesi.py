"""The MESI model, on accesses written by hand and on real runs."""

import random

import pytest

import pgaslab
from pgaslab.models import mesi
from pgaslab.models.coherence import accesses

COUNTERS = """
c = shmem.zeros(32, "i8")
for k in range(50):
    shmem.atomic_add(c[me * {apart} :][:1], 1, 0)
"""


def test_each_transition_is_the_textbooks():
    replay = mesi("""
        0 reads x; 0 writes x; 1 reads x; 2 reads x; 2 reads x
        1 writes x; 1 writes x; 0 writes x; 2 reads y; 1 writes y
    """)
    steps = replay.steps
    states = (steps["PE 0"] + steps["PE 1"] + steps["PE 2"]).tolist()
    assert states == ["EII", "MII", "SSI", "SSS", "SSS", "IMI", "IMI", "MII", "IIE", "IMI"]
    buses = ["BusRd", "", "BusRd", "BusRd", "", "BusUpgr", "", "BusRdX", "BusRd", "BusRdX"]
    assert steps["bus"].tolist() == buses
    assert steps.index[steps["flush"]].tolist() == [2, 7]
    assert (replay.invalidations, replay.transactions, replay.counts["hits"]) == (4, 7, 3)
    assert replay.by("variable").set_index("variable")["invalidations"].to_dict() == {
        "x": 3,
        "y": 1,
    }
    assert "BusRdX + flush" in repr(replay) and "BusUpgr" in replay._repr_html_()


def test_a_write_invalidates_whoever_touched_the_line_since_the_last_write():
    rng = random.Random(3)
    steps = [(rng.randrange(4), rng.choice("rrw"), rng.randrange(24)) for _ in range(2000)]
    holders, expected = {line: set() for line in range(3)}, 0
    for pe, op, index in steps:
        if op == "w":
            expected += len(holders[index // 8] - {pe})
            holders[index // 8].clear()
        holders[index // 8].add(pe)
    replay = mesi([(pe, op, f"a[{index}]") for pe, op, index in steps])
    assert replay.invalidations == expected == replay.by("cache_line")["invalidations"].sum()
    assert replay.counts["hits"] + replay.transactions == 2000


@pytest.mark.parametrize(
    ("other", "line_bytes", "lost", "needlessly"),
    [(0, 64, 19, 0), (7, 64, 19, 19), (8, 64, 0, 0), (8, 128, 19, 19)],
)
def test_false_sharing_is_told_from_true(other, line_bytes, lost, needlessly):
    replay = mesi(["0 writes c[0]", f"PE 1 writes c[{other}]"] * 10, line_bytes=line_bytes)
    assert (replay.invalidations, replay.counts["false_invalidations"]) == (lost, needlessly)


@pytest.mark.parametrize(
    "before",
    ["1 r x[0]; 1 r x[1]; 2 r x[0]; 2 r x[1]", "2 r x[0]; 1 r x[0]", "1 r x[1]; 2 r x[0]"],
)
def test_the_textbooks_five_misses_on_two_words_of_a_shared_line(before):
    replay = mesi([before, "1 w x[0]; 2 r x[1]; 1 w x[0]; 2 w x[1]; 1 r x[1]"])
    kinds = [kind.split()[0] for kind in replay.steps["miss"][-5:]]
    assert kinds == ["true", "false", "false", "false", "true"]
    assert [replay.counts[f"{kind}_sharing_misses"] for kind in ("true", "false")] == [2, 3]
    assert (replay.invalidations, replay.counts["false_invalidations"]) == (3, 2)
    assert "true sharing: 2, false sharing: 3" in repr(replay)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        # The miss is on another word, but brings the new value that the next access uses.
        ("0 r x[0]; 1 w x[1]; 0 r x[0]; 0 r x[1]", "cct-"),
        # The new value is first used after a later miss, so the earlier one was for nothing.
        ("0 r x[0]; 1 w x[1]; 0 r x[0]; 1 w x[2]; 0 r x[1]", "ccfft"),
        # One miss brings two new values, so the second is no news after the next.
        ("0 r x[0]; 1 w x[1]; 1 w x[2]; 0 r x[1]; 1 w x[3]; 0 r x[2]", "cc-tff"),
        # The upgrade is for a private word, but serves a write to the shared one too.
        ("0 r x[0]; 1 r x[1]; 0 w x[0]; 0 w x[1]", "cct-"),
        # Reading all the counters at the end does not make the counting true sharing.
        ("0 w x[0]; 1 w x[1]; 0 w x[0]; 1 w x[1]; 0 w x[0]; 1 w x[1]; 0 r x[1]", "ccfffft"),
    ],
)
def test_a_miss_is_judged_by_what_its_copy_is_used_for(text, kinds):
    assert "".join(kind[:1] or "-" for kind in mesi(text).steps["miss"]) == kinds


def test_a_line_of_one_word_has_no_false_sharing_and_private_words_no_true():
    rng = random.Random(5)
    steps = [(rng.randrange(4), rng.choice("rrw"), rng.randrange(8)) for _ in range(500)]
    narrow = mesi([(pe, op, f"a[{k}]") for pe, op, k in steps], line_bytes=8)
    assert narrow.counts["cold_misses"] == len({(pe, k) for pe, _, k in steps})
    assert narrow.counts["true_sharing_misses"] == narrow.transactions - 32 > 0
    private = mesi([(pe, op, f"a[{2 * pe + k % 2}]") for pe, op, k in steps])
    assert private.counts["false_sharing_misses"] == private.transactions - 4 > 0
    assert private.counts["false_invalidations"] == private.invalidations


def test_a_run_is_replayed_by_variable_and_line(labs, tmp_path):
    lab = labs(2)
    run = lab.run(COUNTERS.format(apart=1))
    run.save(tmp_path / "run.pgas")
    replay = mesi(pgaslab.load(tmp_path / "run.pgas"), order="turns")
    assert replay.invalidations == replay.counts["false_invalidations"] == 99
    assert replay.by("line")[["line", "writes"]].to_numpy().tolist() == [[4, 100]]
    assert replay.by("cache_line").iloc[0, :3].tolist() == ["c", 0, 0]
    pes = run.events[run.events["op"] == "atomic_add"]["pe"]
    assert mesi(run).invalidations == (pes != pes.shift()).sum() - 1
    assert mesi(lab.run(COUNTERS.format(apart=8)), order="turns").invalidations == 0


def test_a_transfer_touches_each_of_its_lines_and_turns_keep_to_barriers(labs, monkeypatch):
    run = labs(2).run("""
        x = shmem.zeros(64)
        if me == 1:
            shmem.get(np.empty(30), x[4:34], 0)
        shmem.barrier_all()
        if me == 0:
            shmem.put(x[::16], np.ones(4), 0)
        x[:] += 0
    """)
    replay = mesi(run, order="turns")
    lines = replay.by("cache_line")
    assert lines[lines["reads"] > 0]["cache_line"].sort_values().tolist() == [0, 1, 2, 3, 4]
    assert lines[lines["writes"] > 0]["cache_line"].sort_values().tolist() == [0, 2, 4, 6]
    assert (replay.invalidations, replay.counts["false_invalidations"]) == (3, 1)
    assert "NumPy's own loads and stores" in repr(replay)
    monkeypatch.setattr(accesses, "MOST_ACCESSES", 4)
    assert "Only the first 4" in repr(mesi(run))


def test_compiled_accesses_are_left_out_and_said_to_be(labs):
    run = labs(2).run("""
        A = upc.shared(16, block=0)

        @jit
        def fill(A):
            for i in range(5):
                A[i] = i

        for i in range(8):
            A[8 * me + i] = i
        upc.barrier()
        if me == 0:
            fill(A)
    """)
    replay = mesi(run)
    assert replay.counts["writes"] == 16
    assert "Left out: 5 accesses of compiled code" in replay.notes[1]


def test_bad_input_is_named(labs):
    with pytest.raises(ValueError, match="access 2, '1 eats x'"):
        mesi("0 reads x; 1 eats x")
    with pytest.raises(ValueError, match="no accesses"):
        mesi([])
    with pytest.raises(ValueError, match="power of two"):
        mesi("0 r x", line_bytes=48)
    with pytest.raises(ValueError, match="'recorded' or 'turns'"):
        mesi("0 r x", order="random")
    with pytest.raises(ValueError, match="'cache_line'"):
        mesi("0 r x").by("core")
    with pytest.raises(TypeError, match="--out run"):
        mesi(labs(2))
    with pytest.raises(ValueError, match="tracing on"):
        mesi(labs(2).run("1", trace=False))
    assert mesi(labs(2).run("1")).by("pe").empty
