"""A network's drawing has every link, a route's every hop, and a replay's loads."""

import numpy as np
import pytest
from PIL import Image

from pgaslab import views
from pgaslab.models import network
from pgaslab.views.charts.network import chart_of
from pgaslab.views.source import Tables

KINDS = """complete linear ring mesh torus:3x3x3 torus:2x1x4 hypercube:5 ccc:4 tree bus
crossbar omega butterfly baseline omega:2"""


def frame_of(subject):
    return chart_of(subject).frame(Tables(), None)


@pytest.mark.parametrize("spec", KINDS.split())
def test_a_route_is_drawn_unbroken_from_its_source_to_its_destination(spec):
    net = network(spec)
    route = net.route(net.nodes - 1, 0)
    frame = frame_of(route)
    legs, labels = frame.layers["now"], frame.layers["labels"]
    spots = np.column_stack([labels["x"], labels["y"]])
    assert len(np.unique(spots.round(), axis=0)) == len(spots)
    assert len(frame.layers["links"]["xs"]) >= net.links
    assert len(frame.steps) == len(legs["xs"]) == len(route) - 1 == frame.step + 1
    starts, ends = (
        np.array([[line[at] for line in legs[k]] for k in ("xs", "ys")]).T for at in (0, -1)
    )
    assert np.allclose(starts[1:], ends[:-1])
    for point, node in ((starts[0], route[0]), (ends[-1], route[-1])):
        (at,) = np.flatnonzero(np.isclose(spots, point, atol=0.1).all(axis=1))
        assert labels["text"][at] == str(node)


def test_a_routes_table_gives_the_reason_for_each_hop():
    assert views.network(network("omega:8").route(2, 6)).data["why"].tolist() == [
        "the tag is 010 XOR 110 = 100",
        "bit 2 of the tag is 1: cross over",
        "bit 1 of the tag is 0: straight on",
        "bit 0 of the tag is 0: straight on",
    ]
    assert views.network(network("omega:8").route(2, 2)).data.empty


def test_a_replay_shows_its_loads_and_says_that_they_are_modelled(labs, tmp_path):
    code = "x = shmem.zeros(512)\nif me < 2: shmem.put(x, x, 2, 512 >> 2 * me)"
    replay = network("linear:4").replay(labs(4).run(code))
    frame = frame_of(replay)
    assert "modelled" in frame.title
    assert frame.summary.startswith("Modelled time")
    assert frame.layers["load3"]["link"] == ["0 → 1", "1 → 2"]
    assert frame.layers["load3"]["load"] == ["4 KiB, and back 0 B", "5 KiB, and back 0 B"]
    assert views.network(replay).data.equals(replay.links)
    for suffix, start in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
        replay.save(tmp_path / f"load.{suffix}")
        assert (tmp_path / f"load.{suffix}").read_bytes().startswith(start)
    pixels = np.asarray(Image.open(tmp_path / "load.png").convert("RGB"))
    assert (pixels == (0xC2, 0x24, 0x4C)).all(axis=2).sum() > 2000


def test_a_network_too_large_to_draw_gives_its_figures_and_says_so():
    frame = frame_of(network("complete:100"))
    assert "bisection width 2,500" in frame.summary
    assert "not drawn" in frame.notes[0]
    assert not frame.layers
    with pytest.raises(TypeError, match="not str"):
        views.network("ring:4")
