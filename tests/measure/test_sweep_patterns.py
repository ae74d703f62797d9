"""Sweeps with strides, windows and several pairs at once. Each checks the data that it moves."""

import pytest

import pgaslab
from pgaslab import views


def curves(sweep):
    columns = ["op", "origin", "target", "stride", "pairs"]
    return set(sweep.data[columns].itertuples(index=False, name=None))


def names(sweep):
    return set(views.bandwidth(sweep).data["curve"].str.replace(", shared core", ""))


def test_each_stride_is_a_curve_beside_one_local_copy(labs, tmp_path):
    sweep = labs(2).bandwidth(sizes="8,4K", strides="1,3", repeats=1, progress=False)
    transfers = {(op, 0, 1, stride, 1) for op in ("put", "get") for stride in (1, 3)}
    assert curves(sweep) == {*transfers, ("copy", 0, 0, 1, 1)}
    assert "get, PE 0 ← 1, delivered, stride 3" in names(sweep)
    sweep.save(tmp_path / "sweep")
    assert pgaslab.load(tmp_path / "sweep").data.equals(sweep.data)


@pytest.mark.parametrize(("pairs", "count", "buffers"), [(None, 3, "hot"), ("all", 6, "delivered")])
def test_pairs_at_once_are_one_curve_under_the_copies_of_all_origins(labs, pairs, count, buffers):
    options = {"sizes": 8192, "strides": [1, 2], "repeats": 1, "progress": False}
    sweep = labs(3).bandwidth(pairs=pairs, together=True, buffers=buffers, **options)
    transfers = {(op, -1, -1, stride, count) for op in ("put", "get") for stride in (1, 2)}
    assert curves(sweep) == {*transfers, ("copy", -1, -1, 1, 3)}
    assert (sweep.data["rate"] > 0).all()
    assert f"put, {count} pairs at once, {buffers}, stride 1" in names(sweep)


def test_both_ways_is_one_curve_for_each_two_pes_and_keeps_its_label(labs, tmp_path):
    options = {"sizes": 4096, "buffers": "delivered,hot", "repeats": 1, "progress": False}
    sweep = labs(2).bandwidth(both_ways=True, pairs="all", label="pinned", loop="both", **options)
    assert curves(sweep) == {("put", 0, 1, 1, 2), ("get", 0, 1, 1, 2), ("copy", -1, -1, 1, 2)}
    assert len(sweep.data) == 10
    assert "pinned: put, PE 0 ↔ 1, both ways, delivered, python" in names(sweep)
    sweep.save(tmp_path / "sweep")
    again = pgaslab.load(tmp_path / "sweep")
    assert (again.label, again.machine) == ("pinned", sweep.machine)
    assert again.data.equals(sweep.data)


@pytest.mark.parametrize("buffers", ["delivered,hot", pytest.param("cold", marks=pytest.mark.slow)])
def test_windows_are_of_small_puts_and_a_sample_is_whole_windows(labs, buffers):
    options = {"buffers": buffers, "loop": "both", "repeats": 1, "progress": False}
    data = labs(2).bandwidth(windows="3..7", **options).data.query("op != 'copy'")
    assert set(zip(data.op, data.bytes, data.window, strict=True)) == {
        ("put_nbi", 8, window) for window in (3, 6, 7)
    }
    assert not (data.operations % data.window).any()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"strides": 0}, ValueError, "from 1 to"),
        ({"strides": "wide"}, TypeError, "whole number"),
        ({"strides": 2, "sizes": 12}, ValueError, "multiple of 8"),
        ({"strides": 2, "loop": "compiled"}, ValueError, "from Python"),
        ({"together": "yes"}, TypeError, "True or False"),
        ({"strides": 2, "ops": "put,put_nbi"}, ValueError, "put_nbi has no strides"),
        ({"strides": 2, "routines": "memcpy"}, ValueError, "with no stride"),
        ({"pairs": "0:0", "buffers": "delivered"}, ValueError, "two different PEs"),
        ({"pairs": "0:0", "both_ways": True}, ValueError, "two different PEs"),
        ({"ops": "copy", "both_ways": True}, ValueError, "both_ways is for"),
        ({"ops": "put", "windows": 4}, ValueError, "Add put_nbi"),
        ({"windows": 0}, ValueError, "counts from 1"),
        ({"windows": "1M"}, ValueError, "from 1 to 16384"),
        ({"label": 3}, TypeError, "must be text"),
        ({"label": "two\nlines"}, ValueError, "one line"),
    ],
)
def test_what_cannot_be_measured_is_refused(labs, options, error, words):
    with pytest.raises(error, match=words):
        labs(2).bandwidth(**options)
