"""What a view says of itself: its run, a failure, its filters; and its colours."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pgaslab import views
from pgaslab.colours import pe_colour
from pgaslab.errors import PgasError
from pgaslab.lab import NotebookCell
from pgaslab.views.chart import DARK, Axis, Frame, brightness, ink_on, legible, tint
from pgaslab.views.charts.shades import RAMP
from pgaslab.views.charts.traffic import CHART as TRAFFIC
from pgaslab.views.charts.words import pe_keys
from pgaslab.views.focus import Focus
from pgaslab.views.source import Fixed
from pgaslab.views.view import View

PUT = "x, y = shmem.zeros(4), shmem.zeros(4); shmem.put(x, np.ones(4), 1 - me)"


def first_frame(view):
    return view._panels()[0][1]


def test_a_view_names_the_cell_and_the_run_and_shows_its_failure(labs):
    lab = labs(2, clean=True)
    good = lab.run(NotebookCell(9041, PUT, {}))
    lab.pull("me")
    with pytest.raises(PgasError):
        lab.run(NotebookCell(9042, "1 / me", {}))
    number = good._trace.run
    before, after = (first_frame(views.dashboard(each)) for each in (good, lab))
    assert (before.origin, before.banner) == (f"cell 9041, run {number}", ())
    assert after.origin == f"cell 9042, run {number + 1}"
    (failure,) = after.banner
    assert failure.startswith(f"Failed ({after.origin}): ")
    assert "ZeroDivisionError" in failure


def test_a_filter_that_matches_nothing_says_so_and_one_for_a_lost_pe_is_dropped(labs):
    run = labs(2, clean=True).run(PUT)
    for filters, words in (({"op": "get"}, "get"), ({"variable": "y", "pe": 1}, "y, PE 1")):
        notes = views.traffic(run, **filters).data.attrs["notes"]
        assert notes == [f"Nothing matches the filter ({words})."]
    assert views.traffic(run, variable="x", op="put", pe=1, phase=0).data.attrs["notes"] == []
    assert View([TRAFFIC], run._source(), Focus(pe=5)).data["bytes"].sum() == 64


def test_in_a_dark_theme_larger_values_and_touched_cells_are_the_brighter():
    light, dark = ([brightness(twins.get(c, c)) for c in RAMP] for twins in ({}, DARK))
    assert (np.diff(light) < 0).all()
    assert (np.diff(dark) > 0).all()
    for colour in map(pe_colour, range(64)):
        assert brightness(DARK[tint(colour)]) < brightness(colour) < brightness(tint(colour))
    for colour in (*RAMP, *(tint(pe_colour(pe), 0.36) for pe in range(64))):
        ink = ink_on(colour)
        for twins in ({}, DARK):
            assert (
                abs(brightness(twins.get(ink, ink)) - brightness(twins.get(colour, colour))) > 115
            )


def test_a_saved_figure_has_a_numbered_colour_for_each_of_64_pes(tmp_path):
    keys = pe_keys([*range(64)])
    assert {key.label: key.colours for key in keys[1:]} == {
        str(pe): (pe_colour(pe),) for pe in range(64)
    }
    chart = replace(TRAFFIC, draw=lambda *_: Frame("Keys", "", dict, legend=keys))
    View([chart], Fixed()).save(tmp_path / "keys.png")
    with Image.open(tmp_path / "keys.png") as image:
        drawn = {"#" + bytes(rgb).hex() for _, rgb in image.convert("RGB").getcolors(1 << 20)}
    assert len(drawn & set(map(pe_colour, range(64)))) == 64


def test_a_label_with_no_room_for_a_pes_name_gives_its_number():
    labels = {"text": ["read by PE 12"] * 4, "width": [100, 40, 20, 10], "height": [20] * 4}
    frame = Frame("", "", dict, x=Axis("", 0, 100), y=Axis("", 0, 100), height=100)
    assert legible(labels, frame, 100) == ["read by PE 12", "PE 12", "12", ""]
