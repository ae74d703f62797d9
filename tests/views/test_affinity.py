import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgaslab import views
from pgaslab.colours import pe_colour
from pgaslab.records import Op
from pgaslab.views.charts.affinity import MAX_CELLS, draw

from .made_up import tables, transfer

RING = """
x = shmem.zeros(6, "i8")
shmem.put(x[1:3], np.full(2, 10 + me), (me + 1) % npes)
shmem.atomic_add(x[5:], 1, 0)
shmem.barrier_all()
shmem.get(np.empty(1, "i8"), x[2:3], (me + 2) % npes)
"""


@pytest.mark.sampled
@pytest.mark.parametrize("n", [1, 2, 3, 8])
def test_a_lab_and_its_run_show_the_values_writers_and_readers(labs, n):
    lab = labs(n, clean=True)
    run = lab.run(RING)
    expected = []
    for pe in range(n):
        left, reader = (pe - 1) % n, (pe - 2) % n
        counter = (n, tuple(range(n)), ()) if pe == 0 else (0, (), ())
        cells = [(0, (), ()), (10 + left, (left,), ()), (10 + left, (left,), (reader,))]
        cells += [(0, (), ()), (0, (), ()), counter]
        expected += [(pe, index, 1, *cell) for index, cell in enumerate(cells)]
    for view in (views.affinity(lab), views.affinity(lab, "x"), views.affinity(run)):
        assert list(view.data.itertuples(index=False, name=None)) == expected


def test_a_view_of_a_lab_follows_it_and_a_view_of_a_run_does_not(labs):
    lab = labs(2, clean=True)
    run = lab.run("x = shmem.full(2, me)")
    live, fixed = views.affinity(lab, "x"), views.affinity(run, "x")
    lab.put("x", [7, 8], 1)
    assert live.data["value"].tolist() == [0, 0, 7, 8]
    assert live.data["written_by"].tolist() == [(), (), (0,), (0,)]
    assert fixed.data["value"].tolist() == [0, 0, 1, 1]


def test_a_run_keeps_the_values_of_an_array_that_it_changed_with_numpy_alone(labs):
    lab = labs(2, clean=True)
    lab.run("x = shmem.zeros(2)")
    assert views.affinity(lab.run("x[1] = me + 1"), "x").data["value"].tolist() == [0, 1, 0, 2]


def test_with_no_name_it_follows_the_array_of_the_most_traffic(labs):
    lab = labs(2, clean=True)
    lab.run("a, b = shmem.zeros(3), shmem.zeros(5)")
    view = views.affinity(lab)
    assert view.figure.title.text == "Affinity of b"
    lab.run("shmem.put(a, np.ones(3), 0); shmem.put(b[:1], np.ones(1), 0)")
    assert view.figure.title.text == "Affinity of a"


def test_a_named_slice_shows_its_own_elements_and_a_strided_one_its_whole_array(labs):
    lab = labs(2, clean=True)
    lab.run("x = shmem.array(np.arange(8)); tail = x[5:]; odd = x[1::2]")
    lab.put("x", 60, 1, index=6)
    tail = views.affinity(lab, "tail").data.query("pe == 1")
    assert tail["value"].tolist() == [5, 60, 7]
    assert tail["written_by"].tolist() == [(), (0,), ()]
    assert len(views.affinity(lab, "odd").data) == 16


def test_a_put_into_a_column_marks_that_column(labs):
    run = labs(2, clean=True).run("m = shmem.zeros((4, 5)); shmem.put(m[:, 3], np.ones(4), 1 - me)")
    data = views.affinity(run).data.query("pe == 1")
    marked = data[data["written_by"] == (0,)]
    assert marked["index"].tolist() == [(row, 3) for row in range(4)]
    assert data["value"].sum() == marked["value"].sum() == 4


def test_a_huge_matrix_is_sampled_over_all_its_rows_and_columns(labs):
    lab = labs(2, clean=True)
    run = lab.run("m = shmem.array(np.arange(1024.0 * 1024).reshape(1024, 1024))")
    for source in (lab, run):
        data = views.affinity(source, "m").data
        rows, columns = np.array(data["index"].tolist()).T
        assert len(data) <= MAX_CELLS
        assert data["value"].tolist() == (1024 * rows + columns).tolist()
        assert len(set(zip(rows // 128, columns // 128, strict=True))) == 64


def test_an_unknown_name_is_refused_with_the_nearest(labs):
    lab = labs(2, clean=True)
    run = lab.run("counter = shmem.zeros(1)")
    for source in (lab, run):
        with pytest.raises(NameError, match=r"countr.*counter"):
            views.affinity(source, "countr")


def test_an_untraced_run_says_why_nothing_is_marked():
    assert "not traced" in draw(tables(1, [np.zeros(3)], traced=False), None).notes[0]


def test_dropped_events_cost_no_marks_and_make_only_a_phase_a_sample(labs):
    code = "x = shmem.zeros(40)\nfor k in range(40): shmem.p(x[k : k + 1], 1, 1 - me)"
    run = labs(2, clean=True).run(code, events=10)
    assert run.dropped
    whole, phase = views.affinity(run).data, views.dashboard(run, phase=0).data["affinity"]
    assert whole["written_by"].tolist() == [(1,)] * 40 + [(0,)] * 40
    assert ["sample" in " ".join(each.attrs["notes"]) for each in (whole, phase)] == [False, True]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from([(7,), (3000,), (5, 9), (130, 70), (3, 4, 5), (40, 1)]),
    st.sampled_from("CF"),
    st.sampled_from([1, 3]),
    st.randoms(),
)
def test_a_cell_is_marked_exactly_if_a_transfer_touched_one_of_its_elements(
    shape, order, n, random
):
    array = np.arange(np.prod(shape), dtype="i4").reshape(shape, order=order)
    transfers, expected = [], {}
    for _ in range(random.randint(0, 6)):
        pe, peer, first = random.randrange(n), random.randrange(n), random.randrange(array.size)
        op = random.choice([Op.PUT, Op.GET])
        width = random.randint(1, min(array.size - first, random.choice([3, 500])))
        stride = width + random.randint(1, 80)
        runs = random.randint(1, (array.size - first - width) // stride + 1)
        gaps = (4 * stride, 4 * width) if runs > 1 else (0, 0)
        transfers.append(transfer(pe, peer, 4 * first, 4 * width * runs, op, *gaps))
        for position in (first + stride * np.arange(runs)[:, None] + np.arange(width)).flat:
            expected.setdefault((op, peer, position), set()).add(pe)

    data = draw(tables(n, [array] * n, transfers), None).table()
    assert data["elements"].sum() == n * array.size
    assert [array[index] for index in data["index"]] == data["value"].tolist()
    # Each value is its own position, so the cells' first values give their edges.
    length = [extent for extent in (shape if order == "C" else shape[::-1]) if extent > 1][-1]
    tops, lefts = (np.unique(edges) for edges in np.divmod(data["value"].to_numpy(), length))
    found = {}
    for (op, peer, position), pes in expected.items():
        row, column = divmod(position, length)
        corner = tops[tops <= row].max() * length + lefts[lefts <= column].max()
        found.setdefault((op, peer, corner), set()).update(pes)
    for cell in data.itertuples():
        assert set(cell.written_by) == found.get((Op.PUT, cell.pe, cell.value), set())
        assert set(cell.read_by) == found.get((Op.GET, cell.pe, cell.value), set())


def test_a_mark_lies_over_its_elements_in_its_writers_colour():
    frame = draw(tables(3, [np.zeros(8)] * 3, [transfer(2, 1, 16, 24)]), None)
    mark = {name: column[0] for name, column in frame.layers["written"].items()}
    assert (mark["left"], mark["right"]) == pytest.approx((1.5, 4.5), abs=0.02)
    assert 1 < mark["top"] < mark["bottom"] < 1.5
    assert mark["colour"] == pe_colour(2)
    assert (mark["elements"], mark["on"], mark["by"]) == ("x[2] to x[4]", "PE 1", "PE 2")
    assert mark["lines"] == "cell 1, line 2: second_line()"


def test_rows_that_the_same_pes_read_are_one_patch_with_a_stripe_for_each():
    gets = [transfer(pe, 0, 40, 120, Op.GET) for pe in (0, 1)] + [transfer(1, 0, 160, 40, Op.GET)]
    read = draw(tables(2, [np.zeros((6, 5))] * 2, gets), None).layers["read"]
    assert list(zip(read["by"], read["elements"], strict=True)) == [
        ("PE 0", "x[1, 0] to x[3, 4]"),
        ("PE 1", "x[1, 0] to x[3, 4]"),
        ("PE 1", "x[4, 0] to x[4, 4]"),
    ]
    assert read["bottom"][:2] == pytest.approx(read["top"][1:])


def test_a_fortran_matrix_is_drawn_the_same_way_up():
    def corners(order):
        array = np.arange(6).reshape(2, 3).copy(order)
        cells = draw(tables(1, [array]), None).layers["values"]
        return sorted(
            zip(cells["value"], cells["element"], cells["left"], cells["top"], strict=True)
        )

    assert corners("F") == corners("C")


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("array", "keys"),
    [
        (np.array([np.nan, 1, -np.inf, 3]), ["value: 1 to 3", "NaN or infinite"]),
        (np.full(2, np.nan), ["NaN or infinite"]),
        (np.array([-1.7e308, 1.7e308]), ["value: -1.7e+308 to 1.7e+308"]),
        (np.array([3 + 4j, 1]), ["magnitude of value: 1 to 5"]),
        (np.array([(1, 2.0), (4, 0.5)], [("id", "i4"), ("m", "f8")]), ["field 'id': 1 to 4"]),
        (np.array([True, False]), ["value: False to True"]),
        (np.array([0, 2**64 - 1], "u8"), [f"value: 0 to {2**64 - 1}"]),
        (np.array([1, 2], "g"), ["value: 1 to 2"]),
        (np.array(2.5), ["value: 2.5"]),
        (np.array([b"<b>", b"$x^$"]), []),
        (np.zeros(0), []),
    ],
)
def test_any_dtype_is_drawn_with_a_legend_that_explains_it(array, keys, drawn):
    frame = drawn(views.catalogue.AFFINITY, tables(2, [array] * 2))
    assert [key.label for key in frame.legend] == keys


@pytest.mark.sampled
@pytest.mark.parametrize("shape", [(1_000_000,), (300, 3000)])
def test_64_pes_writing_all_over_a_huge_array_make_a_small_frame(shape, drawn):
    array, rng = np.zeros(shape, "i1"), np.random.default_rng(0)
    places = rng.integers([64, 64, array.size], size=(20_000, 3))
    made = tables(64, [array] * 64, [transfer(*place, 1) for place in places], step=997)
    frame = drawn(views.catalogue.AFFINITY, made)
    assert len(frame.layers["values"]["left"]) <= MAX_CELLS
    assert len(frame.layers["written"]["left"]) <= MAX_CELLS
    assert "This is a sample" in frame.notes[0]
