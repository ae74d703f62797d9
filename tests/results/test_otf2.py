"""An OTF2 export, read back with the format's own library."""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

import pgaslab
from pgaslab.cli import main

# The library has wheels only for Python 3.11 and before, and the quick tier runs on later ones too.
pytestmark = pytest.mark.slow

PROGRAM = """\
x, count, lock = shmem.zeros(100), shmem.zeros(1, "i8"), shmem.new_lock()
A, right = upc.shared(12, block=2), (me + 1) % npes
with pgaslab.region("größe"):
    shmem.put(x[: 10 + me], np.ones(10 + me), right)
    shmem.get_nbi(np.empty(5), x[50:55], right)
    shmem.quiet()
    shmem.atomic_fetch_add(count, 1, 0)
    shmem.barrier_all()
shmem.set_lock(lock)
shmem.clear_lock(lock)
shmem.broadcast(x[:4], x[4:8], 2)
team = shmem.TEAM_WORLD.split_strided(0, 2, 2)
if me != 1: shmem.broadcast(x[:4], x[4:8], 1, team=team)
A[me] = A[11 - me]
upc.barrier()
"""


@pytest.fixture(scope="module")
def run(labs):
    pytest.importorskip("otf2")
    return labs(3).run(PROGRAM)


def read(anchor):
    """Give the description, and each PE's records. Each location's must nest, in order of time."""
    import _otf2
    import otf2

    records, stacks, times = defaultdict(list), defaultdict(list), defaultdict(int)
    with otf2.reader.open(str(anchor)) as archive:
        assert archive.timer_resolution == 10**9
        for location, event in archive.events:
            assert event.time >= times[location]
            times[location], kind = event.time, type(event).__name__
            if kind == "Enter":
                stacks[location].append(event.region)
            elif kind == "Leave":
                assert stacks[location].pop() is event.region
            records[int(location.group.name.removeprefix("PE "))].append((kind, event))
        assert not any(stacks.values())
        return _otf2.Reader_GetDescription(archive.handle), records


def of(records, *kinds):
    return [event for kind, event in records if kind in kinds]


def test_the_archive_has_the_runs_calls_transfers_and_times(run, tmp_path):
    run.export(tmp_path / "a.b.otf2")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.b", "a.b.def", "a.b.otf2"]
    _, records = read(tmp_path / "a.b.otf2")
    traffic = np.zeros((3, 3), int)
    for pe, own in records.items():
        for event in of(own, "RmaPut", "RmaGet", "RmaAtomic"):
            traffic[pe, event.remote] += getattr(event, "bytes", None) or event.bytes_sent
        entered = {event.region.name: event for event in of(own, "Enter")}
        calls = Counter(run.events.query("pe == @pe and op != 'region'")["op"])
        calls.update(["run", "größe", "barrier_all", "upc_barrier", "end"])
        assert Counter(event.region.name for event in of(own, "Enter")) == calls
        arrival = run.phases.query("pe == @pe and line == 8")["arrive"].item()
        assert entered["barrier_all"].time == pytest.approx(arrival * 1e9, abs=1)
        assert [at.line_number for at in entered["get_nbi"].attributes.values()] == [5]
        assert of(own, "RmaPut")[0].win.name == "x"
        started = {event.matching_id for event in of(own, "RmaPut", "RmaGet", "RmaAtomic")}
        done = of(own, "RmaOpCompleteBlocking", "RmaOpCompleteNonBlocking")
        assert sorted(event.matching_id for event in done) == sorted(started)
        locking = [kind for kind, _ in own if kind.endswith("Lock")]
        assert locking == ["RmaRequestLock", "RmaAcquireLock", "RmaReleaseLock"]
        roots = [
            event.win.location(event.root).name
            for event in of(own, "RmaCollectiveEnd")
            if "BCAST" in str(event.collective_op)
        ]
        assert roots == ["PE 2"] * (1 if pe == 1 else 2)
    assert np.array_equal(traffic, run.traffic)


def test_upcs_collectives_have_their_roots(labs, tmp_path):
    labs(3).run("""
        S, T = upc.shared(18, block=6), upc.shared(18, block=6)
        upc.all_broadcast(T, S.ptr(12), 8)
        upc.all_scatter(T, S.ptr(6), 8)
        upc.all_gather(T.ptr(12), S, 8)
        upc.all_reduce(T.ptr(6), S)""").export(tmp_path / "a.otf2")
    _, records = read(tmp_path / "a.otf2")
    for pe in range(3):
        roots = [
            each.win.location(each.root).name
            for each in of(records[pe], "RmaCollectiveEnd")
            if re.search("BCAST|GATHER|SCATTER|REDUCE", str(each.collective_op))
        ]
        assert roots == ["PE 2", "PE 1", "PE 2", "PE 1"]


def test_a_collective_has_the_bytes_that_each_pe_gave_and_got(run, labs, tmp_path):
    labs(3).run("""
        x, y = shmem.zeros(30), shmem.zeros(30)
        S, T = upc.shared(18, block=6), upc.shared(18, block=6)
        for root in (2, 0): shmem.broadcast(x, y, root, root + 1)
        shmem.collect(x, y, me)
        if ends := shmem.TEAM_WORLD.split_strided(0, 2, 2): shmem.fcollect(x, y, 5, ends)
        upc.all_gather(T, S, 16)
        upc.all_scatter(T, S, 8)""").export(tmp_path / "a.otf2")
    _, records = read(tmp_path / "a.otf2")
    ends = [
        [
            each
            for each in of(records[pe], "RmaCollectiveEnd")
            if re.search("BCAST|GATHER|SCATTER", str(each.collective_op))
        ]
        for pe in range(3)
    ]
    assert [[each.bytes_sent for each in own] for own in ends] == [
        [0, 24, 0, 80, 16, 24],
        [0, 0, 24, 16, 0],
        [72, 0, 48, 80, 16, 0],
    ]
    assert [[each.bytes_received for each in own] for own in ends] == [
        [24, 8, 24, 80, 48, 8],
        [24, 8, 24, 0, 8],
        [24, 8, 24, 80, 0, 8],
    ]


def test_calls_that_overlap_get_lanes_of_their_own(run, tmp_path):
    events = run._trace.events.copy()
    events["start"], events["end"] = (
        np.arange(len(events)) * 1e-6,
        np.arange(3, len(events) + 3) * 1e-6,
    )
    replace(run, _trace=replace(run._trace, events=events)).export(tmp_path / "a.otf2")
    _, records = read(tmp_path / "a.otf2")
    assert sum(len(of(own, "Enter")) for own in records.values()) == len(events) + 3 * 4


def test_what_a_run_lacks_and_its_error_are_in_the_description(run, labs, tmp_path):
    code = "x = shmem.zeros(1)\nfor k in range(99): shmem.p(x, k, 0)\n1 / (1 - me)"
    with pytest.raises(pgaslab.PEError) as failed:
        labs(2).run(code, events=10)
    with pytest.warns(UserWarning, match="were dropped"):
        failed.value.run.export(tmp_path / "folder", "otf2")
    description, _ = read(tmp_path / "folder" / "traces.otf2")
    assert "were dropped" in description and "ZeroDivisionError" in description


def test_an_archive_replaces_an_older_one_and_nothing_else(run, labs, tmp_path):
    run.export(tmp_path / "a.otf2")
    labs(2).run("pass").export(tmp_path / "a.otf2")
    assert sorted(read(tmp_path / "a.otf2")[1]) == [0, 1]
    (tmp_path / "a" / "thesis.tex").write_text("mine")
    (tmp_path / "b").mkdir()
    for name in ("a.otf2", "b.otf2"):
        with pytest.raises(FileExistsError, match="which is taken"):
            run.export(tmp_path / name)
    assert (tmp_path / "a" / "thesis.tex").exists() and len(list(tmp_path.iterdir())) == 4


def test_the_command_exports_a_saved_run(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run.save("a.pgas")
    assert main(["export", "a.pgas", "a.otf2"]) == main(["export", "a.pgas", "a.csv"]) == 0
    assert sorted(read("a.otf2")[1]) == [0, 1, 2] and "größe" in (tmp_path / "a.csv").read_text()
    with pytest.raises(SystemExit):
        main(["export", "a.pgas", "a.pgas", "--format", "csv"])
    assert "would replace a.pgas" in capsys.readouterr().err


def test_without_the_library_the_error_names_the_extra(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "otf2", None)
    monkeypatch.delitem(sys.modules, "pgaslab.results.otf2", raising=False)
    with pytest.raises(ImportError, match=r"pgaslab\[otf2\]"):
        run.export(tmp_path / "a.otf2")
    assert not list(tmp_path.iterdir())
