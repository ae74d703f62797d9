"""Starts that fail, and hosts, links and processes that go away."""

import os
import signal
import sys

from tests.hosts import FRONT

HELPER = os.path.join(os.path.dirname(sys.executable), "hydra_pmi_proxy")
START = "lab = pgaslab.Lab(hosts='node1,node2', n=2)"
BUSY = """
future = lab.submit('''
x = shmem.full(8, me + 1)
while True:
    shmem.g(x[:1], 1 - me)
    shmem.barrier_all()''')
while (trace := lab._feed.trace(1)) is None or not trace.traffic.any(axis=1).all():
    time.sleep(0.02)
"""


def test_a_host_that_ssh_cannot_reach_is_named(notebook, site):
    failed = notebook.attempt("%pgas start --hosts node1,node3")
    assert failed.kind == "PgasError"
    assert "no PE started on node3" in failed.message
    assert "Connection refused" in failed.message
    site.assert_clean()


def test_a_host_with_another_version_or_no_mpi_is_named(open_notebook, site):
    notebook = open_notebook(PYTHONPATH="/dev/shm/own")

    def start_with(startup):
        script = "mkdir -p /dev/shm/own && cat > /dev/shm/own/sitecustomize.py"
        site.run("node2", "sh", "-c", script, input=startup, check=True)
        return notebook.attempt(START).message

    try:
        older = start_with("import pgaslab.version as v; v.VERSION = '0.0.7'")
        assert "node2 has pgaslab 0.0.7" in older
        assert "node2 has no mpi4py" in start_with("import sys; sys.modules['mpi4py'] = None")
        assert "node2 lacks" in start_with("import sys; sys.modules['pgaslab'] = None")
        site.assert_clean()
    finally:
        notebook.close()
        site.run("node2", "rm", "-r", "/dev/shm/own")


def test_a_killed_pe_is_named_with_its_host_and_its_heap_stays(notebook, site):
    notebook(START + BUSY)
    site.run("node2", "sh", "-c", f"kill -9 {notebook('lab.pids[1]').value}", check=True)
    crash = notebook.attempt("future.result(60)")
    assert (crash.kind, crash.pes) == ("PECrashError", [1])
    assert "PE 1 was killed by SIGKILL (Killed) on host node2" in crash.message
    assert notebook("lab.get('x', index=0).tolist()").value == [1, 2]
    notebook("lab.restart()" + BUSY)
    os.kill(notebook.process.pid, signal.SIGKILL)
    site.assert_clean()


def test_a_cut_link_ends_the_run_and_both_sides_clean_up(notebook, site):
    notebook(START + BUSY)
    site.hosts.cut("node2")
    try:
        crash = notebook.attempt("future.result(60)")
        assert crash.kind == "PECrashError"
        assert "host node2 (PE 1) was lost" in crash.message
        assert notebook("lab.get('x', 0, index=0)").value == 1
        assert "node2 was lost" in notebook.attempt("lab.get('x', 1)").message
        notebook("lab.stop()")
        # Hydra's own helper on the lost host stays until it has a link to learn more by.
        assert site.until(lambda: all(x.startswith(HELPER) for x in site.leftovers()))
    finally:
        site.hosts.mend("node2")
    site.assert_clean()


def test_a_link_between_two_hosts_is_missed_while_the_notebook_reaches_both(notebook, site):
    def isolate(state):
        for host in ("node1", "node2"):
            site.run(FRONT, "bridge", "link", "set", "dev", host, "isolated", state, check=True)

    notebook(START + BUSY)
    isolate("on")
    try:
        message = notebook.attempt("future.result(60)").message
        assert "link between hosts node" in message
        notebook("lab.stop()")
    finally:
        isolate("off")
    site.assert_clean()
