"""Whatever was dropped, cut or only described says so where it is used."""

import json
import pickle
import warnings
from collections import deque
from dataclasses import replace
from fractions import Fraction

import pandas as pd
import pytest

import pgaslab
from pgaslab.models import mesi
from pgaslab.results import export

PUTS = "x = shmem.zeros(1)\nfor k in range(300): shmem.p(x, k, 1 - me)\nshmem.barrier_all()"


@pytest.fixture(scope="module")
def run(labs):
    return labs(2).run(PUTS, events=100)


def test_a_csv_of_dropped_events_says_so_in_the_file_and_aloud(run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 30)
    words = f"{run.dropped} of {run.dropped + 100} were dropped"
    with pytest.warns(UserWarning, match=words) as caught:
        run.export(tmp_path / "a.csv")
    assert caught[0].filename == __file__
    table = pd.read_csv(tmp_path / "a.csv")
    assert len(table) == 100 and words in table["note"][0] and table["note"].count() == 1


def test_the_other_exports_and_the_repr_say_so_too(run, tmp_path):
    with pytest.warns(UserWarning, match="were dropped"):
        run.export(tmp_path / "a.json")
    records = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert ["were dropped" in each["name"] for each in records if each["ph"] == "i"] == [True]
    run.export(tmp_path / "b.csv", "profile-csv")
    assert "The trace is a sample" in pd.read_csv(tmp_path / "b.csv")["note"][0]
    assert f"{run.dropped} events dropped" in repr(run)


@pytest.mark.parametrize(
    ("code", "trace"), [(PUTS, False), (f"shmem.pcontrol(0)\n{PUTS}\nshmem.pcontrol(1)", True)]
)
def test_a_csv_counts_the_transfers_that_were_not_traced(labs, tmp_path, code, trace):
    labs(2).run(code, trace=trace).export(tmp_path / "a.csv")
    assert "600 transfers were not traced" in pd.read_csv(tmp_path / "a.csv")["note"][0]


@pytest.mark.parametrize(
    "table", [lambda run: run.events, lambda run: run.phases, lambda run: run.critical_path()]
)
def test_a_table_that_lacks_rows_says_so_and_a_whole_one_does_not(labs, run, table):
    with pytest.warns(UserWarning, match="incomplete") as caught:
        rows = table(replace(run, _trace=replace(run._trace, dropped_phases=4)))
    assert caught[0].filename == __file__ and rows.attrs["notes"] == [str(caught[0].message)]
    with warnings.catch_warnings(action="error"):
        assert table(labs(2).run(PUTS)).attrs["notes"] == []


def test_a_views_table_has_its_notes(run):
    assert any("sample" in note for note in pgaslab.views.replay(run).data.attrs["notes"])


def test_the_steps_of_a_long_replay_say_that_they_are_only_the_first():
    with pytest.warns(UserWarning, match="first 1,000 of 1,001"):
        assert len(mesi([(0, "write", "x")] * 1001).steps) == 1000


def test_a_value_that_is_not_saved_says_so_when_saved_shown_and_used(run, tmp_path):
    values = [{"half": Fraction(1, 2), "n": 3}, deque(range(10_000))]
    with pytest.warns(UserWarning, match="values of type Fraction, deque"):
        replace(run, values=values).save(tmp_path / "a.pgas")
    pgaslab.load(tmp_path / "a.pgas").save(tmp_path / "b.pgas")
    first, long = pgaslab.load(tmp_path / "b.pgas").values
    half = first["half"]
    assert first == {"half": "Fraction(1, 2)", "n": 3}
    for shown in (repr(half), str(half), f"{half}", repr(pickle.loads(pickle.dumps(half)))):
        assert shown == "<not saved, only its description: Fraction(1, 2)>"
    assert long.endswith("more characters were cut)")
    for use in (len, list, lambda value: value[0], lambda value: 2 * value):
        with pytest.raises(TypeError, match="It was not saved"):
            use(long)
    with pytest.raises(AttributeError, match="It was not saved"):
        _ = half.numerator


def test_a_value_that_stayed_on_its_pe_has_no_length_of_its_own(labs):
    value = labs(2).run("(k for k in range(3))").values[0]
    assert "generator" in value
    with pytest.raises(TypeError, match=r"lab\.pull"):
        len(value)
