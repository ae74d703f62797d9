"""The tests of real peers run where PGASLAB_PEERS names one, or one is installed."""

import os
import subprocess
import sys
import time
import venv
from itertools import groupby

import psutil
import pytest

from pgaslab.measure.bench import offline, report
from pgaslab.measure.bench.comparison import Comparison
from pgaslab.measure.bench.job import started
from pgaslab.measure.bench.peers import find_peers
from pgaslab.measure.bench.plan import OPS, make_plan
from pgaslab.probes.cases import Case


@pytest.fixture(scope="module")
def peers():
    return find_peers() or pytest.skip("neither PGASLAB_PEERS nor this environment has a peer")


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def assert_asleep_and_unreachable(peer):
    others = set(psutil.Process().children(recursive=True))
    with started(peer, 2, 4096) as job:
        job.sample(Case("barrier", 0), 10)
        family = set(psutil.Process().children(recursive=True)) - others
        before = cpu_seconds(family)
        time.sleep(0.5)
        assert cpu_seconds(family) - before < 0.1
        pids = {process.pid for process in family}
        assert [link for link in psutil.net_connections() if link.pid in pids] == []
    assert len(family) >= 3


def test_our_pes_sleep_between_turns():
    assert_asleep_and_unreachable(None)


def test_peers_sleep_between_turns_and_open_no_port_on_this_machine(peers):
    for peer in peers:
        assert_asleep_and_unreachable(peer)


@pytest.mark.slow
def test_peers_do_all_the_work_round_by_round(peers):
    sweep = Comparison(make_plan(2, {"sizes": "8,64K"}, quick=True), peers).run(progress=False)
    assert sweep.notes == []
    names = {"pgaslab", *(peer.name for peer in peers)}
    data = sweep.data.query("loop == 'python' and op != 'copy'")
    assert set(data.op) == set(OPS) - {"copy"}
    for _, point in data.groupby(["op", "bytes"]):
        rounds = groupby(point.itertuples(), lambda row: row.repeat)
        assert [{row.library for row in rows} for _, rows in rounds] == [names] * 3
    assert "vs peer" in report.as_text(sweep)


def test_a_peer_that_cannot_start_is_left_out_with_its_own_words(tmp_path, monkeypatch):
    home = tmp_path / "my peers"
    venv.create(home, symlinks=True)
    monkeypatch.setenv("PGASLAB_PEERS", str(home))
    with pytest.raises(ValueError, match="my peers has no peer"):
        find_peers()

    (next(home.glob("lib/*/site-packages")) / "mpi4py.py").touch()
    (home / "bin" / "mpiexec").write_text("#!/bin/sh\necho the licence has expired >&2; exit 3\n")
    (home / "bin" / "mpiexec").chmod(0o755)
    broken = find_peers(may_listen=True)[:1]
    sweep = Comparison(make_plan(1, {"ops": "barrier"}, quick=True), broken).run(progress=False)
    assert set(sweep.data.library) == {"pgaslab"}
    text = report.as_text(sweep)
    assert "mpi4py ended early: its launcher's status was 3.\n  the licence has expired" in text


def test_a_launcher_runs_with_only_a_loopback_or_not_at_all():
    look = "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[0])"
    look += "; import os; print(os.readlink('/proc/self/ns/net'))"
    command = [sys.executable, "-I", offline.__file__, sys.executable, "-c", look]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if done.returncode:
        assert done.stdout == "" and "--peers-may-listen" in done.stderr
    else:
        address, network = done.stdout.split()
        assert address == "127.0.0.1" and network != os.readlink("/proc/self/ns/net")
