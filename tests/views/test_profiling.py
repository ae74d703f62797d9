"""The traffic, profile, heap and replay views, their filters, and the report."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import pgaslab
from pgaslab import Lab, cli, views
from pgaslab.views import catalogue
from pgaslab.views.charts import calls, replay
from pgaslab.views.focus import Focus
from pgaslab.views.source import Tables

from .made_up import lockstep, tables, transfer

CELL = """\
a, b = shmem.zeros(8), shmem.zeros((2, 3), "i8")
shmem.put(a[2:5], np.ones(3), (me + 1) % npes)  # </script><img src=x onerror=alert(1)> $^$ 漢
shmem.barrier_all()
if me == 0:
    shmem.get(np.empty(3, "i8"), b[1], 2)
    shmem.atomic_add(b[0, :1], 1, 1)
print("<b>said</b>")
a.ctypes.data, shmem.ptr(a, 1).ctypes.data
"""


@pytest.fixture(scope="module")
def run():
    # Its own lab: a shared one may hold arrays whose pointers were stored, and those stay.
    with Lab(3) as lab:
        return lab.run(CELL)


def frame_of(view):
    return view._panels()[0][1]


def moved(view):
    return {(row.pe, row.peer): row.bytes for row in view.data.itertuples() if row.calls}


PUTS = {(0, 1): 24, (1, 2): 24, (2, 0): 24}


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {**PUTS, (0, 1): 32, (0, 2): 24}),
        ({"variable": "a"}, PUTS),
        ({"op": "get"}, {(0, 2): 24}),
        ({"op": "atomic"}, {(0, 1): 8}),
        ({"phase": 0}, PUTS),
        ({"phase": 1, "variable": "b", "op": "atomic_add"}, {(0, 1): 8}),
        ({"pe": 2}, {(2, 0): 24}),
        ({"phase": 1, "variable": "a"}, {}),
    ],
)
def test_traffic_is_filtered_by_variable_operation_phase_and_pe(run, filters, expected):
    assert moved(views.traffic(run, **filters)) == expected


def test_a_filter_that_the_run_cannot_meet_is_refused_by_name(run):
    for filters, error, words in (
        ({"variable": "aa"}, NameError, "Did you mean 'a'"),
        ({"op": "putt"}, ValueError, "Did you mean 'put'"),
        ({"phase": 2}, ValueError, "phases 0 to 1"),
        ({"pe": 3}, ValueError, "0 to 2"),
        ({"pe": "0"}, TypeError, "whole number"),
        ({"line": 1}, TypeError, "no filter 'line'"),
    ):
        with pytest.raises(error, match=words):
            views.dashboard(run, **filters)


def test_a_filter_says_when_it_has_only_a_sample_or_nothing(labs):
    loop = "z = shmem.zeros(1)\nfor _ in range(500): shmem.p(z, 1, 0)"
    run = labs(2).run(loop, events=100)
    assert moved(views.traffic(run, variable="z")) == {(0, 0): 4000, (1, 0): 4000}
    for view in (views.traffic(run, phase=0), views.profile(run), views.replay(run)):
        assert any("sample" in note for note in frame_of(view).notes)
    untraced = labs(2).run(loop, trace=False)
    assert moved(views.traffic(untraced, pe=1)) == {(1, 0): 4000}
    assert "not traced" in frame_of(views.traffic(untraced, op="put")).notes[0]


def test_one_pick_narrows_every_view_of_a_dashboard(run):
    data = views.dashboard(run, phase=1, pe=0).data
    assert data["traffic"]["bytes"].sum() == 32
    assert set(data["profile"]["pe"]) == {0}
    assert set(data["profile"].query("bytes > 0")["variable"]) == {"b"}
    phase = run.phases.query("phase == 1")
    length = phase["leave"].max() - phase["start"].min()
    assert data["profile"]["seconds"].sum() == pytest.approx(length)
    assert data["bandwidth"]["op"].tolist() == ["get"]
    assert not any(data["affinity"]["written_by"])
    assert set(views.dashboard(run, pe=2).data["affinity"]["written_by"]) == {(), (2,)}


@pytest.mark.parametrize(("stalled", "noted"), [(0.05, []), (0.6, ["For 60% of their time"])])
def test_the_profile_says_when_its_overhead_is_a_lack_of_cores(stalled, noted):
    phases = lockstep([[1.0, 1.0]])
    phases["stalled"] = stalled
    notes = catalogue.PROFILE.frame(tables(2, phases=phases), None).notes
    assert [note.partition(" the PEs had work and no core")[0] for note in notes] == noted


def test_of_two_profiles_only_the_emulated_one_says_so(run):
    slow = replace(run, _trace=replace(run._trace, emulated="emulated network: latency 1 ms"))
    for pair in ((run, slow), (slow, run)):
        titles = [frame.title for _, frame in views.profile(*pair)._panels()]
        assert ["(emulated)" in title for title in titles] == [each is slow for each in pair]


def test_the_profile_puts_each_lines_bytes_beside_its_text(run):
    view = views.profile(run)
    assert view.data.equals(run.profile())
    source, advice = frame_of(view).sheets
    rows = [row.cells for row in source.rows if row.cells[4]]
    assert [cells[5] for cells in rows] == CELL.splitlines()
    assert [rows[k][2:4] for k in (1, 4, 5)] == [("72 B", "3"), ("24 B", "1"), ("8 B", "1")]
    assert advice.headings[-1] == "advice"


def test_two_runs_share_a_scale_and_the_advice_is_listed(labs, run):
    slow = labs(3).run("import time\nif me == 1: time.sleep(0.3)\nshmem.barrier_all()")
    (_, before), (_, after) = views.profile(slow, run)._panels()
    assert before.x == after.x
    assert re.fullmatch(r"After: [\d.,]+ times as (fast|slow)", after.title)
    assert [row.cells[1] for row in before.sheets[-1].rows] == [*map(str, slow.advice())] != []


def test_the_address_equation_has_the_pes_real_addresses(run):
    local, remote = run.values[0]
    readout = frame_of(views.heap(run)).readout
    assert readout.startswith("PE 0 finds a[0] of PE 1")
    assert f"({local:#x} - " in readout
    assert readout.endswith(f"= {remote:#x}")


def test_a_replay_has_each_transfer_with_its_line_and_an_arrow_the_way_the_data_went(run):
    view = views.replay(run, pe=0, step=1)
    frame = frame_of(view)
    assert view.data["op"].tolist() == ["put", "get", "atomic_add"]
    assert frame.steps[0].caption.startswith("PE 0: put of 24 B to a[2:5] on PE 1, in phase 0")
    assert [step.key.rpartition(":")[2] for step in frame.steps] == ["2", "5", "6"]
    shafts, now = (
        frame.showing(layer)
        for layer in replay.CHART.layers[::-1]
        if layer.name in ("shafts", "now")
    )
    assert [[int(y) for y in ys] for ys in shafts["ys"]] == [[2, 0]]
    blocks = frame.layers["blocks"]
    assert now["left"] == pytest.approx([(blocks["left"][1] + blocks["right"][1]) / 2])


def test_zooming_in_on_the_phases_brings_arrows_and_single_calls(drawn):
    count = calls.MAX_CALLS + 1
    made = tables(2, [np.zeros(1)] * 2, [transfer(0, 1, 0, 8)] * count, lockstep([[1.0, 1.0]]))
    made.trace.events["start"] = np.arange(count) / count
    made.trace.events["end"] = made.trace.events["start"] + 1e-4
    made.trace.phases["moving"] = [0.25, 0]
    whole = drawn(catalogue.PHASES, made)
    assert not {"shafts", "calls"} & set(whole.layers)
    moving = whole.layers["moving"]
    assert moving["bottom"] - moving["top"] == pytest.approx([0.25 * 0.76])
    near = drawn(catalogue.PHASES, replace(made, focus=Focus(window=(0, 9.5 / count))))
    assert len(near.layers["shafts"]["xs"]) == len(near.layers["calls"]["left"]) == 10
    assert near.layers["calls"]["call"][0] == "put 8 B of x to PE 1"
    assert near.layers["calls"]["line"][0] == "cell 1, line 2: second_line()"


@pytest.mark.sampled(3)
@pytest.mark.parametrize("chart", [catalogue.TRAFFIC, catalogue.HEAP, catalogue.REPLAY])
@pytest.mark.parametrize("n", [0, 1, 130])
def test_a_view_draws_no_run_one_pe_and_a_crowd(chart, n, drawn):
    puts = [transfer(pe, (pe + 1) % n, 0, 8) for pe in range(n)]
    frame = drawn(chart, tables(n, [np.zeros(4)] * n, puts) if n else Tables(4))
    assert bool(frame.layers) == bool(n)


def test_a_saved_run_has_the_same_views(run, tmp_path):
    run.save(tmp_path / "run.pgas")
    both = [each._source().tables() for each in (run, pgaslab.load(tmp_path / "run.pgas"))]
    for chart in (*catalogue.DASHBOARD, catalogue.REPLAY):
        ours, theirs = (chart.draw(each, None) for each in both)
        assert ours.table().equals(theirs.table())
        assert (ours.sheets, ours.readout) == (theirs.sheets, theirs.readout)


@pytest.mark.filterwarnings("error")
def test_views_are_saved_at_the_width_of_a_papers_columns(run, tmp_path):
    for view, inches in ((views.traffic, 3.5), (views.heap, 3.5), (views.replay, 7)):
        view(run).save(tmp_path / "view.svg")
        width = ElementTree.parse(tmp_path / "view.svg").getroot().get("width")
        assert float(width.removesuffix("pt")) == pytest.approx(72 * inches, abs=1)
    views.profile(run).save(tmp_path / "view.pdf")
    assert b"/Type3" not in (tmp_path / "view.pdf").read_bytes()
    views.phases(run).save(tmp_path / "view.png", width=5)
    with Image.open(tmp_path / "view.png") as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(5, abs=0.01)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_page_in_which_the_users_text_stays_text(run, tmp_path, capsys):
    trace = run._trace
    blocks = {
        id: replace(block, array=replace(block.array, name='"><u onclick=x>'))
        for id, block in trace.allocations.items()
    }
    replace(run, _trace=replace(trace, allocations=blocks)).save(tmp_path / "run.pgas")
    assert cli.main(["report", str(tmp_path / "run.pgas")]) == 0
    assert "run.html" in capsys.readouterr().out
    page = Page((tmp_path / "run.html").read_text("utf-8"))
    assert CELL in page.text
    assert "<b>said</b>" in page.text
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("script"), tags.count("b"), tags.count("u")) == (2, 0, 0)
    links = [at[key] for _, at in page.tags for key in ("src", "href") if key in at]
    assert links and all(link.startswith("data:image/png") for link in links)


def test_the_report_command_refuses_in_one_line_and_spares_its_input(run, tmp_path, capsys):
    (tmp_path / "notes").write_text("no run")
    run.save(tmp_path / "run.html")
    for name in ("absent", "notes", "run.html"):
        with pytest.raises(SystemExit, match="2"):
            cli.main(["report", str(tmp_path / name)])
        error = capsys.readouterr().err
        assert name in error and error.count("\n") == 1
    assert pgaslab.load(tmp_path / "run.html").seconds == run.seconds
