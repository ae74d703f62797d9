"""The course, the tutorial and the README's example. `-k 07-` runs one lesson."""

import ast
import re
from functools import partial

import nbformat
import pytest

from pgaslab.exercises.checks import Check
from tests.notebooks.answer_sets import answers_to
from tests.notebooks.execution import (
    PYTHON,
    ROOT,
    check_pictures,
    errors,
    execute,
    exercises,
    misjudged,
    numbers_shown,
    tags,
    with_answers,
)

WELCOME, *LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
LINK = re.compile(r"\]\((?!https://)([^)#\s]+\.\w+)")
LISTED = list(
    dict.fromkeys(LINK.findall("".join(c.source for c in nbformat.read(WELCOME, 4).cells)))
)
#: About half a screen of them.
MOST_NUMBERS = 150

pytestmark = pytest.mark.timeout(400)
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def code_cells(book):
    return [cell for cell in book.cells if cell.cell_type == "code"]


def test_the_start_page_lists_the_twenty_lessons():
    assert len(LISTED) == 20
    assert [path.name for path in LESSONS] == LISTED


@each_lesson
def test_a_lesson_is_kept_without_outputs_and_stops_its_lab(path):
    book = nbformat.read(path, 4)
    nbformat.validate(book)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(book))
    assert "widgets" not in book.metadata
    assert code_cells(book)[-1].source.endswith("%pgas stop")


@each_lesson
def test_a_lesson_run_again_from_the_top_gets_the_lab_that_it_asks_for(path):
    code = "\n".join(cell.source for cell in code_cells(nbformat.read(path, 4)))
    first = re.search(r"%pgas (re)?start.*|%%spmd", code)[0]
    assert first.startswith("%pgas start -n") and first.endswith("--fresh")


@each_lesson
def test_a_lesson_is_listed_and_leads_to_the_next(path):
    cells = nbformat.read(path, 4).cells
    number = LISTED.index(path.name) + 1
    assert cells[0].source.startswith(f"# {number}. ")
    assert [*LISTED, WELCOME.name][number] in LINK.findall(cells[-1].source)
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert set(LINK.findall(prose)) <= {*LISTED, WELCOME.name}


@each_lesson
def test_an_exercise_has_a_folded_check_with_hints_and_a_folded_solution(path):
    cells = nbformat.read(path, 4).cells
    places = [at for at, cell in enumerate(cells) if "exercise" in tags(cell)]
    titles = set()
    for answer, checking, solution in (cells[at : at + 3] for at in places):
        assert "raises-exception" in tags(answer), "A wrong answer would stop Run All."
        check = Check.of_cell(checking.source)
        titles.add(check.title)
        assert checking.metadata["jupyter"]["source_hidden"]
        asserts = [node for node in ast.walk(ast.parse(check.body)) if isinstance(node, ast.Assert)]
        assert asserts and all(node.msg for node in asserts), f"{check.title}: a hint is missing."
        assert tags(solution) == ["solution"]
        assert solution.source.startswith("<details>") and PYTHON.search(solution.source)
    assert len(titles) == len(places) == sum("solution" in tags(cell) for cell in cells) >= 2


@each_lesson
def test_an_exercise_is_tried_with_several_wrong_answers_and_several_right_ones(path):
    for _, _, title, solution in exercises(nbformat.read(path, 4)):
        right = [answer.right for answer in answers_to(path, title, solution)]
        assert right.count(False) >= 3 and right.count(True) >= 2, title


@pytest.mark.slow
@each_lesson
def test_a_lesson_runs_and_only_right_answers_pass_its_checks(path, tmp_path):
    book = execute(with_answers(nbformat.read(path, 4), partial(answers_to, path)), tmp_path)
    for cell in code_cells(book):
        if "exercise" not in tags(cell):
            assert bool(errors(cell)) == ("raises-exception" in tags(cell)), cell.source
    assert not (found := misjudged(book)), "\n".join(found)
    assert not [cell.source for cell in code_cells(book) if numbers_shown(cell) > MOST_NUMBERS]
    shown = check_pictures(book)
    if path == LESSONS[0]:
        check_the_first_lesson(book, *shown)


def check_the_first_lesson(book, affinity, again, solver, dashboard):
    assert [name for cell in book.cells for name in errors(cell)] == ["DeadlockError"]
    assert affinity.startswith("Affinity of x. Each PE has 8 int64")
    assert again.startswith("Affinity of x.")
    # The last run came after this map was displayed, so its picture has been replaced.
    assert solver.startswith("Affinity of u.")
    assert "Affinity of u." in dashboard
    assert "403 phases" in dashboard


@pytest.mark.slow
def test_the_readmes_example_runs_with_its_pictures(tmp_path):
    blocks = PYTHON.findall((ROOT / "README.md").read_text("utf-8"))
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(block) for block in blocks])
    check_pictures(execute(book, tmp_path))


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(tmp_path):
    blocks = PYTHON.findall((ROOT / "docs/tutorial.md").read_text("utf-8"))
    cells = [nbformat.v4.new_code_cell(block) for block in blocks]
    (deadlock,) = (cell for cell in cells if "if me != 1" in cell.source)
    racy, _ = (cell for cell in cells if "--check" in cell.source)
    deadlock.metadata["tags"] = ["raises-exception"]
    book = execute(nbformat.v4.new_notebook(cells=cells), tmp_path)
    ran = {cell.source: cell for cell in book.cells}
    assert errors(ran[deadlock.source]) == ["DeadlockError"]
    report = str(ran[racy.source].outputs)
    assert "found 1 mistake" in report
    assert "barrier_all()" in report
    (affinity,) = check_pictures(book)
    assert affinity.startswith("Affinity of x.")
