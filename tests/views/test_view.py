import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from bokeh.embed import json_item
from bokeh.models import Plot
from PIL import Image

from pgaslab import views
from pgaslab.colours import pe_colour
from pgaslab.views import output
from pgaslab.views.catalogue import AFFINITY, BANDWIDTH, PHASES
from pgaslab.views.picture import thumbnail
from pgaslab.views.source import Tables
from pgaslab.views.widget import Widget

from .made_up import tables


@pytest.fixture(scope="module")
def run(labs):
    return labs(2, clean=True).run("x = shmem.zeros(4); shmem.put(x, np.ones(4), 1 - me)")


def test_a_dashboard_holds_the_views(run):
    view = views.dashboard(run)
    assert list(view.data) == ["affinity", "phases", "traffic", "profile", "bandwidth", "heap"]
    assert view.data["phases"].equals(views.phases(run).data)
    assert [type(plot).__mro__[1] for plot in view.figure.children] == [Plot] * 6
    assert view.figure is view.figure
    json_item(view.figure)


def test_a_view_saves_as_png_svg_and_pdf(run, tmp_path):
    view = views.affinity(run)
    for name in ("a b.png", "a.SVG", "a.pdf"):
        view.save(tmp_path / name)
    with Image.open(tmp_path / "a b.png") as image:
        colours = {bytes(pixel).hex() for _, pixel in image.convert("RGB").getcolors(1 << 20)}
    assert {pe_colour(0)[1:], pe_colour(1)[1:]} <= colours
    assert ElementTree.parse(tmp_path / "a.SVG").getroot().tag.endswith("svg")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_an_unknown_format_is_refused_and_the_file_left_alone(run, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(ValueError, match=r"\.png, \.svg or \.pdf"):
        views.phases(run).save(path)
    assert path.read_text() == "mine"


def test_what_cannot_be_shown_is_refused_by_name(run):
    with pytest.raises(TypeError, match="not str"):
        views.affinity("x")
    with pytest.raises(TypeError, match="name as text"):
        views.affinity(run, np.zeros(3))
    with pytest.raises(TypeError, match="needs a Lab"):
        views.bandwidth()
    with pytest.raises(ValueError, match="one Lab or Run, not 2"):
        views.bandwidth(run, run)


@pytest.mark.parametrize(
    ("chart", "cure"),
    [(AFFINITY, "shmem.zeros"), (PHASES, "%%spmd"), (BANDWIDTH, "%pgas bandwidth")],
)
def test_an_empty_view_says_how_to_fill_it(chart, cure, drawn):
    frame = drawn(chart, Tables(4))
    assert cure in frame.summary
    assert frame.table().empty


def test_a_picture_of_noise_keeps_to_its_size():
    noise = np.random.default_rng(0).random((8, 100, 100))
    panel = (AFFINITY, AFFINITY.draw(tables(8, noise), None))
    assert len(thumbnail([panel], 10**6)) > 10_000 >= len(thumbnail([panel], 10_000))


@pytest.mark.parametrize("summary", ["", '"<é>" ' * 300], ids=["no words", "many words"])
@pytest.mark.parametrize("copies", [1, 2])
def test_the_largest_picture_allowed_keeps_a_saved_view_under_100_kb(summary, copies):
    panels = [(AFFINITY, replace(AFFINITY.draw(Tables(4), None), summary=summary))]
    widget = Widget(slot := "pgaslab-" + "0" * 32, [], ["affinity", "phases"], print)
    state = Widget.get_manager_state(widgets=[widget, widget.layout])
    widget.layout.close()
    widget.close()
    png = bytes(output._room(output._words(panels)) // copies)
    bundle = output._bundle(panels, png, slot, output.NO_WIDGETS)
    assert ("image/png" in bundle) == (copies == 2)
    assert 95_000 < len(json.dumps([bundle, state])) < 100_000
