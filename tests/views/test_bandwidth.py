import statistics
from pathlib import Path

import pytest

import pgaslab
from pgaslab import views
from pgaslab.records import Op
from pgaslab.views.catalogue import BANDWIDTH
from pgaslab.views.chart import Alert
from pgaslab.views.charts.bandwidth import CHART, draw
from pgaslab.views.source import Tables

from .made_up import sweep_of, tables, transfer

SIZES = [8, 4096]


@pytest.fixture(scope="module")
def sweep(labs):
    return labs(2).bandwidth(sizes=SIZES, repeats=3, progress=False)


def test_each_point_is_the_median_and_the_range_of_its_samples(sweep):
    data = views.bandwidth(sweep).data
    assert data["curve"].str.removesuffix(", shared core").unique().tolist() == [
        "put, PE 0 → 1, delivered",
        "get, PE 0 ← 1, delivered",
        "local copy, hot",
    ]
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
    assert frame.table()["curve"].nunique() == len({key.shape for key in frame.legend}) == 6
    assert frame.notes.count("Measured under a quota.") == 1


def test_labels_name_the_curves_and_say_whose_caveat_it_is():
    sweeps = [sweep_of({8: 1e-6}, label) for label in ("pinned", "", "<b>", "<b>")]
    sweeps[0].machine["caveats"] = ["It was busy."]
    frame = draw(Tables(sweeps=sweeps), None)
    names = [key.label.removesuffix(": put, PE 0 → 1, delivered") for key in frame.legend]
    assert names == ["<b> 4", "<b> 3", "sweep 2", "pinned"]
    assert frame.notes == ("pinned: It was busy.",) and isinstance(frame.notes[0], Alert)


def test_a_sweep_of_the_first_release_is_named_hot(drawn):
    old = pgaslab.load(Path(__file__).parents[1] / "results" / "saved" / "sweep-1.pgas")
    frame = drawn(BANDWIDTH, Tables(sweeps=[old]))
    names = ["put, PE 0 → 1, hot", "get, PE 0 ← 1, hot", "local copy, hot"]
    assert [key.label for key in frame.legend] == names
    assert [row.cells[-1] for row in frame.sheets[0].rows] == names
    assert frame.summary.startswith(names[0])


def test_the_chart_has_the_headline_the_fit_and_the_cache(drawn):
    sweep = sweep_of({size: 2e-6 + size / 4.096e9 for size in (8, 4096, 1 << 24)})
    frame = drawn(BANDWIDTH, Tables(sweeps=[sweep]))
    name = "put, PE 0 → 1, delivered"
    assert frame.summary == f"{name}: 2 µs for 8 B, 4.09 GB/s at 16 MiB."
    assert frame.sheets[0].rows[0].cells == ("2 µs", "4.09 GB/s", name)
    assert frame.sheets[1].rows[0].cells == ("16 MiB", "2 µs", "4.1", "0%", name)
    [sizes], [rates] = frame.layers["fits"]["xs"], frame.layers["fits"]["ys"]
    assert rates == pytest.approx([size / (2e3 + size / 4.096) for size in sizes])
    assert frame.layers["caches"]["xs"] == [[1 << 20] * 2]


def test_a_fit_is_not_drawn_where_it_misses():
    times = {8: 1e-6, 16: 1e-6, 32: 1e-6, 1 << 20: 1e-4, 2 << 20: 9e-4, 4 << 20: 2e-4}
    frame = BANDWIDTH.draw(Tables(sweeps=[sweep_of(times)]), None)
    [sizes] = frame.layers["fits"]["xs"]
    assert (sizes[0], sizes[-1]) == (8, 32)
    assert "not drawn" in frame.notes[-1]


def test_windows_are_drawn_as_a_message_rate(drawn):
    sweep = sweep_of({8: 1e-6}, op="put_nbi", window=16)
    sweep._add(sweep_of({8: 4e-6}, op="put_nbi", window=2)._rows, 1)
    frame = drawn(BANDWIDTH, Tables(sweeps=[sweep]))
    assert [key.label for key in frame.legend] == ["put_nbi, PE 0 → 1, delivered, 8 B"]
    assert frame.layers["curves"]["xs"] == [[2, 16]]
    assert frame.layers["curves"]["ys"] == [pytest.approx([0.25, 1])]
    mixed = BANDWIDTH.draw(Tables(sweeps=[sweep, sweep_of({8: 1e-6})]), None)
    assert mixed.title == "Bandwidth" and "windows" in mixed.notes[0]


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
