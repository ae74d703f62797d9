"""The emulated network really delays. Only its promises of least times are tested by the clock."""

import math
import subprocess
import sys
import time

import numpy as np
import pytest

import pgaslab
from pgaslab import shmem
from pgaslab.host import Network, parse_network

LATENCY, BANDWIDTH = 0.05, 10e6


@pytest.fixture(scope="module")
def lab():
    with pgaslab.Lab(2, emulate="latency=50ms,bandwidth=10MB/s") as lab:
        lab.run("x, big = shmem.zeros(1, int), shmem.zeros(10**6, 'u1')")
        yield lab


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("call", "least"),
    [
        ("shmem.g(x, 1 - me)", LATENCY),
        ("shmem.p(x, 0, 1 - me); shmem.quiet()", LATENCY),
        ("shmem.atomic_fetch_add(x, 0, 1 - me)", LATENCY),
        ("shmem.barrier_all()", LATENCY),
        ("shmem.get(big.copy(), big, 1 - me)", LATENCY + 10**6 / BANDWIDTH),
        ("shmem.get(big[::2].copy(), big[::2], 1 - me)", LATENCY + 10**6 / 2 / BANDWIDTH),
    ],
)
def test_a_remote_operation_takes_the_networks_time(lab, call, least):
    code = f"import time; began = time.monotonic(); {call}; time.monotonic() - began"
    assert min(lab.run(code).values) >= least


@pytest.mark.slow
def test_a_put_that_an_ended_thread_left_on_its_way_is_no_deadlock():
    code = """
import threading
flag = shmem.zeros(1, int)
if me == 0:
    threading.Timer(0.2, shmem.p, (flag, 1, 1)).start()
shmem.wait_until(flag, "==", 1)
shmem.p(flag, 1, 0)
"""
    with pgaslab.Lab(2, emulate="latency=600ms,bandwidth=10MB/s") as lab:
        lab.run(code)
        assert lab.get("flag").tolist() == [[1], [1]]


def overlap():
    x, back = shmem.full(200, 7), np.zeros(200, int)
    began = time.monotonic()
    for k in range(200):
        shmem.get_nbi(back[k : k + 1], x[k : k + 1], 1 - shmem.my_pe())
    shmem.quiet()
    return time.monotonic() - began, set(back.tolist())


def test_non_blocking_operations_overlap(lab):
    for seconds, values in lab.run(overlap).values:
        assert LATENCY <= seconds < 200 * LATENCY / 2 and values == {7}


def arrival():
    """PE 0 puts its clock's reading and makes no other call until PE 1 has it."""
    sent, seen = shmem.zeros(1), shmem.zeros(1)
    if shmem.my_pe() == 0:
        shmem.p(sent, time.monotonic(), 1)
    while not (sent if shmem.my_pe() else seen)[0]:
        time.sleep(0.001)
    if shmem.my_pe():
        shmem.p(seen, 1, 0)
    return time.monotonic() - sent[0]


def test_a_put_lands_late_and_by_itself(lab):
    assert lab.run(arrival, timeout=30).values[1] >= LATENCY


def test_a_put_in_flight_is_no_deadlock_and_a_real_one_is_proved(lab):
    lab.run("shmem.put(big, big, 0) if me else shmem.wait_until(x, '==', 3)\nshmem.p(x, 3, 0)")
    with pytest.raises(pgaslab.DeadlockError):
        lab.run("shmem.wait_until(x, '==', 99)", timeout=30)


def test_a_run_can_be_stopped_in_a_long_transfer(lab):
    with pytest.raises(pgaslab.RunTimeoutError, match="as they were"):
        lab.run("while True: shmem.get(big.copy(), big, 1 - me)", timeout=0.3)
    assert lab.run("shmem.g(big[:1], 1 - me)").values == [0, 0]


@pytest.mark.parametrize(
    ("settings", "network", "label"),
    [
        ("latency=20us,bandwidth=1GB/s", (20e-6, 1e9), "latency 20 µs, bandwidth 1 GB/s"),
        (" bandwidth = 10 Gbit/s", (0, 1.25e9), "latency 0 µs, bandwidth 1.25 GB/s"),
        ("latency=1.5ms", (1.5e-3, math.inf), "latency 1.5 ms"),
        ({"latency": 2, "bandwidth": "1KiB/s"}, (2, 1024), "latency 2 s, bandwidth 1.024 kB/s"),
    ],
)
def test_settings_are_read_and_labelled(settings, network, label):
    found = parse_network(settings)
    assert (found.latency, found.bandwidth) == pytest.approx(network)
    assert str(found) == f"emulated network: {label}" and isinstance(found, Network)


@pytest.mark.parametrize(
    "settings",
    [
        *["", "fast", "jitter=1us", "latency=1us,latency=2us", True, {"latency": math.nan}],
        *["latency=20", "latency=-1us", "latency=1h", "latency=99s"],
        *["bandwidth=1GB", "bandwidth=0B/s"],
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="emulate"):
        parse_network(settings)


def test_a_script_is_delayed_and_labelled(tmp_path):
    (path := tmp_path / "prog.py").write_text(
        "from pgaslab import shmem; import time; x = shmem.zeros(1); began = time.monotonic()\n"
        "shmem.g(x, 1 - shmem.my_pe()); print(time.monotonic() - began >= 0.02)"
    )
    words = [sys.executable, "-m", "pgaslab", "run", "-n", "2", "--emulate", "latency=20ms", path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (
        "True\nTrue\n",
        "Note: emulated network: latency 20 ms.\n",
    )
