"""Real runs played over networks, against closed forms."""

import re
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pgaslab
from pgaslab.models import network
from pgaslab.models.networks.simulation import Action, Simulation, Step

A, B = 1e-6, 1e9
ARRAYS = """
import time
x, y = shmem.zeros(1 << 16, "u1"), shmem.zeros(1 << 16, "u1")
flag, lock = shmem.zeros(1, "u8"), shmem.new_lock()
right, left = (me + 1) % npes, (me - 1) % npes
"""
M = 1 << 16


@pytest.fixture
def record(labs):
    def run(code, n=4, **options):
        lab = labs(n)
        lab.run(ARRAYS)
        return lab.run(code, timeout=60, **options)

    return run


def play(run, spec, **options):
    return network(spec).replay(run, **{"latency": A, "bandwidth": B, "compute": 0} | options)


def seconds(run, spec, **options):
    """The time less that of the cell's end, where the last PE is heard one hop away."""
    return play(run, spec, **options).seconds - A


def loads(replay):
    used = replay.links[replay.links["bytes"] > 0]
    return {(a, b): nbytes for a, b, nbytes in used[["source", "target", "bytes"]].values}


def test_a_lone_transfer_pays_for_each_hop_both_ways_and_for_its_bytes_once(record):
    for call, path in (("put(x, y, 3)", [0, 1, 2, 3]), ("get(y, x, 3)", [3, 2, 1, 0])):
        replay = play(record(f"if me == 0: shmem.{call}"), "linear:4")
        assert replay.pes["seconds"][0] == approx(6 * A + M / B)
        assert replay.seconds == approx(9 * A + M / B)
        assert loads(replay) == dict.fromkeys(pairwise(path), M)
        assert replay.notes == ("Work is left out.",)


def test_blocking_gets_pay_a_round_trip_each_and_others_share_one(record):
    loop = "for k in range(10): shmem.{}(y[k : k + 1], x[k : k + 1], right)\nshmem.quiet()"
    assert seconds(record(loop.format("get")), "complete:4") == approx(10 * (2 * A + 1 / B))
    assert seconds(record(loop.format("get_nbi")), "complete:4") == approx(2 * A + 10 / B)


def test_messages_take_turns_on_a_link_that_they_share(record):
    shift, gather = record("shmem.put(x, y, right)"), record("if me: shmem.put(x, y, 0)")
    for run, spec, turns in (
        (shift, "crossbar", 1),
        (shift, "bus", 4),
        (gather, "complete", 1),
        (gather, "crossbar", 3),
    ):
        assert seconds(run, spec) == approx(2 * A + turns * M / B)
    wire = play(shift, "bus").links.iloc[0]
    assert (wire["messages"], wire["busy"], wire["queued"]) == approx((4, 4 * M / B, 6 * M / B))


@pytest.mark.slow
@pytest.mark.parametrize("p", [4, 8])
def test_ring_and_tree_collectives_take_their_closed_forms(record, p):
    def step(nbytes):
        """A signal, a request and the data."""
        return 3 * A + nbytes / B

    m, log, meetings = 8192, p.bit_length() - 1, 2 * A
    for call, spec, expected in (
        ("sum_reduce(x, y, m, algorithm='ring')", "crossbar", 2 * (p - 1) * step(m / p)),
        ("sum_reduce(x, y, m, algorithm='tree')", "complete", 2 * log * step(m)),
        ("broadcast(x, y, 1, m, algorithm='tree')", "crossbar", log * step(m)),
        ("broadcast(x, y, 1, m, algorithm='flat')", "crossbar", step((p - 1) * m)),
    ):
        run = record(f"m = {m}; shmem.{call}", p)
        assert seconds(run, spec) == approx(meetings + expected), call


def test_a_ring_reduction_loads_each_link_of_a_ring_alike(record):
    replay = play(record("shmem.sum_reduce(x, y, algorithm='ring')"), "ring:4", latency=0)
    assert loads(replay) == {(pe, (pe + 1) % 4): 2 * 3 * M // 4 for pe in range(4)}
    assert replay.seconds == approx(2 * 3 / 4 * M / B)


def test_a_ring_with_empty_shares_still_takes_every_round(record):
    run = record("shmem.sum_reduce(x, y, 1, algorithm='ring')")
    assert play(run, "complete").notes == ("Work is left out.",)
    assert seconds(run, "complete", bandwidth=np.inf) == approx(2 * A + 6 * 3 * A)


@pytest.mark.parametrize(
    ("algorithm", "hops"), [("auto", 1), ("central", 2), ("dissemination", 3), ("tree", 6)]
)
def test_a_barrier_takes_its_algorithms_rounds(record, algorithm, hops):
    run = record(f"shmem.barrier_all(algorithm={algorithm!r})", 8)
    assert seconds(run, "complete") == approx(hops * A)


def test_a_default_collective_moves_its_data_from_the_real_root(record):
    for size in (8, M):
        replay = play(record(f"shmem.broadcast(x, y, 2, {size})"), "complete")
        assert loads(replay) == {(2, pe): size for pe in (0, 1, 3)}
    for call, each in (("alltoall(x, y)", M // 4), ("sum_reduce(x, y)", M // 2)):
        assert list(loads(play(record(f"shmem.{call}"), "complete")).values()) == [each] * 12


def test_teams_keep_to_their_own_links(record):
    code = """
row, column = shmem.TEAM_WORLD.split_2d(2)
for _ in range(1 + me // 2): shmem.broadcast(x, y, 1, team=row)
shmem.broadcast(x, y, 0, 2000, team=column)
row.destroy(); column.destroy()
"""
    expected = {(1, 0): M, (3, 2): 2 * M, (0, 2): 2000, (1, 3): 2000}
    assert loads(play(record(code), "mesh:2x2")) == expected


def test_a_pipeline_overlaps_however_the_pes_were_scheduled(record):
    code = """
for k in range(1, 6):
    if me: shmem.signal_wait_until(flag, shmem.CMP_GE, k)
    if me < 3: shmem.put_signal(x, y, me + 1, flag, 1, shmem.SIGNAL_ADD)
"""
    replay = play(record(code), "linear:4", latency=0)
    # Five blocks through three links.
    assert replay.seconds == approx((5 + 3 - 1) * (M + 8) / B)


def test_a_wait_for_a_count_needs_every_writer(record):
    code = """
if me == 3: shmem.put(x, y, 0)
if me: shmem.signal_add(flag, 1, 0)
else: shmem.signal_wait_until(flag, shmem.CMP_EQ, 3); shmem.put(x, y, 1)
"""
    assert play(record(code), "complete", latency=0).seconds == approx((2 * M + 8) / B)


def test_a_lock_makes_its_holders_take_turns(record):
    code = "for _ in range(3): shmem.set_lock(lock); shmem.put(x, y, right); shmem.clear_lock(lock)"
    assert play(record(code), "complete", latency=0).seconds == approx(12 * M / B)


def test_a_split_barrier_hides_its_latency_behind_what_lies_between(record):
    split = record("upc.notify(); shmem.get(y, x, right); upc.wait()")
    whole = record("upc.barrier(); shmem.get(y, x, right)")
    assert seconds(split, "complete") == approx(2 * A + M / B)
    assert seconds(whole, "complete") == approx(3 * A + M / B)


def test_work_is_kept_and_waiting_is_not_taken_for_work(record):
    run = record("for pe in (0, 1):\n    time.sleep(0.1 * (me == pe)); shmem.barrier_all()")
    replay = play(run, "complete", compute=1)
    work = replay.pes["work"]
    assert min(work[:2]) > 0.05 > max(work[2:])
    assert 0.9 * sum(work[:2]) < replay.seconds < run.seconds + 4 * A
    assert play(run, "complete", compute=0.5).pes["work"].tolist() == approx(work / 2)


def test_pes_may_share_nodes_leave_some_idle_or_be_placed(record):
    run = record("shmem.put(x, y, right)")
    shared, spare = play(run, "linear:2"), play(run, "ring:8")
    assert loads(shared) == {(0, 1): M, (1, 0): M}
    assert "4 PEs share 2 nodes" in shared.notes[0]
    assert "on 4 of the 8 nodes" in spare.notes[0]
    assert play(run, "hypercube").network.spec == "hypercube:2"
    assert sum(loads(play(run, "hypercube:2")).values()) == 6 * M
    assert sum(loads(play(run, "hypercube:2", placement=[0, 1, 3, 2])).values()) == 4 * M


def test_an_untraced_run_has_its_bytes_and_says_that_it_is_rough(record):
    replay = play(record("shmem.put(x, y, right); shmem.barrier_all()", trace=False), "ring")
    assert loads(replay) == {(pe, (pe + 1) % 4): M for pe in range(4)}
    assert "not traced" in replay.notes[0]


def test_dropped_events_keep_their_bytes_and_their_round_trips(record):
    code = "shmem.sync_all()\nfor k in range(200): shmem.g(x[:1], right)"
    whole, cut = play(record(code), "ring"), play(record(code, events=200), "ring")
    assert "dropped 600 events" in cut.notes[0]
    assert loads(cut) == loads(whole)
    assert cut.seconds == approx(whole.seconds)


def test_a_compiled_loops_reads_each_pay_a_round_trip(record):
    code = """
A = upc.shared(400, block="*")
@jit(opt=0)
def total(A, first):
    s = 0.0
    for i in range(first, first + 100):
        s += A[i]
    return s
"""
    record(code, 2)
    replay = play(record("if me == 0: total(A, 200)", 2), "complete")
    assert replay.seconds == approx(100 * (2 * A + 8 / B) + A)
    assert "Compiled loops only counted 100 remote accesses" in replay.notes[0]


def test_a_saved_run_replays_as_it_did(record, tmp_path):
    run = record("shmem.put(x, y, right); shmem.broadcast(x, y, 3)")
    run.save(tmp_path / "run.pgas")
    before, after = (
        play(r, "torus", compute=1) for r in (run, pgaslab.load(tmp_path / "run.pgas"))
    )
    assert after.seconds == before.seconds
    assert after.links.equals(before.links)
    assert "modelled" in repr(after)
    old = pgaslab.load(Path(__file__).parents[1] / "results/saved/run-1.pgas")
    remote = old.traffic.sum() - old.traffic.trace()
    assert play(old, "bus").links["bytes"].sum() >= remote > 0


def test_waits_that_form_a_cycle_end_the_replay_all_the_same():
    played = Simulation(network("complete:2"), [0, 1], A, B)
    played.play(
        [[Step(Action.AWAIT, token=1 - pe), Step(Action.SEND, 1 - pe, 0, pe)] for pe in (0, 1)]
    )
    assert played.abandoned == 1
    assert max(pe.now for pe in played.pes) == approx(A)


def test_bad_arguments_are_refused_with_their_cause(record, labs):
    run, net = record("pass"), network("ring:4")
    assert net.replay(run, latency="2us", bandwidth="8Gbit/s").bandwidth == 1e9
    for options, words in (
        ({"latency": -1}, "^latency must be from 0"),
        ({"latency": "soon"}, "not a latency"),
        ({"bandwidth": 10}, "bytes a second"),
        ({"compute": -1}, "0 or more"),
        ({"placement": [0, 1]}, "each of 4 PEs"),
        ({"placement": [0, 1, 2, 4]}, "no node 4"),
    ):
        with pytest.raises(ValueError, match=words):
            net.replay(run, **options)
    with pytest.raises(TypeError, match="takes a Run, not Lab"):
        net.replay(labs(4))
    with pytest.raises(pgaslab.PEError) as failure:
        record("1 / me")
    with pytest.raises(ValueError, match="did not finish"):
        net.replay(failure.value.run)


def test_a_checked_run_says_that_its_work_is_not_the_programs_alone(record):
    assert "checker's time" in play(record("shmem.put(x, y, right)", check=True), "ring").notes[0]


@pytest.mark.slow
def test_the_examples_in_the_docs_run(labs, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/networks.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    lab = labs(4)
    monkeypatch.setattr(pgaslab, "Lab", lambda n: nullcontext(lab))
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert (tmp_path / "route.pdf").exists()


@pytest.mark.parametrize("trace", [True, False])
def test_upcs_collectives_load_the_links_of_their_roots_and_permutations(record, trace):
    record("S, T = upc.shared(64, 'u1', 16), upc.shared(64, 'u1', 16)")
    for call, pairs in {
        "all_broadcast(T, S.ptr(32), 4)": [(2, 0), (2, 1), (2, 3)],
        "all_scatter(T, S.ptr(48), 4)": [(3, 0), (3, 1), (3, 2)],
        "all_gather(T.ptr(16), S, 4)": [(0, 1), (2, 1), (3, 1)],
        "all_permute(T, S, [3, 1, 0, 2], 4)": [(0, 3), (2, 0), (3, 2)],
    }.items():
        run = record(f"upc.{call}", trace=trace)
        assert loads(play(run, "complete:4")) == dict.fromkeys(pairs, 4), call


def test_a_prefix_reduction_loads_the_links_as_its_layout_requires(record):
    code = "S = upc.shared(400, block={!r})\nfor _ in range(2): upc.all_prefix_reduce(S, S)"
    totals = {(a, b): 2 * 8 for b in range(4) for a in range(b)}
    assert loads(play(record(code.format("*")), "complete:4")) == totals
    # A thread reads 25 elements of its quarter from each other one, and writes them back.
    cyclic = {(a, b): 2 * 400 + totals.get((a, b), 0) for a in range(4) for b in range(4) if a != b}
    assert loads(play(record(code.format(1)), "complete:4")) == cyclic
