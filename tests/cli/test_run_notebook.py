"""`pgaslab run notebook.ipynb`: what Run All gives, and an exit status."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from pgaslab.cli import course
from tests.hosts import local_mpiexec

pytestmark = pytest.mark.slow


def write(path, cells):
    made = []
    for cell in cells:
        source, *tags = [cell] if isinstance(cell, str) else cell
        kind = "markdown" if source.startswith("##") else "code"
        made.append({"cell_type": kind, "metadata": {"tags": tags}, "source": source})
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"cells": made, "metadata": {}}))
    return path


def run(shell, cells, *flags):
    return shell.call("run", *flags, write(shell.folder / "a.ipynb", cells))


STUDY = [
    "## A study",
    "%load_ext pgaslab\n%matplotlib inline\n%pgas start -n 4\nimport numpy as np, beside",
    "image, words = np.arange(12.0).reshape(6, 2), open('words.txt').read().split()\n"
    "def scaled(x):\n    return x * beside.FACTOR",
    "%pgas affinity",
    "%%spmd -n 4 --share image --scatter words --push scaled --gather image,lengths --out run\n"
    "image.local[:] = scaled(image.local)\nlengths = [len(word) for word in words]\nnpes",
    "%%spmd --vary n=1,2 --repeats 1 --out timed\nnp.ones(n)",
    ("%%spmd\n1 / 0", "raises-exception"),
    ("input()", "skip-execution"),
    "import matplotlib.pyplot as plt\nplt.plot(lengths)\nplt.show()\nplt.plot(lengths);",
    "assert not plt.get_fignums() and list(timed.data.n) == [1, 2]\n"
    "np.savez('results', image=image, lengths=lengths, pes=run.values)\nsum(lengths)",
    "%%spmd --step\nshmem.barrier_all()\nif me: print('the end', npes)",
]


def test_every_cell_runs_on_the_commands_lab(shell):
    folder = write(shell.folder / "work/study.ipynb", STUDY).parent
    (folder / "words.txt").write_text("to be or not")
    (folder / "beside.py").write_text("FACTOR = 3")
    done = shell.call("run", "-n", 2, "work/study.ipynb")
    assert done.returncode == 0, done.stderr
    with np.load(folder / "results.npz") as saved:
        assert saved["image"].ravel().tolist() == list(range(0, 36, 3))
        assert (saved["lengths"].tolist(), saved["pes"].tolist()) == ([2, 2, 2, 3], [2, 2])
    assert "Out[10]: 9" in done.stdout and "[PE 1] the end 2" in done.stdout
    assert '"<cell 7>", line 2' in done.stderr and "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("cell", "status", "words"),
    [
        ("%%spmd -n 2\nx = 1\nx / (1 - me)", 1, ["PE 1 raised", '"<cell 2>", line 3', "cell 2 f"]),
        ("x = 1\nx / 0", 1, ["In[2]", "x / 0", "ZeroDivisionError", "cell 2 failed"]),
        ("# first\n%%spmd\nme", 1, ["must be the cell's first line", "cell 2 failed"]),
        ("import sys; sys.exit(3)", 3, []),
        ("exit()", 0, []),
    ],
)
def test_a_failure_ends_the_job(shell, cell, status, words):
    done = run(shell, ["## Text", cell, "print('too far')"])
    assert done.returncode == status and "too far" not in done.stdout
    assert [word for word in words if word not in done.stderr] == []
    assert "pgaslab/" not in done.stderr and bool(done.stderr) == bool(words)


def test_a_background_cell_is_waited_for_and_its_failure_counts(shell):
    late = "%%spmd -n 1 --background\nimport time; time.sleep(0.5); 1 / 0"
    done = run(shell, [(late, "raises-exception"), late])
    assert done.returncode == 1 and done.stdout.count("PE 0 raised ZeroDivisionError") == 2
    assert done.stderr.endswith("pgaslab run: cell 2 failed in the background.\n")


RACE = "x = shmem.zeros(1)\nshmem.put(x, 1.0, 0)"


@pytest.mark.parametrize(
    ("own", "flags", "status"), [("--check --shake 7", ["--shake", 1], 0), ("", ["--check"], 1)]
)
def test_only_the_commands_check_fails_the_job(shell, own, flags, status):
    done = run(shell, [f"%%spmd -n 2 {own}\n{RACE}", "%%spmd\n'last'"], *flags)
    assert done.returncode == status and "race" in done.stdout and "'last'" in done.stdout
    assert ["seed 7" in done.stdout, "seed 1" in done.stdout] == [bool(own)] * 2


def test_one_size_cannot_stand_for_two(shell):
    done = run(shell, ["%pgas start -n 2", "%pgas start --fresh -n 3"], "-n", 1)
    assert done.returncode == 1 and "asks for 2 PEs and now for 3" in done.stderr


def test_an_interrupt_ends_the_job_even_where_a_cell_may_fail(shell):
    spins = "%%spmd -n 1\nopen('began', 'w').close()\nwhile True: pass"
    path = write(shell.folder / "a.ipynb", [(spins, "raises-exception"), "print('too far')"])
    job = shell.start("run", path)
    shell.until((shell.folder / "began").exists)
    family = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(signal.SIGINT)
    done = shell.finish(job)
    assert done.returncode == 130 and "too far" not in done.stdout
    shell.expect_gone(family)


def test_the_timeout_is_for_the_whole_notebook(shell):
    done = run(shell, ["import time; time.sleep(600)"], "--timeout", 0.5)
    assert done.returncode == 124 and "has not ended after 0.5 s" in done.stderr


def test_the_lab_may_be_an_mpi_job_but_the_command_may_not(shell):
    cell = "%%spmd -n 3\nfrom mpi4py import MPI\nMPI.COMM_WORLD.size"
    done = run(shell, [cell], "--launcher", "mpi", "-n", 2)
    assert done.returncode == 0 and done.stdout.endswith("[PEs 0, 1] 2\n"), done.stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    job = local_mpiexec([0, 0], "-m", "pgaslab", "run", "a.ipynb", cwd=shell.folder, **pipes)
    done = shell.finish(job)
    assert done.returncode and "each rank would run the whole notebook" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--trace", "a.pgas", "a.ipynb"], "run.save"),
        (["a.ipynb", "-n", 2], "Put -n before its name"),
        (["--hosts", "a,b", "-n", 2, "a.py"], "--hosts a,b is for a notebook"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(shell, words, cause):
    write(shell.folder / "a.ipynb", ["print('ran')"])
    done = shell.call("run", *words)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


PROGRAM = """#include <shmem.h>
#include <stdio.h>
#include "ten.h"
long inbox = -1;
int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe();
    shmem_long_p(&inbox, TEN * me + PLUS, 1 - me);
    shmem_barrier_all();
    printf("%d got %ld, %d %s\\n", me, inbox, argc, argv[argc - 1]);
    shmem_finalize();
}"""
KERNEL = """%%spmd --lang c
#include <shmem.h>
void pass_on(double *to, double value) {
    shmem_double_p(to, value, 1 - shmem_my_pe());
}"""


@pytest.mark.linux
def test_cells_in_c_run_among_the_others(shell):
    cells = [
        "plus = 3 - 2",
        "%%spmd -n 2\nx = shmem.zeros(1)",
        f"%%spmd --lang c --cflags -DPLUS={{plus}} --args 'two words' $plus\n{PROGRAM}",
        KERNEL,
        "%%spmd\npass_on(x, me + 0.5)",
        "%%spmd\nfloat(x[0])",
    ]
    (write(shell.folder / "work/c.ipynb", cells).parent / "ten.h").write_text("#define TEN 10")
    done = shell.call("run", "work/c.ipynb")
    assert done.returncode == 0, done.stderr
    wanted = {"[PE 0] 0 got 11, 3 1", "[PE 1] 1 got 1, 3 1", "[PE 0] 1.5", "[PE 1] 0.5"}
    assert wanted <= set(done.stdout.splitlines())


def test_a_lesson_runs_as_it_stands(shell):
    (lesson,) = Path(course.source()).glob("03-*.ipynb")
    done = shell.call("run", lesson)
    assert done.returncode == 0 and done.stdout.endswith("Stopped the lab.\n"), done.stderr
