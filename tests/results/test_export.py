"""Exports keep to their formats, and the user's text stays text."""

import csv
import json
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from pgaslab.records import Op

NAME = '=HYPERLINK("x"),;+1\n@größe'
PROGRAM = f"""\
import threading, time
x = shmem.zeros(4, "i8")
with pgaslab.region({NAME!r}):
    -shmem.g(x[:1], 1 - me)
    time.sleep(0.15 * me)
    shmem.barrier_all()
waiter = threading.Timer(0.02, lambda: shmem.wait_until(x[1:2], "==", 1))
waiter.start(), threading.Timer(0.04, lambda: shmem.p(x[2:3], 1, me)).start()
shmem.wait_until(x[2:3], "==", 1)
shmem.p(x[1:2], 1, me), waiter.join()
time.sleep(0.15 * (1 - me))
"""


@pytest.fixture(scope="module")
def run(labs):
    return labs(2).run(PROGRAM)


@pytest.fixture(scope="module")
def records(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "run.json"
    run.export(path, "perfetto")
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)["traceEvents"]


def test_perfetto_gets_every_event_and_phase_in_microseconds(run, records):
    slices = [each for each in records if each["ph"] == "X"]
    assert all({"name", "cat", "pid", "tid", "ts", "dur"} <= each.keys() for each in slices)
    assert len(slices) == len(run.events) + 2 * len(run.phases)
    names = {
        each["pid"]: each["args"]["name"] for each in records if each["name"] == "process_name"
    }
    [get] = [each for each in slices if each["name"] == "get" and names[each["pid"]] == "PE 1"]
    [event] = run.events.query("op == 'get' and pe == 1").itertuples()
    assert get["ts"] == pytest.approx(event.start * 1e6, abs=1e-3)
    assert get["args"].items() >= {"variable": "x", "bytes": 8, "peer": 0}.items()
    assert Counter(each["name"] for each in slices)[NAME] == 2


def test_perfettos_slices_nest_and_its_arrows_end_in_slices(records):
    tracks = defaultdict(list)
    for each in records:
        if each["ph"] == "X":
            start = round(each["ts"] * 1000)
            tracks[each["pid"], each["tid"]].append((start, start + round(each["dur"] * 1000)))
    for spans in tracks.values():
        assert not [(a, b) for a in spans for b in spans if a[0] < b[0] < a[1] < b[1]]
    arrows = [each for each in records if each["ph"] in "sf"]
    assert set(Counter(each["id"] for each in arrows).values()) == {2}
    for arrow in arrows:
        assert any(
            a <= round(arrow["ts"] * 1000) <= b for a, b in tracks[arrow["pid"], arrow["tid"]]
        )


@pytest.mark.parametrize("format", ["csv", "profile-csv"])
def test_a_csv_has_every_row_and_no_formula(run, tmp_path, format):
    run.export(tmp_path / "out", format)
    table = run.events if format == "csv" else run.profile()
    with open(tmp_path / "out", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, strict=True)
    assert header == [*table.columns, "source"]
    assert {len(row) for row in rows} == {len(header)} and len(rows) == len(table)
    assert [int(row[header.index("bytes")]) for row in rows] == table["bytes"].tolist()
    cells = {cell for row in rows for cell in row}
    assert {"'-shmem.g(x[:1], 1 - me)", "'=HYPERLINK(\"x\"),;'+1\n'@größe"} <= cells
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} <= {"-1"}
    assert (tmp_path / "out").read_bytes().count(b"\r\n") == len(rows) + 1


def test_the_ending_picks_the_format_and_an_empty_run_exports(labs, tmp_path):
    run = labs(2).run("pass")
    run.export(tmp_path / "a.CSV"), run.export(tmp_path / "a.json")
    assert (tmp_path / "a.CSV").read_text().startswith("pe,op,")
    assert json.loads((tmp_path / "a.json").read_text())["traceEvents"]


@pytest.mark.parametrize("format", [None, "paraver"])
def test_an_unknown_format_is_refused_and_nothing_is_written(run, tmp_path, format):
    with pytest.raises(ValueError, match="'perfetto', 'csv'"):
        run.export(tmp_path / "a.txt", format)
    assert not list(tmp_path.iterdir())


def test_an_arrow_to_a_pe_that_had_yet_to_begin_ends_where_it_begins(run, tmp_path):
    trace = run._trace
    phases, events = np.zeros(2, trace.phases.dtype), np.zeros(2, trace.events.dtype)
    phases["pe"], phases["start"], phases["arrive"], phases["leave"] = [0, 1], [0, 5], [2, 9], 9
    events["pe"], events["op"], events["start"], events["end"] = [0, 1], Op.ALLOC, [1, 5], [2, 5]
    late = replace(trace, phases=phases, events=events, spans={0: (0, 9), 1: (5, 9)}, seconds=9.0)
    replace(run, _trace=late).export(tmp_path / "a.json")
    records = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert [each["ts"] for each in records if each["ph"] in "sf"] == [1e6, 5e6]
