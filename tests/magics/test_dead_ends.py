"""Going back after Run All, cells that ran in the wrong place, and the debugger's input box."""

import pytest

from tests.magics.conftest import Kernel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("dead-ends"))
    kernel.run("%pgas start -n 2")
    yield kernel
    kernel.close()


C = "#include <shmem.h>\nint main(void) {\n  shmem_init();\n}"


@pytest.mark.parametrize(
    ("cell", "cure"),
    [
        ("shmem.barrier_all()", "Make `%%spmd` the cell's first line"),
        ("print(me, npes)", "Only the PEs have `me`"),
        ("upc.shared(4)", "Only the PEs have `upc`"),
        ("np.ones(3)", "import numpy as np"),
        ("MYTHREAD", "`upc.MYTHREAD`"),
        ("%%spmd\nTHREADS", "Write `upc.THREADS`"),
        ("theirs + 1", "--pull theirs"),
        ("def f():\n    return me\nf()", "`%%spmd --push f`"),
        (C, "`%%spmd --lang c`"),
        ("%%spmd\n" + C, "`%%spmd --lang c`"),
        ("# mine\n%%spmd\nme", "above even a comment"),
        ("// mine\n%%spmd --lang c\n" + C, "above even a comment"),
        ("import os\n\n%%exercise One\nassert 1", "`%%exercise` must be the cell's first line"),
        ("%spmd\nme", "two percent signs"),
        ("%% spmd\nme", "two percent signs"),
        ("spmd --out run\nme", "two percent signs"),
    ],
)
def test_a_cell_in_the_wrong_place_gets_the_cure(book, cell, cure):
    book.run("%%spmd\ntheirs = 1")
    shown = book.run(cell)
    assert not shown.ok and cure in shown.text, shown


def test_other_errors_get_no_cure_and_a_blank_line_is_no_error(book):
    for cell in ("nowhere", "1 +", "%%spmd\nnowhere", "%%spmd\n1 +", "# %%spmd\nspmd.x"):
        shown = book.run(cell)
        assert not shown.ok and not shown.text, shown
    assert book.run("\n  \n%%spmd\nnpes").text == "[PEs 0, 1] 2\n"


def converse(book, cell, *lines):
    book.send(cell)
    prompts = []
    for line in lines:
        prompts.append(book.client.get_stdin_msg(timeout=60)["content"]["prompt"])
        book.client.input(line)
    return prompts, book.read().text


@pytest.mark.parametrize("magic", ["%pgas debug", "%debug"])
def test_the_debugger_talks_through_the_input_box(book, magic):
    book.run("%%spmd\ndef f(k):\n    return 1 // (k - me)\nf(1)")
    prompts, text = converse(book, magic, "p k * 50", "pe 0", "q")
    assert prompts == ["(PE 1) ", "(PE 1) ", "(PE 0) "]
    assert text.startswith("PE 1 raised ZeroDivisionError") and "\n50\n" in text
    assert ".py" not in text


def test_debug_is_ipythons_for_the_notebooks_own_errors_and_never_opens_ours(book):
    book.run("1 / 0")
    assert converse(book, "%debug", "q")[0] == ["ipdb> "]
    book.run("%%spmd --events 0\n1")
    assert "no frames of yours" in book.run("%debug").text


def test_going_back_after_a_stop_brings_the_lab_back_and_names_the_cells_to_run(book):
    cells = {
        "size": "%%spmd\nsize = 3",
        "other": "%%spmd\nother = 1",
        "make": "%%spmd\n# the data\nrow = shmem.full(size, me)",
        "use": "%%spmd\nint(row.sum()) + npes",
        "later": "%%spmd\nrow = None",
    }
    book.run("%pgas restart -n 3 --heap 8M --emulate latency=1us\nimport pgaslab")
    book.run("mine = pgaslab.current()")
    numbers = {}
    for id, cell in cells.items():
        assert book.run(cell, cellId=id).ok
        numbers[id] = book.count
    book.run("%pgas stop")
    assert "`%pgas restart` brings" in book.run("pgaslab.current().n").text

    text = book.run(cells["use"], cellId="use").text
    assert "Started a lab of 3 PEs with 8 MiB heaps (emulat" in text
    assert [line for line in text.splitlines() if line.startswith("  cell")] == [
        f"  cell [{numbers['size']}], with `size = 3`",
        f"  cell [{numbers['make']}], with `row = shmem.full(size, me)`",
    ]
    for id in ("size", "make", "use"):
        shown = book.run(cells[id], cellId=id)
    assert shown.text.endswith("[PE 2] 9\n")
    assert book.value("mine.run('npes').values") == "[3, 3, 3]"
    assert "`--heap 8M --emulate latency=1us`" in book.run("%pgas start -n 3").text

    book.run("%pgas stop")
    (verdict,) = book.run("%%exercise Size\nassert lab.n == 3").displays
    assert "Right" in verdict["text/plain"]
    book.run("%pgas stop")
    assert book.run("%pgas start -n 2").text == "Started a lab of 2 PEs.\n"


def test_a_fresh_start_gives_the_lab_that_it_asks_for_whatever_ran(book):
    book.run("%pgas restart -n 3 --emulate latency=1us\nimport pgaslab\nold = pgaslab.current()")
    book.run("%%spmd\nkept = 1")
    for slip in ("-n 0", "--emulate latenzy=1us", "--heap lots", "--bind all"):
        assert not book.run(f"%pgas start --fresh {slip}").ok
        assert book.value("old.run('kept').values") == "[1, 1, 1]", slip
    assert book.run("%pgas start -n 2 --fresh").text.endswith("gone.\nStarted a lab of 2 PEs.\n")
    assert book.value("old.status.state, pgaslab.current().options") == "('stopped', {'n': 2})"
