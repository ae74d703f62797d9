"""Experiments in files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import pgaslab
from pgaslab.results.experiment import EXPERIMENT
from pgaslab.storage import archive
from tests.experiments import made_up, pairs, roofline

SAVED = Path(__file__).with_name("saved")


def placed():
    return roofline().place("dot", 2.0, flops=2e9, bytes=16e9)


def mixed():
    return made_up({"v": [1, 2.5, "text"], "on": [True, False]}, lambda **_: 1, 8, "<b>")


@pytest.mark.parametrize("make", [mixed, pairs, placed])
def test_a_saved_experiment_comes_back_whole(make, tmp_path):
    result = make()
    result.notes, result.errors, result.machine["cpu"] = ["A note."], {"n=1": "Why."}, "Z80"
    result.save(tmp_path / "a.pgas")
    for back in (pgaslab.load(tmp_path / "a.pgas"), pickle.loads(pickle.dumps(result))):
        assert_frame_equal(back.data, result.data)
        assert (repr(back), back.errors, back.machine) == (
            repr(result),
            result.errors,
            result.machine,
        )
        assert getattr(back, "kernels", back.summary()).equals(
            getattr(result, "kernels", result.summary())
        )


def test_version_1_opens():
    result = pgaslab.load(SAVED / "experiment-1.pgas")
    assert (result.label, result.names, result.machine["pes"]) == ("first", ["n", "how"], 2)
    table = result.summary()
    assert table[["n", "how", "seconds", "repeats"]].to_numpy().tolist() == [
        [1, "a", 0.5, 2],
        [1, "b", 0.5, 2],
        [2, "a", 1.0, 2],
    ]
    assert (
        table["rate"].tolist() == approx([2, 2, 2])
        and "AssertionError" in result.errors["n=2, how=b"]
    )
    assert pgaslab.load(SAVED / "pairs-1.pgas").summary()["share"].tolist() == ["L3 cache"]
    assert pgaslab.load(SAVED / "roofline-1.pgas").kernels["intensity"].tolist() == [1 / 8]


@pytest.mark.parametrize(
    ("details", "arrays"),
    [
        ({"points": []}, {}),
        ({"points": [{"pes": [1], "loop": "copy"}] * 6}, {}),
        ({"study": "other"}, {}),
        ({"label": 3}, {}),
        ({"notes": "text"}, {}),
        ({"details": {}}, {}),
        ({"details": {"kernels": [["dot", "", 9, 1, 1, 1]], "instructions": ""}}, {}),
        ({}, {"point": np.full(18, 6)}),
        ({}, {"seconds": np.full(18, np.nan)}),
        ({}, {"work": np.ones(2)}),
    ],
)
def test_a_damaged_experiment_is_refused(details, arrays, tmp_path):
    placed().save(path := tmp_path / "a.pgas")
    saved = archive.read(path, [EXPERIMENT])
    archive.write(path, EXPERIMENT, saved.details | details, saved.arrays | arrays)
    with pytest.raises(ValueError, match="not laid out as an experiment is"):
        pgaslab.load(path)
