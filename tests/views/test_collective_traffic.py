"""Collectives are traffic: in the run, the matrix, the arrows and the profile."""

import numpy as np
import pytest

import pgaslab
from pgaslab import views

ONES, EYE = np.ones((3, 3), int), np.eye(3, dtype=int)
SETUP = """
s, t = shmem.ones(6000, "i8"), shmem.zeros(6000, "i8")
S, T = upc.shared(18, "i8", block=6), upc.shared(18, "i8", block=6)
ends, order = shmem.TEAM_WORLD.split_strided(0, 2, 2), upc.shared(3, "i8")
order[me] = (me + 1) % 3
"""
#: A call, and the elements that each PE gets from each.
CASES = {
    "shmem.alltoall(t, s)": 2000 * ONES,
    "shmem.alltoalls(t, s, 2, 3, 5)": 5 * ONES,
    "shmem.broadcast(t, s, 1, 7)": 7 * ONES * [[0], [1], [0]],
    "shmem.broadcast(t, s, 2, algorithm='tree')": 6000 * ONES * [[0], [0], [1]],
    "shmem.collect(t, s, 10 * me)": ONES * [[0], [10], [20]],
    "shmem.fcollect(t, s, 4)": 4 * ONES,
    "shmem.sum_reduce(t[:1], s[:1])": ONES,
    "shmem.max_reduce(t, s)": 6000 * ONES,
    "shmem.sum_inscan(t, s, 2)": 2 * np.triu(ONES),
    "shmem.sum_exscan(t, s, 2)": 2 * np.triu(ONES, 1),
    "if me != 1: shmem.fcollect(t, s, 3, ends)": 3 * np.outer([1, 0, 1], [1, 0, 1]),
    "upc.all_broadcast(T, S, 16)": 2 * ONES * [[1], [0], [0]],
    "upc.all_scatter(T, S, 16)": 2 * ONES * [[1], [0], [0]],
    "upc.all_gather(T, S, 16)": 2 * ONES * [1, 0, 0],
    "upc.all_exchange(T, S, 16)": 2 * ONES,
    "upc.all_permute(T, S, order, 24)": 3 * np.roll(EYE, 1, axis=1),
    "upc.all_reduce(T, S)": ONES,
    "shmem.barrier_all(); shmem.free(shmem.zeros(9))": 0 * ONES,
}


@pytest.fixture(scope="module")
def lab(labs):
    lab = labs(3, clean=True)
    lab.run(SETUP)
    return lab


def frame_of(view):
    return view._panels()[0][1]


@pytest.mark.parametrize("call", CASES)
def test_each_pe_gets_its_payload_traced_or_not(lab, call):
    for trace in (True, False):
        run = lab.run(call, trace=trace)
        assert run.collective_traffic.tolist() == (8 * CASES[call]).tolist()
        assert not run.traffic.any()
    if call.startswith("upc") and "reduce" not in call:
        assert run.events.groupby("pe")["bytes"].sum().tolist() == (8 * CASES[call]).sum(0).tolist()


def test_the_views_tell_collectives_from_puts_and_filter_them(lab, tmp_path, drawn):
    lab.run(
        "shmem.p(s[:1], 1, (me + 1) % 3); shmem.barrier_all()\nshmem.broadcast(t, s, 1, 10)"
    ).save(tmp_path / "run.pgas")
    run = pgaslab.load(tmp_path / "run.pgas")
    puts, given = 8 * np.roll(EYE, 1, axis=1), 80 * ONES * [[0], [1], [0]]
    for filters, one_sided, collective in [
        ({}, puts, given),
        ({"phase": 0}, puts, 0 * given),
        ({"phase": 1}, 0 * puts, given),
        ({"variable": "t"}, 0 * puts, given),
        ({"op": "put"}, puts, 0 * given),
        ({"pe": 0}, puts * [[1], [0], [0]], 0 * given),
    ]:
        data = views.traffic(run, **filters).data
        assert data["collective_bytes"].tolist() == collective.ravel().tolist()
        assert data["bytes"].tolist() == (one_sided + collective).ravel().tolist()
    matrix = drawn(views.catalogue.TRAFFIC, run._source().tables())
    assert matrix.summary == "24 B in 3 calls; 240 B in collectives."
    assert matrix.layers["cells"]["bottom"][1] == matrix.layers["collectives"]["top"][2] == 1.5

    phases = frame_of(views.phases(run))
    assert len(phases.layers["shafts"]["ys"]) == 3
    shafts = phases.layers["collective_shafts"]
    assert [[int(y) for y in ys] for ys in shafts["ys"]] == [[1, 0], [1, 2]]
    entered = run.events.query("op == 'broadcast' and pe == 1")["start"].item() * phases.x.scale
    assert all(entered <= begin <= end for begin, end in shafts["xs"])

    bars = frame_of(views.profile(run)).layers["factors"]
    assert bars["pe"][bars["factor"] == "collectives"].tolist() == ["0", "1", "2"]
