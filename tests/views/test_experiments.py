"""The charts of experiments, pairs, rooflines and comparisons, from made-up samples."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import pgaslab
from pgaslab import views
from pgaslab.results.experiment import OWN_TIME, Experiment
from pgaslab.results.sweep import Sweep, Timing
from pgaslab.views import drawables
from pgaslab.views.chart import Alert
from pgaslab.views.charts import curves
from tests.experiments import filled, made_up, pairs, roofline


def frames(result):
    return {chart.name: frame for chart, frame in drawables._view(result)._panels()}


def test_an_experiment_shows_medians_with_intervals_and_a_curve_for_each_other_value():
    result = made_up(
        {"how": ["a", "b"], "n": [1024, 1 << 20]}, lambda how, n: n * (1 + (how == "b"))
    )
    frame = frames(result)["experiment"]
    assert frame.title == "Time against n" and list(frame.x.ticks.values()) == ["1K", "1M"]
    assert [(key.label, key.shape) for key in frame.legend] == [
        ("how=a", "circle"),
        ("how=b", "triangle"),
    ]
    assert frame.layers["triangle"]["y"] == approx([2048, 2 << 20])
    # Of nine samples from 0.96 to 1.04, the interval leaves out one at each end.
    assert frame.layers["spread"]["ys"][0] == approx([0.97 * 1024, 1.03 * 1024])


def test_a_growing_experiment_is_drawn_from_its_first_moment():
    result = made_up({"n": [1, 100]}, lambda n: n, bytes=8e9)
    rows, result._rows, result.progress, result.finished = result._rows, [], (0, 18), False
    view = drawables._view(result)
    empty = view.figure
    result._add(rows[:1], 1)
    assert view.figure is not empty and frames(result)["experiment"].progress == 1 / 18
    assert view.figure.select_one({"name": "points"}).data["y"] == approx([8 / 0.96])


def test_only_what_casts_doubt_on_the_figures_is_drawn_as_a_warning():
    def alerts(frame):
        return [note for note in frame.notes if isinstance(note, Alert)]

    plain = made_up({"n": [1, 2]}, lambda n: n)
    warnings = ["Failed at n=3.", "4 PEs share 2 cores."]
    for result in (pairs(), roofline(), made_up({"n": [1, 2]}, lambda n: n)):
        result.notes = [OWN_TIME, warnings[0]]
        result.machine = {"caveats": ["emulated", "4 PEs share 2 cores"], "emulated": "emulated"}
        frame = frames(result)[result._chart]
        assert len(frame.notes) == 4 and alerts(frame) == warnings
    [(_, frame)] = views.compare(plain, result)._panels()
    assert alerts(frame) == [f"b: {text}" for text in warnings] and "(emulated)" in frame.title
    assert alerts(views.compare(result, result)._panels()[0][1]) == warnings


def test_no_two_curves_differ_only_in_colour():
    many = [curves.Curve(str(k), [1, 2], [k, k], [k, k], [k, k], {}) for k in range(40)]
    layers, legend = curves.draw(many)
    marks = [key.shape if key.shape != "line" else key.label.partition(":")[0] for key in legend]
    assert len(set(marks)) == 40
    letters = dict(zip(layers["letters"]["text"], layers["letters"]["y"], strict=True))
    assert [letters.get(mark) or layers[mark]["y"][0] for mark in marks] == [*range(40)]


def test_a_long_name_stays_within_a_papers_column(tmp_path):
    made_up({"n": [1, 2], "how": ["long words " * 12, "b"]}, lambda n, how: n).save(
        tmp_path / "a.png"
    )
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("L"))
    assert pixels.shape[1] == 1407 and pixels[:, -6:].min() == 255


def test_compare_divides_the_second_by_the_first_where_both_have_a_point():
    before = made_up({"n": [1, 2, 3], "pes": [1]}, lambda n, pes: n, label="before")
    after = made_up({"pes": [2], "n": [3, 2], "k": [1, 4]}, lambda pes, n, k: n * k / 2)
    view = views.compare(before, after)
    table = view.data
    assert table[["n", "k", "ratio"]].to_numpy() == approx(
        np.array([[2, 1, 0.5], [2, 4, 2], [3, 1, 0.5], [3, 4, 2]])
    )
    assert ((table["low"] < table["ratio"]) & (table["ratio"] < table["high"])).all()
    [(_, frame)] = view._panels()
    assert frame.title == "b (pes=2) against before (pes=1)"
    assert "slower at 2 and faster at 2 of 4" in frame.summary
    assert frame.notes == ("before: 1 point had no partner.",)
    assert "slower at 0 and faster at 0" in views.compare(before, before)._panels()[0][1].summary


@pytest.mark.slow
def test_compare_takes_sweeps_by_different_methods(labs):
    sweep = labs(2).bandwidth
    hot = sweep(sizes="8,64", buffers="hot", repeats=3, progress=False)
    delivered = sweep(sizes="64,128", repeats=3, progress=False, label="new")
    view = views.compare(hot, delivered)
    a, b = (s.summary().query("bytes == 64").set_index("op")["seconds"] for s in (hot, delivered))
    assert view.data.set_index("op")["ratio"].to_dict() == approx(
        {op: b[op] / a[op] for op in ("put", "get")}
    )
    assert view.figure.title.text == "new (buffers=delivered) against a (buffers=hot)"
    with pytest.raises(TypeError, match="not Sweep and Experiment"):
        views.compare(hot, made_up({"n": [1]}, lambda n: n))


def test_one_wild_interval_does_not_flatten_the_plot():
    result = filled(Experiment, [{"n": 1}], lambda n: 1, lambda n: np.nan, spread=[1, 1, 500])
    frame = frames(result)["experiment"]
    assert frame.y.end < 4 and frame.layers["spread"]["ys"] == [[1, 500]]


def test_rooflines_are_compared_by_rate_whatever_their_work():
    small, large = roofline(), roofline()
    large._rows = [s._replace(seconds=8 * s.seconds, work=4 * s.work) for s in large._rows]
    assert views.compare(small, large).data["ratio"].tolist() == approx([2] * 6)
    with pytest.raises(TypeError, match="not Roofline and Pairs"):
        views.compare(small, pairs())
    assert small.place("fft", 1.0, flops="np.log2(8)", bytes=1).kernels["flops"][0] == 3


def test_a_file_is_what_its_name_says(tmp_path):
    sweep = pgaslab.load(Path(__file__).parents[1] / "results/saved/sweep-1.pgas")
    sweep.save(tmp_path / "sweep.PNG")
    assert Image.open(tmp_path / "sweep.PNG").format == "PNG"
    with pytest.raises(ValueError, match="to_csv"):
        roofline().save(tmp_path / "a.csv")


def test_a_sweeps_rate_is_that_of_its_median_time_and_copies_alone_compare():
    sweep = Sweep({"caveats": []}, 1)
    point = ("copy", "auto", 0, 0, "hot", "python", 8)
    sweep._add([Timing(*point, t * 1e-9, 8 / t, t, 1, "pgaslab", 1) for t in (1, 3)], 1)
    assert sweep.summary()[["seconds", "rate"]].to_numpy() == approx(np.array([[2e-9, 4]]))
    assert views.compare(sweep, sweep).data["ratio"].tolist() == [1]


def test_a_barrier_leaves_a_comparisons_sizes_logarithmic():
    sweep = Sweep({"caveats": []}, 3)
    for op, size in [("barrier", 0), ("put", 8), ("put", 1 << 20)]:
        sweep._add([Timing(op, "auto", 0, 1, "hot", "python", size, 1, 1, 0, 1, "pgaslab", 2)], 1)
    view = views.compare(sweep, sweep)
    assert view._panels()[0][0].log and view.data["bytes"].tolist() == [0, 8, 1 << 20]


def test_compare_refuses_what_has_nothing_in_common():
    with pytest.raises(ValueError, match=r"no point in common\. They differ in n"):
        views.compare(*(made_up({"n": each}, lambda n: n) for each in ([1, 2], [3, 4])))


def test_the_heat_map_puts_neighbours_side_by_side_and_rules_them_off():
    study = pairs()
    assert study.places["pe"].tolist() == [0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15]
    assert study.summary().groupby("share")["latency"].median().to_dict() == approx(
        {"L3 cache": 5e-8, "NUMA node": 1e-7, "host": 2e-7, "network": 2e-6}
    )
    layers = frames(study)["latency"].layers
    cells = layers["cells"]
    shown = {
        (int(y), int(x)): v
        for y, x, v in zip(cells["top"], cells["left"], cells["value"], strict=True)
    }
    assert [shown[0, k] for k in (1, 2, 4, 8)] == ["50 ns", "100 ns", "200 ns", "2 µs"]
    assert len(shown) == 16 * 15 and shown[8, 0] == "2 µs"
    rules = [[xs[0] for xs in layers[name]["xs"][::2]] for name in ("host", "numa", "cache")]
    assert rules == [[8], [4, 12], [2, 6, 10, 14]]


def test_pes_on_one_core_are_left_out_of_the_headline():
    study = pairs()
    assert "50 ns to 2 µs for 8 B" in repr(study) and "one core" not in repr(study)
    study._details["places"] = [
        (pe, at._replace(core=at.cache)) for pe, at in study._places().items()
    ]
    assert "100 ns to 2 µs for 8 B" in repr(study) and "on one core" in repr(study)


def test_a_kernel_is_placed_under_the_roof_of_its_own_number_of_pes():
    study = roofline()
    assert study.roofs.to_numpy() == approx(np.array([[1, 10, 50, 5], [2, 20, 100, 5]]))
    dot = made_up({"n": [10**9], "pes": [1, 2]}, lambda n, pes: 2, bytes=16e9)
    study.place("dot", 1.0, flops=1, bytes=1).place("dot", dot, flops="2 * n")
    table = study.place("dense", 2.0, flops=1e11, bytes=1e9).kernels
    assert table[["intensity", "rate", "roof"]].to_numpy() == approx(
        np.array([[1 / 8, 1, 1.25], [1 / 8, 1, 2.5], [100, 50, 100]])
    )
    assert table["bound"].tolist() == ["memory", "memory", "arithmetic"]
    layers = frames(study)["roofline"].layers
    assert [layers["roof"]["xs"][0][1], *layers["roof"]["ys"][0][1:]] == approx([5, 100, 100])
    assert layers["triangle"]["x"] == [100] and "Above the roof" not in repr(study)
    assert "Above the roof: cached" in repr(study.place("cached", 1.0, flops=1e10, bytes=1e11))
    for wrong in ({"flops": 0, "bytes": 1}, {"flops": 1, "bytes": 1, "pes": 3}):
        with pytest.raises(ValueError, match=r"above 0|no roof for 3"):
            study.place("dot", 1.0, **wrong)
    assert study.kernels["kernel"].tolist() == ["dot", "dot", "dense", "cached"]
