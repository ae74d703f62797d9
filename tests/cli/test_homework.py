"""`pgaslab handout` and `pgaslab mark`, from the instructor's notebook to the table."""

import codecs
import csv
import os
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from pgaslab.cli import main
from pgaslab.exercises import marking
from pgaslab.exercises.notebooks import checks_of

pytestmark = pytest.mark.timeout(400)


def code(source, *tags, **more):
    return new_code_cell(source, metadata={"tags": list(tags)}, **more)


@pytest.fixture
def master(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [
        code("%load_ext pgaslab"),
        code("answer = ...", "exercise"),
        code("answer = 1234567", "solution"),
        code(
            "%%exercise Value\nassert answer == 1234567, 'No.'",
            outputs=[new_output("stream", text="1234567")],
        ),
        code("%%spmd -n 2 --out run\n0", "exercise"),
        code("%%exercise =Cell --points 2.5\nassert run.values == [0, lab.n], 'No.'"),
        new_markdown_cell("<details>1234567</details>", metadata={"tags": ["solution"]}),
        code("%pgas stop"),
    ]
    nbformat.write(new_notebook(cells=cells), "hw.ipynb")
    return tmp_path / "hw.ipynb"


def test_a_handout_has_no_answer_and_leaves_the_original(master, capsys):
    before = master.read_bytes()
    assert main(["handout", "hw.ipynb"]) == 0
    assert "Checks sealed: 2. Solutions removed: 2." in capsys.readouterr().out
    copy = master.with_name("hw-handout.ipynb")
    assert "1234567" not in copy.read_text() and master.read_bytes() == before
    book = nbformat.read(copy, 4)
    nbformat.validate(book)
    assert len(book.cells) == 6
    assert book.cells[1].metadata.tags == ["exercise", "raises-exception"]


def hand_in(name, changes):
    """Write the handout with the cells at some places replaced, or deleted for None."""
    book = nbformat.read("hw-handout.ipynb", 4)
    for at, source in changes.items():
        book.cells[at].source = source
    book.cells = [cell for cell in book.cells if cell.source is not None]
    nbformat.write(book, name)


def marked(*words):
    assert main(["mark", "hw.ipynb", *words, "--csv", "marks.csv"]) == 0
    with open("marks.csv", newline="", encoding="utf-8-sig") as file:
        head, *rows = csv.reader(file)
    assert head == ["notebook", "Value", "'=Cell", "total", "notes"]
    return {name: rest for name, *rest in rows}


@pytest.mark.slow
def test_a_folder_is_marked_by_the_instructors_checks(master, capsys):
    main(["handout", "hw.ipynb"])
    for folder in ("in/Zoë", "in/.ipynb_checkpoints"):
        (master.parent / folder).mkdir(parents=True)
    (master.parent / "data.txt").write_text("1234567")
    first = "answer = int(open('data.txt').read())  # </pre><script>"
    right = {1: first, 3: "%%spmd -n 2 --out run\n2 * me"}
    hand_in("in/Zoë/hw.ipynb.json", {**right, 0: "input()", 2: None, 4: None})
    hand_in("in/.ipynb_checkpoints/b.ipynb", {})
    (master.parent / "in/c\n.ipynb").write_text('{"cells": [1]}')
    (master.parent / "in/d.pdf").write_text("%PDF")
    assert marked("in", "--files", "data.txt", "--feedback", "out/pages") == {
        "in/Zoë/hw.ipynb.json": ["1", "2.5", "3.5", ""],
        "in/c\\n.ipynb": ["0", "0", "0", "not a Jupyter notebook"],
    }
    said = capsys.readouterr()
    assert "hw.ipynb.json     1   2.5   3.5\n" in said.out and "not marked: in/d.pdf" in said.err
    assert (master.parent / "marks.csv").read_bytes().startswith(codecs.BOM_UTF8)
    page = (master.parent / "out/pages/Zoë-hw.html").read_text("utf-8")
    assert "3.5 of 3.5" in page and "&lt;/pre&gt;&lt;script&gt;" in page and "<script" not in page
    assert "1234567" not in page


def test_a_name_is_never_a_formula_and_pages_never_share_one(master):
    for name in ("=1+1.ipynb", "=1+1.ipynb.txt"):
        (master.parent / name).write_text("")
    rows = marked("=1+1.ipynb", "=1+1.ipynb.txt", "--feedback", "pages")
    assert rows["'=1+1.ipynb"] == ["0", "0", "0", "not a Jupyter notebook: it is empty"]
    assert sorted(os.listdir("pages")) == ["=1+1-2.html", "=1+1.html"]


@pytest.mark.parametrize("output", ["new/folder/hw.ipynb", "new/folder/"])
def test_a_handout_makes_its_folder(master, output):
    assert main(["handout", "hw.ipynb", "-o", output]) == 0
    assert len(nbformat.read("new/folder/hw.ipynb", 4).cells) == 6


@pytest.mark.slow
def test_a_slow_cell_is_interrupted_and_a_slow_notebook_given_up(master):
    main(["handout", "hw.ipynb"])
    endless = "import time\nwhile True: time.sleep(0.1)"
    hand_in("slow.ipynb", {1: f"answer = 1234567\n{endless}", 3: "run = ...", 5: None})
    *points, notes = marked("slow.ipynb", "--cell-timeout", "3")["slow.ipynb"]
    assert points == ["1", "0", "1"] and notes.endswith("; cell 2 was interrupted after 3 s")
    hand_in("slow.ipynb", {0: endless, 1: "answer = 1234567", 3: "run = ..."})
    *points, notes = marked("slow.ipynb", "--timeout", "3")["slow.ipynb"]
    assert points == ["1", "0", "1"]
    assert notes.endswith(
        "; the time ran out in cell 1; cell 1 is given, so it ran as it was handed out"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("handout hw.ipynb -o hw.ipynb", "would replace hw.ipynb"),
        ("handout hw.ipynb -o plain.ipynb/a.ipynb", "cannot write plain.ipynb/a.ipynb"),
        ("handout hw.ipynb -o .", "would replace hw.ipynb"),
        ("mark hw.ipynb . --feedback plain.ipynb", "exists"),
        ("handout absent.ipynb", "absent.ipynb: No such file"),
        ("handout twice.ipynb", "two exercises have the title 't'"),
        ("mark broken.ipynb .", "the check of 't' is not Python"),
        ("mark plain.ipynb .", "nothing to mark by"),
        ("mark hw.ipynb empty", "no notebook to mark in empty"),
        ("mark hw.ipynb absent", "there is no absent"),
        ("mark hw.ipynb . --files absent", "there is no absent"),
        ("mark hw.ipynb . --csv plain.ipynb", "would write over"),
        ("mark hw.ipynb . --csv empty", "it is a folder"),
        ("mark hw.ipynb . --timeout 0", "above 0"),
        ("lab --no-solution", "Did you mean --no-solutions?"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(master, capsys, words, cause):
    (master.parent / "empty").mkdir()
    books = {"twice": ["%%exercise t\n1"] * 2, "broken": ["%%exercise t\n("], "plain": ["1"]}
    for name, sources in books.items():
        nbformat.write(new_notebook(cells=list(map(code, sources))), f"{name}.ipynb")
    with pytest.raises(SystemExit) as ending:
        main(words.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert ending.value.code == 2 and cause in line


def test_marking_that_is_cut_short_lists_who_was_not_marked(master, monkeypatch):
    def mark(path, terms):
        if path.name == "b.ipynb":
            raise KeyboardInterrupt
        return marking.Marks([marking.Result(c, False, "") for c in checks_of(terms.master)])

    monkeypatch.setattr(marking, "mark", mark)
    for name in "ab":
        shutil.copy("hw.ipynb", f"{name}.ipynb")
    assert main(["mark", "hw.ipynb", "a.ipynb", "b.ipynb", "--csv", "marks.csv"]) == 130
    assert (master.parent / "marks.csv").read_text("utf-8").splitlines()[1:] == [
        "a.ipynb,0,0,0,",
        "b.ipynb,,,,not marked: marking was cut short",
    ]
