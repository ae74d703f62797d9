"""The affinity map of UPC's shared arrays: as tables, and in JupyterLab."""

import time
from dataclasses import replace

import numpy as np
import pytest

from pgaslab import views
from pgaslab.colours import pe_colour
from pgaslab.views.charts.affinity import CHART
from pgaslab.views.focus import Focus
from tests.views.browser import PATIENCE


@pytest.fixture
def lab(labs):
    return labs(3, clean=True)


def focused(source, **focus):
    return replace(source._source().tables(), focus=Focus(**focus))


def test_each_element_has_its_place_value_and_visitors(lab, drawn):
    lab.run("A = upc.shared(14, 'i8', block=2)\nA.local[:] = 10 * me")
    run = lab.run("if me == 0: A[1:9:2] = 7\nif me == 2: A[10:]")
    for source in (lab, run):
        data = views.affinity(source, "A").data
        assert data["thread"].tolist() == [0, 0, 1, 1, 2, 2, 0, 0, 1, 1, 2, 2, 0, 0]
        assert data["phase"].tolist() == [0, 1] * 7
        assert data["offset"].tolist() == [0, 1] * 3 + [2, 3] * 3 + [4, 5]
        assert data["value"].tolist() == [0, 7, 10, 7, 20, 7, 0, 7, 10, 10, 20, 20, 0, 0]
        assert data["written_by"].tolist() == [(), (0,)] * 4 + [()] * 6
        assert data["read_by"].tolist() == [()] * 10 + [(2,)] * 4
        assert data.query("remote")["index"].tolist() == [3, 5, 12, 13]
    frame = drawn(CHART, focused(lab))
    cells, bars = frame.layers["owners"], frame.layers["remote"]
    lit = [k for k, colour in enumerate(cells["colour"]) if colour in map(pe_colour, range(3))]
    assert lit == [1, 7, 10, 11]
    assert (cells["written_by"][1], cells["written_by"][3]) == (
        "thread 0 (local)",
        "thread 0 (remote)",
    )
    assert list(bars["colour"]) == [pe_colour(thread) for thread in (0, 0, 2, 2)]


@pytest.mark.sampled
@pytest.mark.parametrize("block", ["(2, 3)", "5", "0"])
def test_a_zoomed_matrix_marks_exactly_what_was_touched(lab, drawn, block):
    lab.run(f"M = upc.shared((12, 9), block={block})\nif me == 1: M[3:8]; M[9, 4]")
    read = np.zeros((12, 9), bool)
    read[3:8] = read[9, 4] = True
    data = drawn(CHART, focused(lab, zoom=(1.6, 6.4, 10.2, 4.7))).table()
    assert data["index"].tolist() == [(i, j) for i in range(5, 11) for j in range(2, 7)]
    assert [by == (1,) for by in data["read_by"]] == read[5:11, 2:7].ravel().tolist()


def test_the_sliders_preview_another_layout(lab, drawn):
    lab.run("A = upc.shared(10, 'i8')\nA[me] = 5")
    subject = drawn(CHART, focused(lab)).subject
    frame = drawn(CHART, focused(lab, subject=subject, sliders=(("threads", "4"), ("block", "*"))))
    assert frame.title == "Preview of A"
    assert frame.table()["thread"].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3]
    assert frame.table()["value"].tolist() == [5] * 3 + [0] * 7
    for slider in frame.sliders:
        for stop in slider.stops:
            CHART.draw(focused(lab, subject=subject, sliders=((slider.name, stop),)), None)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "arguments",
    ["()", "(1, 5), 'S2'", "(5, 1), upc.POINTER", "(900, 700)", "(3, 4, 5), block=(1, 2, 2)", "0"],
)
def test_any_shape_and_type_is_drawn(lab, drawn, arguments):
    run = lab.run(f"A = upc.shared({arguments})\nA[...];")
    for source in (lab, run):
        assert "A" in drawn(CHART, focused(source)).summary + drawn(CHART, focused(source)).title


@pytest.mark.timeout(300)
def test_in_a_notebook_elements_light_up_and_zooming_refines_a_hundred_million(open_notebook):
    book = open_notebook("shared.ipynb", size=(1300, 900))
    page = book.page
    book.run(0, "%load_ext pgaslab\n%pgas start -n 2\n%pgas affinity")
    book.start(
        1,
        "%%spmd\nimport os, time\nA = upc.shared(8, 'i8', block=2)\nA[3 - me] = 7 + me\n"
        "while not os.path.exists('gate'): time.sleep(0.02)",
    )
    book.show(0)
    book.wait_for("affinity", "owners", "data.written_by[2] == 'thread 1 (local)'")
    book.wait_for("affinity", "owners", "data.written_by[3] == 'thread 0 (remote)'")
    assert book.running
    (book.path.parent / "gate").touch()
    book.finish()

    plot = page.locator(".pgaslab-live .pgaslab-plot")
    tips, deadline = page.locator(".bk-tooltip-content"), time.monotonic() + PATIENCE
    # A frame that arrives late takes the tip away, or moves the plot from under the pointer.
    while not (tip := "".join(tips.all_inner_texts()).split()):
        assert time.monotonic() < deadline, "no tip was shown"
        for aside in (3, 0):
            plot.hover(position={"x": plot.bounding_box()["width"] * 0.43 - aside, "y": 50})
    assert tip[:10] == [
        "element:",
        "A[3]",
        "thread:",
        "1",
        "phase:",
        "1",
        "offset:",
        "1",
        "value:",
        "7",
    ]

    page.locator(".pgaslab-sliders input[name=threads]").fill("2")
    book.wait_for("affinity", "owners", "data.thread.join('') == '00112200'")
    page.locator(".pgaslab-sliders input[name=block]").fill("0")
    book.wait_for("affinity", "owners", "data.thread.join('') == '01201201'")
    page.locator(".pgaslab-sliders button").click()
    book.wait_for("affinity", "owners", "data.thread.join('') == '00110011'")

    book.run(2, "%%spmd\ndel A\nB = upc.shared(10**8, 'u1', block=3)\nB.local[:] = me + 1")
    book.show(0)
    book.wait_for("affinity", "owners", "data.right.at(-1) > 9e7 && data.right.length <= 512")
    wide = "data.right[0] - data.left[0]"
    for bin_size in (1e5, 1e4, 1e3, 1e2, 1.1):
        box = plot.bounding_box()
        page.mouse.move(box["x"] + 500, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 550, box["y"] + 80, steps=3)
        page.mouse.up()
        book.wait_for("affinity", "owners", f"{wide} < {bin_size}")
    book.wait_for(
        "affinity",
        "owners",
        "data.element.every((e, k) => data.value[k] == Math.floor(e.slice(2, -1) / 3) % 2 + 1)",
    )
    assert book.errors == book.outside == []
    book.close()
