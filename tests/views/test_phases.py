import numpy as np
import pytest

from pgaslab import PEError, views
from pgaslab.views.charts.phases import CHART, MAX_BARS, TALL, draw

from .made_up import lockstep, tables


def test_the_table_splits_a_real_runs_phases_into_work_and_wait(labs):
    run = labs(3).run(
        "import time\nfor k in range(3):\n  time.sleep(0.02 * (me == k)); shmem.barrier_all()"
    )
    data, phases = views.phases(run).data, run.phases.sort_values(["phase", "pe"])
    assert data["line"].tolist() == [3] * 9 + [0] * 3
    np.testing.assert_allclose(data["wait"], phases["leave"] - phases["arrive"])
    np.testing.assert_allclose(data["work"] + data["blocked"], phases["arrive"] - phases["start"])
    assert (data.query("pe == phase")["work"] > 0.019).all()


def test_a_run_that_fails_at_once_is_not_called_no_run(labs):
    with pytest.raises(PEError) as failure:
        labs(2).run("1 / 0")
    assert "cut short" in views.phases(failure.value.run).figure.below[-1].text


def test_bars_span_the_work_and_the_wait_in_the_axis_unit():
    frame = draw(tables(2, phases=lockstep([[0.01, 0.04], [0.02, 0.03]])), None)
    work, wait, last = (frame.layers[name] for name in ("work", "wait", "last"))
    assert frame.x.label.endswith("(ms)")
    np.testing.assert_allclose([work["left"], work["right"]], [[0, 0, 40, 40], [10, 40, 60, 70]])
    np.testing.assert_allclose([wait["left"], wait["right"]], [[10, 40, 60, 70], [40, 40, 70, 70]])
    np.testing.assert_allclose([last["x"], last["y"]], [[40, 70], [1.5, 1.5]])
    assert frame.summary == "2 phases in 70 ms. The PEs waited 29% of the time, mostly for PE 1."
    assert wait["phase"][0] == "0, up to cell 1, line 2: second_line()"


def test_open_phases_grow_to_the_present():
    phases = lockstep([[1.0, 1.0], [0.5, 9.0]])
    phases["leave"][2:] = phases["arrive"][3] = np.nan
    frame = draw(tables(2, phases=phases, running=True, seconds=3.0), None)
    assert frame.table()[["work", "wait"]][2:].to_numpy().tolist() == [[0.5, 1.5], [2.0, 0.0]]
    assert frame.layers["work"]["phase"][3] == "1, still at work"
    assert "so far" in frame.summary


@pytest.mark.sampled
@pytest.mark.parametrize("n", [1, 4, 64])
def test_very_many_phases_are_binned_without_losing_any_time(n, drawn):
    work = np.random.default_rng(0).random((300_000 // n, n)) * np.arange(1, n + 1) * 1e-4
    phases = lockstep(work)
    phases["blocked"] = work.ravel() / 4
    frame = drawn(CHART, tables(n, phases=phases))
    waits = (work.max(axis=1, keepdims=True) - work).sum(axis=0)
    for name, seconds in (
        ("work", 0.75 * work.sum(0)),
        ("blocked", work.sum(0) / 4),
        ("wait", waits),
    ):
        bars = frame.layers[name]
        areas = (bars["right"] - bars["left"]) * (bars["bottom"] - bars["top"]) / TALL
        sums = np.bincount(bars["pe"].astype(int), areas) if n > 1 else [areas.sum()]
        assert len(areas) <= MAX_BARS
        np.testing.assert_allclose(sums, seconds, atol=1e-6)
    assert "Too many phases" in frame.notes[0]


def test_a_trace_of_only_the_newest_phases_says_so_and_starts_with_them():
    frame = draw(tables(2, phases=lockstep(np.ones((50, 2)))[80:]), None)
    assert frame.notes == ("This is a sample: 10 of 50 phases.",)
    assert frame.x.start == 40


def test_phases_dropped_from_the_end_are_counted():
    frame = draw(tables(2, phases=lockstep(np.ones((10, 2))), dropped_phases=80), None)
    assert frame.notes == ("This is a sample: 10 of 50 phases.",)
