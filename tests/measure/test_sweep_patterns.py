"""Sweeps with strides, and with several pairs at once. Each checks the data that it moves."""

import pytest

import pgaslab
from pgaslab import views


def curves(sweep):
    columns = ["op", "origin", "target", "stride", "pairs"]
    return set(sweep.data[columns].itertuples(index=False, name=None))


def test_each_stride_is_a_curve_beside_one_local_copy(labs, tmp_path):
    sweep = labs(2).bandwidth(sizes="8,4K", strides="1,3", repeats=1, progress=False)
    transfers = {(op, 0, 1, stride, 1) for op in ("put", "get") for stride in (1, 3)}
    assert curves(sweep) == {*transfers, ("copy", 0, 0, 1, 1)}
    assert "get, PE 0 ← 1, stride 3" in set(views.bandwidth(sweep).data["curve"])
    sweep.save(tmp_path / "sweep")
    assert pgaslab.load(tmp_path / "sweep").data.equals(sweep.data)


@pytest.mark.parametrize(("pairs", "count"), [(None, 3), ("all", 6)])
def test_pairs_at_once_are_one_curve_under_the_copies_of_all_origins(labs, pairs, count):
    options = {"sizes": 8192, "strides": [1, 2], "repeats": 1, "progress": False}
    sweep = labs(3).bandwidth(pairs=pairs, together=True, **options)
    transfers = {(op, -1, -1, stride, count) for op in ("put", "get") for stride in (1, 2)}
    assert curves(sweep) == {*transfers, ("copy", -1, -1, 1, 3)}
    assert (sweep.data["rate"] > 0).all()
    assert f"put, {count} pairs at once, stride 1" in set(views.bandwidth(sweep).data["curve"])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"strides": 0}, ValueError, "from 1 to"),
        ({"strides": "wide"}, TypeError, "whole number"),
        ({"strides": 2, "sizes": 12}, ValueError, "multiple of 8"),
        ({"strides": 2, "loop": "compiled"}, ValueError, "from Python"),
        ({"together": "yes"}, TypeError, "True or False"),
    ],
)
def test_what_cannot_be_measured_is_refused(labs, options, error, words):
    with pytest.raises(error, match=words):
        labs(2).bandwidth(**options)
