import statistics

import pytest

import pgaslab
from pgaslab import views
from pgaslab.records import Op
from pgaslab.views.charts.bandwidth import CHART, draw
from pgaslab.views.source import Tables

from .made_up import tables, transfer

SIZES = [8, 4096]


@pytest.fixture(scope="module")
def sweep(labs):
    return labs(2).bandwidth(sizes=SIZES, repeats=3, progress=False)


def test_each_point_is_the_median_and_the_range_of_its_samples(sweep):
    data = views.bandwidth(sweep).data
    assert data["curve"].unique().tolist() == ["put, PE 0 → 1", "get, PE 0 ← 1", "local copy"]
    assert data["bytes"].tolist() == SIZES * 3
    for point in data.itertuples():
        rates = [
            sample.bytes / sample.seconds / 1e9
            for sample in sweep.data.itertuples()
            if (sample.op, sample.bytes) == (point.op, point.bytes)
        ]
        expected = (statistics.median(rates), min(rates), max(rates), 3)
        assert (point.rate, point.low, point.high, point.samples) == pytest.approx(expected)


def test_the_axes_have_units_and_sizes_read_as_kib_and_mib(sweep):
    figure = views.bandwidth(sweep).figure
    assert "GB/s" in figure.yaxis[0].axis_label
    ticks = figure.xaxis[0].major_label_overrides
    assert (ticks[8], ticks[1024], ticks[64 << 20]) == ("8 B", "1 KiB", "64 MiB")


def test_sweeps_are_told_apart_and_their_caveats_shown_once(sweep, tmp_path, drawn):
    sweep.save(tmp_path / "sweep")
    loaded = pgaslab.load(tmp_path / "sweep")
    loaded.machine["caveats"] = ["Measured under a quota."]
    frame = drawn(CHART, Tables(sweeps=[loaded, loaded]))
    assert frame.table()["curve"].nunique() == len({key.colours for key in frame.legend}) == 6
    assert frame.notes.count("Measured under a quota.") == 1


def test_a_runs_own_rate_is_shown_by_size_and_over_all():
    transfers = [transfer(0, 1, 0, 4000), transfer(1, 0, 0, 3000), transfer(1, 0, 0, 8, Op.GET)]
    frame = draw(tables(2, transfers=transfers, seconds=1e-3), None)
    own = frame.layers["own"]
    assert own["x"].tolist() == [3500, 8]
    assert own["y"].tolist() == pytest.approx([3.5, 0.008])
    assert frame.layers["average"]["ys"] == [pytest.approx([0.007008] * 2)]
    assert "7.01 MB/s" in frame.summary


def test_a_real_runs_transfers_appear_at_their_size(labs):
    run = labs(2).run(
        "big = shmem.zeros(1 << 17)\nfor _ in range(5): shmem.put(big, big + 1, 1 - me)"
    )
    (point,) = views.bandwidth(run).data.itertuples()
    assert (point.op, point.bytes, point.samples) == ("put", 1 << 20, 10)
    assert point.rate >= (10 << 20) / (2 * run.seconds) / 1e9
