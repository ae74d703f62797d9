"""`pgaslab run notebook.ipynb`: the same result as in a lab, or a refusal before anything runs."""

import argparse
import json
import subprocess
from pathlib import Path

import pytest

import pgaslab
from pgaslab.cli import course, notebook
from pgaslab.magics.spmd import PARSER
from tests.hosts import local_mpiexec


def write(path, cells):
    made = []
    for cell in cells:
        source, *tags = [cell] if isinstance(cell, str) else cell
        kind = "markdown" if source.startswith("##") else "code"
        made.append({"cell_type": kind, "metadata": {"tags": tags}, "source": source})
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"cells": made, "metadata": {}}))
    return path


def read(path, **options):
    given = {"skip": None, "check": False, "shake": None, "timeout": None} | options
    return notebook.read(str(path), argparse.Namespace(**given))


RING = [
    "## A ring",
    "%load_ext pgaslab\n%pgas start -n 3\nstep, unused = 5 << 1, print('the notebook')",
    "%%spmd --push step --out run\nbox = shmem.zeros(1, 'i8')\n"
    "shmem.put_nbi(box, np.array([step * me]), (me + 1) % npes, ctx=(c := shmem.Ctx.create()))\n"
    "me = 'spoilt'\n'quiet';  # so",
    "print(run)",
    "%%spmd --no-trace\nint(box[0]) + int(open('data.txt').read())",
    "%pgas stop",
]


def ring_in(folder):
    (write(folder / "work/ring.ipynb", RING).parent / "data.txt").write_text("100")
    return "work/ring.ipynb"


@pytest.mark.slow
def test_cells_run_as_in_a_lab(shell):
    done = shell.call("run", ring_in(shell.folder))
    assert sorted(done.stdout.splitlines()) == ["[PE 0] 120", "[PE 1] 100", "[PE 2] 110"]
    assert done.returncode == 0 and "Running 2 %%spmd cells on 3 PEs. Left out: 3" in done.stderr


@pytest.mark.slow
def test_cells_are_checked_shaken_and_traced(shell, either_path):
    flags = ("--check", "--shake", 1, "--trace", "ring.pgas")
    done = shell.call("run", "-n", 2, *flags, ring_in(shell.folder))
    assert sorted(done.stdout.splitlines()) == ["[PE 0] 110", "[PE 1] 100"]
    assert done.returncode == 0 and "where the notebook's lab has 3" in done.stderr
    run = pgaslab.load(shell.folder / "ring.pgas")
    (put,) = run.events.query("pe == 0 and peer == 1").itertuples()
    assert (put.file, put.line, run.phases.phase.nunique()) == ("<cell 3>", 3, 2)
    assert set(run.phases.query("phase == 0").line) == {5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("x = 1\nx / (1 - me)", ["PE 1 failed", '"<cell 2>", line 3', "x / (1 - me)"]),
        ("if me:\n    shmem.barrier_all()", ["barrier_all()", "cell 2, line 3"]),
        ("if me:\n    exit()", ["PE 1 failed", '"<cell 2>", line 3', "global_exit"]),
        ("x = (", ['"<cell 2>", line 2', "SyntaxError"]),
    ],
)
def test_an_error_names_its_cell_and_line(shell, cell, words):
    write(shell.folder / "a.ipynb", ["## Text", f"%%spmd\n{cell}", "%%spmd\nshmem.barrier_all()"])
    done = shell.call("run", "-n", 2, "a.ipynb")
    assert done.returncode == 1 and "pgaslab/" not in done.stderr
    assert [word for word in words if word not in done.stderr] == []


@pytest.mark.slow
def test_under_mpiexec_the_ranks_are_one_job(shell):
    def launch(*words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        job = local_mpiexec([0, 0], "-m", "pgaslab", "run", *words, cwd=shell.folder, **pipes)
        return shell.finish(job)

    done = launch(ring_in(shell.folder))
    assert (done.returncode, sorted(done.stdout.splitlines())) == (0, ["[PE 0] 110", "[PE 1] 100"])
    write(shell.folder / "a.ipynb", ["%%spmd\n1 / (1 - me)", "%%spmd\nprint('too far')"])
    done = launch("-n", "2", "a.ipynb")
    assert done.returncode and "too far" not in done.stdout and "pgaslab/" not in done.stderr
    assert "PE 1 failed" in done.stderr and '"<cell 1>", line 2' in done.stderr
    done = launch("-n", "3", "a.ipynb")
    assert done.returncode and "the launcher has started 2 PEs" in done.stderr


PROGRAM = """#include <shmem.h>
#include <stdio.h>
#include "ten.h"
long inbox = -1;
int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe();
    shmem_long_p(&inbox, TEN * me + PLUS, 1 - me);
    WAIT;
    printf("%d got %ld, %d %s\\n", me, inbox, argc, argv[argc - 1]);
    shmem_finalize();
    return me * STATUS;
}"""
KERNEL = """%%spmd --lang c
#include <shmem.h>
void pass_on(double *to, double value) {
    shmem_double_p(to, value, 1 - shmem_my_pe());
}"""


def in_c(folder, wait="shmem_barrier_all()", status=0):
    line = f"%%spmd --lang c --cflags -DWAIT={wait} --std=c11 -DSTATUS={status}"
    cells = [
        "%%spmd -n 2\nx = shmem.zeros(1)",
        f"{line} -DPLUS=1 --args -n 'two words' --out run\n{PROGRAM}",
        KERNEL,
        f"{line} -DPLUS=2 --args 'two words'\n{PROGRAM}",
        "%%spmd\npass_on(x, me + 0.5)",
        "%%spmd\nfloat(x[0])",
    ]
    (write(folder / "work/c.ipynb", cells).parent / "ten.h").write_text("#define TEN 10")
    return "work/c.ipynb"


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize("how", ["alone", "checked", "mpiexec"])
def test_cells_in_c_run_among_the_others(shell, how):
    path = in_c(shell.folder)
    if how == "mpiexec":
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        job = local_mpiexec([0, 0], "-m", "pgaslab", "run", path, cwd=shell.folder, **pipes)
        done = shell.finish(job)
    else:
        flags = ("--check", "--shake", 1, "--trace", "c.pgas") if how == "checked" else ()
        done = shell.call("run", *flags, path)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [
        *("0 got 11, 3 two words", "0 got 12, 3 words", "1 got 1, 3 two words", "1 got 2, 3 words"),
        *("[PE 0] 1.5", "[PE 1] 0.5"),
    ]
    if how == "checked":
        puts = pgaslab.load(shell.folder / "c.pgas").events.query("pe == 0 and peer == 1")
        places = list(zip(puts.file, puts.line, strict=True))
        assert places == [("<cell 2>", 9), ("<cell 4>", 9), ("<cell 3>", 4)]


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize(
    ("change", "flags", "status", "words"),
    [
        ({"status": 3}, (), 3, "main returned 3"),
        ({"wait": "oops"}, (), 1, "CompileError"),
        ({"wait": ""}, ("--check",), 1, "cell 2, line 9"),
        ({"wait": "shmem_global_exit(0)"}, (), 0, "global_exit in cell 2 ends the job"),
    ],
)
def test_a_cell_in_c_says_how_it_ended(shell, change, flags, status, words):
    done = shell.call("run", *flags, in_c(shell.folder, **change))
    assert done.returncode == status and words in done.stderr and "pgaslab/" not in done.stderr


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["%%spmd --share A\n1"], "--share takes the notebook's array"),
        (["%%spmd --scatter x\n1"], "--scatter takes"),
        (["%%spmd --vary n=1,2\n1"], "--vary makes an experiment"),
        (["%%spmd --lang c --args {n}\nint main() {}"], "which IPython fills in"),
        (["%%spmd --args 3\n1"], "--args is for a C cell"),
        (["%%spmd --check\n1"], "asks for --check"),
        (["%%spmd --shake 0\n1"], "asks for --shake 0"),
        (["%%spmd --timeout=3\n1"], "asks for --timeout 3"),
        (["%%spmd --psuh x\n1"], "cannot honour '--psuh'"),
        (["%%spmd\n%time x = 1"], "line 2 is for IPython"),
        (["# first\n%%spmd\n1"], "must be its first line"),
        ([("%%spmd\n1", "raises-exception")], "tagged raises-exception"),
        (["n = len('a')", "%%spmd --push n\n1"], "--push n takes a value"),
        (["n = 1", "n += 1", "%%spmd --push n\n1"], "--push n"),
        (["n = [1]", "m = n", "%%spmd --push n\n1"], "--push n"),
        (["n = 1", "for n in 2, 3: pass", "%%spmd --push n\n1"], "--push n"),
        (["n = 1", "n = %shmem_get x", "%%spmd --push n\n1"], "--push n"),
        (["def f():\n  global n\n  n = 2", "n = 1\nf()", "%%spmd --push n\n1"], "--push n"),
        (["n = 1", "%%spmd --pull m,n\n1", "%%spmd --push n\n1"], "--push n"),
        (["%%spmd\n1", "%shmem_put x, 1, pe=0"], "`%shmem_put` acts on the PEs"),
        (["job = pgaslab.current()", "job.push(x=1)"], "`job.push` acts"),
        (["pgaslab.current().run('x = 1')"], "`current().run` acts"),
        (["os.environ['N'] = '3'"], "environ['N']"),
        (["%%writefile absent.py\nx = 1"], "writes absent.py"),
        (["%%spmd\n1", "%pgas restart"], "ends the lab"),
        (["%%spmd\n1", "%pgas start --fresh"], "ends the lab"),
        (["%%spmd -n 2\n1", "%%spmd -n 3\n1"], "another lab"),
    ],
)
def test_what_needs_the_notebook_is_refused(tmp_path, cells, cause):
    path = write(tmp_path / "a.ipynb", [*cells, "%%spmd\npass"])
    with pytest.raises(ValueError, match=f"cell {len(cells)}: ") as refusal:
        read(path)
    assert cause in str(refusal.value)
    assert read(path, skip=str(len(cells))).cells[-1].file == f"<cell {len(cells) + 1}>"


def test_what_only_looks_at_the_pes_is_left_behind(tmp_path):
    cells = [
        "%pgas start --emulate latency=1us\n%pgas start -n 2 --fresh --heap 64 MiB\n"
        "lab = pgaslab.current()\nshape = (2, [3])",
        "%%spmd --check --shake 1 --push shape --pull a, b --network mesh:2x1\n1",
        "print('the lab', lab.n, lab.get('x'))  \n# lab.run('x')\nviews.phases(lab)",
        ("%%spmd --lang c\n", "skip-execution"),
        "%%spmd -n 2 --step\n1",
        "lab.run('x')\n%pgas stop",
    ]
    batch = read(write(tmp_path / "a.ipynb", cells), check=True, shake=1)
    assert [cell.pushed for cell in batch.cells] == [{"shape": (2, [3])}, {}]
    assert (batch.lab, batch.left_behind) == ({"-n": "2", "--heap": "64 MiB"}, 4)


def test_the_flags_that_a_job_accepts_are_the_magics():
    assert set(notebook._KNOWN) <= PARSER.flags.keys()


@pytest.mark.slow
def test_a_lesson_runs_once_its_obstacles_are_skipped(shell):
    (lesson,) = Path(course.source()).glob("03-*.ipynb")
    refused = shell.call("run", lesson)
    assert (refused.returncode, refused.stdout) == (2, "")
    done = shell.call("run", "--skip", refused.stderr.split("`--skip ")[1].split("`")[0], lesson)
    assert done.returncode == 0 and "[PE 3] " in done.stdout
