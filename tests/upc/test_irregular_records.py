"""What the views, the checker and the messages say of irregular operations."""

import re

import numpy as np
import pytest

import pgaslab
from pgaslab import DeadlockError, MismatchError, PEError, core, layouts, views
from pgaslab.telemetry.tables import Mark
from pgaslab.upc import _descriptor

pytestmark = pytest.mark.slow


@pytest.fixture
def lab(labs):
    return labs(3, clean=True)


def marked(run, name, column):
    data = views.affinity(run, name).data
    return {int(k): pes for k, pes in zip(data["index"], data[column], strict=True) if len(pes)}


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    ("call", "column", "other"),
    [
        ("np.add.at(A, index, 0)", "written_by", "read_by"),
        ("np.put(A, index, 5)", "written_by", "read_by"),
        ("np.take(A, index)", "read_by", "written_by"),
        ("A[index]", "read_by", "written_by"),
    ],
)
def test_an_element_is_marked_for_the_thread_that_named_it(lab, call, column, other, check):
    # The list is long enough for a look at whether all is marked, and its last index is new.
    lab.run("A = upc.shared(200, 'i4', block=7)\nindex = np.r_[np.arange(70_000) % 190, 191 + me]")
    lab.run("index = index[-9:] if me == 1 else index")
    run = lab.run(f"{call}\nindex", check=check)
    named = [set(index.tolist()) for index in run.values]
    expected = {k: [pe for pe in range(3) if k in named[pe]] for k in set.union(*named)}
    found = marked(run, "A", column)
    assert {
        k: [int(pe) for pe in re.findall(r"\d+", str(pes))] for k, pes in found.items()
    } == expected
    assert marked(run, "A", other) == {}


@pytest.mark.parametrize(
    ("array", "crowded"),
    [
        ("upc.shared(150_000, 'f8', block='*')", False),
        ("upc.shared(1_000_003, 'S3', block=5)", False),
        ("upc.shared((700, 900), 'i2', block=(7, 11))", False),
        ("upc.shared(150_000, 'f8', block='*')", True),
    ],
)
def test_a_long_list_marks_just_the_bins_of_its_elements(lab, array, crowded):
    lab.run(f"A = {array}\nindex = np.random.default_rng(me).integers(A.size, size=40_000)")
    # Other arrays use up most of the room for marks, so that this one's bins are larger.
    crowd = "for _ in range(175):\n    x = shmem.empty(1 << 16, 'u1')\n"
    crowd += "    for pe in range(3): shmem.g(x[:1], pe)\n"
    run = lab.run(crowd * crowded + "np.put(A, index, np.take(A, index))\nindex, A.layout")
    marks, layout = run._trace.marks, run.values[0][1]
    (allocation,) = [k for k, each in run._trace.allocations.items() if each.array.name == "A"]
    bitmaps = marks.bitmaps[marks.bitmaps["allocation"] == allocation]
    bitmaps = bitmaps[bitmaps["kind"] != Mark.CHANGED]
    assert len(bitmaps) == 3 * 3 * 2 and (len(set(bitmaps["grain"])) > 1) == crowded
    width = lab.run("A.itemsize").values[0]
    for bitmap in bitmaps:
        threads, _, places = layouts.locate(layout, run.values[bitmap["pe"]][0])
        bins = places[threads == bitmap["peer"]] * width // bitmap["grain"]
        assert np.array_equal(np.flatnonzero(marks.bits(bitmap)), np.unique(bins))


def test_traffic_is_the_payload_that_each_owner_got(lab):
    lab.run("A = upc.shared(9, 'f4')\nindex = np.arange(9)[: 3 * me + 1]")
    counts = np.array([np.bincount(np.arange(3 * pe + 1) % 3, minlength=3) for pe in range(3)])
    expected = {
        "np.add.at(A, index, 1)": 8 * counts,
        "np.put(A, index, index)": 12 * counts,
        "np.take(A, index)": 4 * counts.T,
        "upc.all_send(index.astype('i2'), index % 3)": 2 * counts,
    }
    for call, traffic in expected.items():
        run = lab.run(f"pass\n{call}")
        assert run.collective_traffic.tolist() == traffic.tolist()
        assert not run.traffic.any()
        profile = run.profile()
        assert profile[profile["op"].str.startswith("upc_")]["line"].tolist() == [2] * 3
        steps = profile.query("op == 'array_step' and line == 2").sort_values("pe")
        assert steps["bytes"].tolist() == traffic.sum(axis=0).tolist()


def test_a_frequent_key_is_summed_before_it_travels(lab):
    run = lab.run("table = upc.HashMap()\ntable.add(np.full(100_000, 7))\ntable.get(7)")
    assert run.values == [300_000] * 3
    assert run.collective_traffic.sum() == 3 * 16 + 3 * (8 + 1 + 8)


@pytest.mark.parametrize(
    "call",
    [
        "np.add.at(A, [0, 1, 2], 1)",
        "np.put(A, [0, 1, 2], me)",
        "np.take(A, [0, 1, 2])",
        "upc.all_send([], [])",
        "table.add([1])",
        "np.add.at(B, A.local, 0)",
        "np.put(B, [0], A.local)",
        "np.take(A, A.local, out=A.local)",
        "upc.all_send(A.local, 0)",
        "table.add(A.local)",
    ],
)
def test_the_checker_knows_that_a_call_orders_the_accesses_around_it(lab, call):
    lab.run("A, B, table = upc.shared(3, 'i8'), upc.shared(3, 'i8'), upc.HashMap()")
    for after in ("A.local[0] = 2", "A[(me + 2) % 3] = 2"):
        run = lab.run(f"A[(me + 1) % 3] = 1\n{call}\n{after}", check=True)
        assert (run.findings, run.unseen) == ([], [])
    assert lab.run("A[(me + 1) % 3] = 1\nA.local[0] = 2", check=True).findings


def test_the_checker_sees_the_listed_elements(lab):
    lab.run("A, x = upc.shared(9, 'i8'), np.ones(1, 'i8')")
    for call in ("np.add.at(A, [1, 4], 1)", "np.take(A, [1, 4])", "A[[1, 4]]"):
        for element, lines in [(4, [[1, 2]]), (7, [])]:
            pending = (
                f"h = upc.memput_nb(A.ptr({element}), x, 8) if me == 0 else upc.COMPLETE_HANDLE"
            )
            run = lab.run(f"{pending}\n{call}\nupc.sync(h)", check=True)
            assert [sorted(finding.lines) for finding in run.findings][:1] == lines


@pytest.mark.parametrize(
    "call",
    [
        "np.add.at(A, index, 1)",
        "np.put(A, [0], index)",
        "np.take(A, index)",
        "np.take(A, [0], out=index)",
        "upc.all_send(index, 0)",
        "table.add(index)",
    ],
)
def test_the_checker_sees_an_argument_that_a_transfer_is_still_filling(lab, call):
    lab.run("A, B, table = upc.shared(3, 'i8'), upc.shared(3, 'i8'), upc.HashMap()")
    lab.run("index, x = B.local, np.ones(1, 'i8')")
    pending = "h = upc.memput_nb(B.ptr(1), x, 8) if me == 0 else upc.COMPLETE_HANDLE"
    run = lab.run(f"{pending}\n{call}\nupc.sync(h)", check=True)
    assert [sorted(finding.lines) for finding in run.findings] == [[1, 2]]


def test_only_the_thread_with_the_bad_index_is_blamed(lab):
    with pytest.raises(PEError) as caught:
        lab.run("A = upc.shared(9)\nnp.add.at(A, [8 + me % 2], 1)")
    assert caught.value.pes == [1]
    assert "A has shape (9,): index 9 is out of bounds" in str(caught.value)
    assert lab.run("A[:].sum()").values == [0] * 3


def test_a_lone_caller_is_told_what_to_write(lab):
    lab.run("A, B = upc.shared(9), upc.shared(9)")
    with pytest.raises(DeadlockError, match=r"(?s)np\.take.*A\[index\]"):
        lab.run("if me == 0:\n    np.take(A, [1])")
    with pytest.raises(MismatchError, match="same array"):
        lab.run("np.add.at(A if me else B, [1], 1)")
    assert lab.run("upc.all_send([me], 0).tolist()").values == [[0, 1, 2], [], []]


def test_an_emulated_network_charges_for_latency_and_for_bytes():
    code = "began = time.perf_counter()\n{}\ntime.perf_counter() - began"
    with pgaslab.Lab(2, emulate="latency=20ms,bandwidth=4MB/s") as lab:
        lab.run("import time\nA = upc.shared(1 << 20)\nindex = np.arange(50_000) * 2 + 1 - me")
        for call, nbytes in [("A[index]", 16), ("A[index] = 1", 16), ("np.add.at(A, index, 1)", 8)]:
            # With a latency for each element, it would take a quarter of an hour.
            seconds = lab.run(code.format(call), timeout=60).values
            assert min(seconds) >= 0.02 + 50_000 * nbytes / 4e6


@pytest.mark.parametrize("size", [2**31 - 1, 2**31 + 1, 2**61 + 12345])
def test_owners_are_found_exactly_in_the_largest_arrays(lab, size):
    def locate(layout, index):
        words = _descriptor.descriptor(layout, 1, 0, 0, 0, False)
        found = np.empty(len(index), "i4"), np.empty(len(index), "i8")
        core.address_updates(core.Shared(words, np.dtype("u1")), index, *found)
        return found

    index = np.r_[np.random.default_rng(0).integers(size, size=999), size - 1 - np.arange(99), 0]
    for block in (1, 3, 7, 1000, 2**30 + 1, -(-size // 3), size):
        layout = layouts.Layout((size,), 3, block)
        threads, places = lab.run(locate, layout, index).values[0]
        expected = [layouts.locate(layout, k) for k in index.tolist()]
        assert (threads.tolist(), places.tolist()) == (
            [e[0] for e in expected],
            [e[2] for e in expected],
        )


def test_the_maps_count_of_accesses_says_that_it_leaves_collectives_out(lab):
    lab.run("A = upc.shared(9)")
    in_bulk, one_sided = (
        views.affinity(lab.run(code), "A")._panels()[0][1].summary
        for code in ("np.add.at(A, [0], 1)", "A[0]")
    )
    assert "0 local and 0 remote accesses to it, besides those of collectives" in in_bulk
    assert "1 local and 2 remote accesses to it, besides NumPy's" in one_sided
