"""`lab.pairs` and `lab.roofline`, on real labs."""

import os
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pgaslab
from pgaslab.core import _roofs
from pgaslab.host.topology import Place, place_of
from pgaslab.measure.driver import NoRoomError
from pgaslab.measure.studies import array_bytes

MASKS = "import os; os.sched_getaffinity(0)"


@pytest.mark.slow
@pytest.mark.linux
def test_pairs_measures_every_pair_once_and_lets_the_pes_go_again(labs):
    lab = labs(3)
    masks = lab.run(MASKS).values
    pairs = lab.pairs(size="4K", repeats=2, progress=False)
    table = pairs.summary()
    assert table[["origin", "target"]].to_numpy().tolist() == [[0, 1], [0, 2], [1, 2]]
    large = pairs.data[pairs.data["bytes"] == 4096].groupby(["origin", "target"])["seconds"]
    assert table["rate"].tolist() == approx((4096e-9 / large.median()).tolist())
    cpus = pairs.places.set_index("pe")["cpu"]
    assert set(cpus) <= masks[0] and cpus.nunique() == min(len(masks[0]), 3)
    together = cpus[table["origin"]].to_numpy() == cpus[table["target"]].to_numpy()
    assert (table["share"] == "hardware thread").tolist() == together.tolist()
    assert lab.run(MASKS).values == masks


@pytest.mark.slow
def test_pairs_cannot_beat_an_emulated_network():
    with pgaslab.Lab(2, emulate="latency=300us,bandwidth=100MB/s") as lab:
        [pair] = lab.pairs(size="256K", repeats=3, progress=False).summary().to_dict("records")
    assert pair["latency"] >= 300e-6 and pair["rate"] <= 0.1 and pair["share"] == "emulated network"


@pytest.mark.slow
def test_a_roofline_has_each_loop_on_each_count_and_counts_the_work_of_all_pes(labs):
    roofline = labs(2).roofline(size="8M", repeats=2, progress=False)
    data = roofline.data
    work = (data["rate"] * data["seconds"]).groupby([data["loop"], data["pes"]]).mean() * 1e9
    elements = 8 << 20
    for loop, words in {"copy": 2, "scale": 2, "add": 3, "triad": 3, "update": 3}.items():
        assert work[loop].tolist() == approx([8 * words * elements, 16 * words * elements])
    assert work["peak"][2] == approx(2 * work["peak"][1]) and len(data) == 24
    assert roofline.roofs["peak"][1] == data.query("loop == 'peak' and pes == 2")["rate"].max()


@pytest.mark.parametrize("n", [1, 7, 1003])
def test_the_compiled_loops_do_what_numpy_does(n):
    start, b, c = np.random.default_rng(n).random((3, n))
    answers = [b, 3 * b, b + c, b + 3 * c, start + 6 * b]
    for loop, answer in zip(_roofs.LOOPS, answers, strict=True):
        a = start.copy()
        _roofs.stream(loop, a, b, c, 3, 2)
        assert a == approx(answer)
    chains = {"AVX-512": 16 * 8, "AVX2": 12 * 4}.get(_roofs.instructions())
    assert _roofs.multiply_adds(n) == n * (chains or _roofs.multiply_adds(1)) > 0


def test_streams_arrays_outgrow_the_caches_that_the_pes_share():
    places = [Place("a", cpu, cpu, 0, ((3, cpu // 2 * 2),)) for cpu in range(3)]
    assert array_bytes(places, [(100, 10**6)] * 3, None) == ([200, 200, 400], "")
    sizes, note = array_bytes(places, [(100, 5400)] * 3, None)
    assert sizes == [200, 200, 300] and "a cache's" in note
    with pytest.raises(NoRoomError):
        array_bytes(places, [(100, 5400)] * 3, 301)


def test_a_place_is_read_from_the_system(tmp_path):
    for cpu, node in {0: 0, 1: 0, 2: 0, 4: 0, 8: 1, 16: 0}.items():
        core = f"{cpu % 16},{cpu % 16 + 16}"
        files = {"topology/thread_siblings_list": core, f"node{node}/cpulist": ""}
        for k, group in ((1, 1), (2, 2), (3, 4)):
            first = cpu % 16 // group * group
            files[f"cache/index{k}/level"] = str(k)
            files[f"cache/index{k}/shared_cpu_list"] = f"{first}-{first + group - 1}"
        for name, text in files.items():
            (path := tmp_path / f"cpu/cpu{cpu}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
    first = place_of("a", 0, tmp_path)
    shared = [first.shares_with(place_of("a", k, tmp_path)) for k in (0, 16, 1, 2, 4, 8)]
    assert shared == ["hardware thread", "core", "L2 cache", "L3 cache", "NUMA node", "host"]
    assert first.shares_with(first._replace(host="b")) == "network"
    assert Place("a").shares_with(Place("a")) == "host"


@pytest.mark.parametrize(
    ("study", "options", "words"),
    [
        ("pairs", {"pes": [1]}, "needs two PEs"),
        ("pairs", {"pes": [0, 2]}, "no PE 2"),
        ("pairs", {"size": 8}, "from 16 up"),
        ("roofline", {"pes": 3}, "3 cannot run"),
        ("roofline", {"size": "big"}, "not a size"),
        ("roofline", {"repeats": 10**6}, "at most 1000"),
    ],
)
def test_bad_options_are_refused(labs, study, options, words):
    with pytest.raises(ValueError, match=words):
        getattr(labs(2), study)(**options)


@pytest.mark.slow
def test_the_manuals_examples_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(?!%)(.*?)```", page, re.S))
    # The page's sizes are for a real measurement.
    code = code.replace("lab.roofline()", "lab.roofline(size='1M', repeats=1)")
    names = {}
    with chdir(tmp_path):
        exec(code.replace("**24", "**12").replace("1K..1M", "1K..2K"), names)
    assert names["roofline"].kernels["intensity"].tolist() == [1 / 8]
    assert sorted(os.listdir(tmp_path)) == ["ratio.pdf", "sums.pgas"]
