"""`%pgas`, a terminal's IPython, and kernels that die."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pgaslab.host.machine import usable_cores


def test_start_restart_status_and_stop(own_kernel):
    run = own_kernel.run
    assert "No lab is running" in run("%pgas status").text
    assert "%pgas start" in run("%shmem_heap").text
    assert (
        run("%pgas start -n 2 --heap 64 mb").text == "Started a lab of 2 PEs with 64 MiB heaps.\n"
    )
    run("%%spmd\nx = shmem.ones(128)")
    assert run("%pgas start -n 2 --heap 64M").text.startswith("Already running")
    assert not run("%pgas start --heap 1g").ok
    assert "1 KiB of 64 MiB" in run("%pgas status").text

    error = run("%%spmd\nimport os\nif me: os.abort()").error
    assert error.startswith("PECrashError: PE 1 was killed by SIGABRT")
    assert "crashed" in run("%pgas status").text
    assert own_kernel.value("y = %shmem_get x\nint(y.sum())") == "256"

    assert run("%pgas restart -n 5").text == "Restarted as a lab of 5 PEs with 64 MiB heaps.\n"
    assert run("%%spmd\n'x' in globals()").text == "[PEs 0-4] False\n"
    assert ("Note: " in run("%pgas status").text) or usable_cores() >= 5
    assert own_kernel.value("'px' in get_ipython().magics_manager.magics['cell']") == "False"
    assert "--no-trace" in run("%%spmd --help\n1").text
    assert "--heap" in run("%pgas start --help").text
    assert "%shmem_put" in run("%pgas help").text

    assert run("%pgas stop").ok
    assert own_kernel.value("import pgaslab; repr(pgaslab.current())") == "'None'"
    assert not psutil.Process(own_kernel.pid).children()


def test_a_cell_after_an_idle_stop_starts_afresh_and_says_so(own_kernel):
    own_kernel.run("%env PGASLAB_IDLE_MINUTES=0.002\n%pgas start -n 1\n%env PGASLAB_IDLE_MINUTES=")
    while psutil.Process(own_kernel.pid).children():
        time.sleep(0.05)
    text = own_kernel.run("%%spmd\nnpes").text
    assert "idle for too long" in text
    assert text.endswith("[PE 0] 1\n")


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("moment", ["importing", "forking", "running", "restart"])
def test_nothing_outlives_the_kernel_and_other_labs_go_on(own_kernel, labs, moment):
    other = labs(2)
    other.run("x = shmem.full(1, 7, 'i8')")
    kernel = psutil.Process(own_kernel.pid)
    own_kernel.send("""%%spmd -n 3
import itertools, subprocess
x = shmem.ones(1 << 20)
subprocess.Popen(["sleep", "600"])
shmem.barrier_all()
sum(itertools.repeat(1))
""")
    wanted = {"importing": 2, "forking": 4}.get(moment, 9)
    while len(family := kernel.children(recursive=True)) < wanted:
        time.sleep(0.005)
    groups = {child.pid for child in kernel.children()}
    if moment == "restart":
        own_kernel.manager.restart_kernel()
    else:
        os.killpg(own_kernel.pid, signal.SIGKILL)

    def left():
        files = [each for each in own_kernel.temporary.iterdir() if "ipykernel" not in each.name]
        return files + [p for p in psutil.process_iter() if alive(p) and group_of(p) in groups]

    deadline = time.monotonic() + 30
    while left() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not left()
    assert not any(map(alive, family))
    assert other.run("int(shmem.g(x, 1 - me))").values == [7, 7]


def group_of(process):
    try:
        return os.getpgid(process.pid)
    except ProcessLookupError:
        return None


def test_a_terminal_shows_the_same_plain_messages(tmp_path):
    cells = [
        "%load_ext pgaslab",
        "%%spmd -n 2\nprint('hello')\nif me: 1 / 0",
        "%%spmd\nif me: shmem.barrier_all()",
        "%%spmd\nfrom IPython.display import HTML\nif me: display(HTML('<b>x</b>'))\nme + 40",
    ]
    program = f"for cell in {cells!r}: get_ipython().run_cell(cell, store_history=True)"
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "--ipython-dir", tmp_path, "-c", program],
        capture_output=True,
        text=True,
        timeout=100,
        check=True,
    )
    for words in ("hello", "ZeroDivisionError: division", "no PE can go on", "[PE 1] 41", "HTML"):
        assert words in done.stdout
    assert done.stdout.count("File") == 1
    assert ".py" not in done.stdout + done.stderr
