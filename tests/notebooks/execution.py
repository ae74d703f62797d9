"""Runs a notebook as `nbconvert --execute` does, and finds what it showed."""

import base64
import copy
import html
import io
import json
import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from pgaslab.exercises.checks import Check
from pgaslab.exercises.verdict import KEY
from tests.notebooks.answer_sets import Answer

ROOT = Path(__file__).parents[2]
VIEW = re.compile(
    r"^%pgas (affinity|phases|bandwidth|dashboard|traffic|profile|heap|replay)"
    r"|^(pgaslab\.)?views\.\w+\(",
    re.MULTILINE,
)
PYTHON = re.compile(r"^```python\n(.*?)\n```", re.MULTILINE | re.DOTALL)
UNSEEN = re.compile(r"<(style|script|svg|details)\b.*?</\1>|<[^>]*>", re.DOTALL)
COLOUR = re.compile(r"\x1b\[[\d;]*m")
NUMBER = re.compile(r"\b\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def tags(cell):
    return cell.metadata.get("tags", [])


def exercises(book):
    """Give each exercise's place, its check's cell and title, and its printed solution."""
    for at, cell in enumerate(book.cells):
        if "exercise" in tags(cell):
            check, solution = book.cells[at + 1 : at + 3]
            yield at, check, Check.of_cell(check.source).title, PYTHON.search(solution.source)[1]


def with_answers(book, answers_to):
    """Put `answers_to(title, solution)` before each exercise, each with the check after it.

    So one kernel and one lab try them all, and the rest of the lesson finds the exercise
    unanswered, as under Run All.
    """
    cells = copy.deepcopy(book.cells)
    for at, check, title, solution in reversed(list(exercises(book))):
        tried = []
        for answer in [*answers_to(title, solution), Answer("the solution", True, solution)]:
            may_fail = [] if answer.right else ["exercise", "raises-exception"]
            tried.append(nbformat.v4.new_code_cell(answer.code, metadata={"tags": may_fail}))
            tried.append(nbformat.v4.new_code_cell(check.source, metadata=answer._asdict()))
        cells[at:at] = tried
    return nbformat.v4.new_notebook(cells=cells, metadata=book.metadata)


def misjudged(book):
    """List the checks that gave another verdict or hint than the answer before them deserves."""
    found = []
    for cell in book.cells:
        if cell.cell_type == "code" and Check.of_cell(cell.source):
            (verdict,) = verdicts(cell)
            answer = {"what": "the starter", "right": False, "hint": "", **cell.metadata}
            is_right = verdict["outcome"] == "right"
            if is_right != answer["right"] or answer["hint"] not in verdict["words"]:
                found.append("{title}, {what}: {outcome}. {words}".format(**verdict, **answer))
    return found


def execute(book, folder):
    """An error in a cell that is not tagged `raises-exception` fails the test."""
    homes = {name: str(folder / name) for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR")}
    client = NotebookClient(book, timeout=300, startup_timeout=180)
    return client.execute(cwd=folder, env={**os.environ, **homes})


def errors(cell):
    return [out.ename for out in cell.get("outputs", []) if out.output_type == "error"]


def verdicts(cell):
    found = (out.get("metadata", {}).get(KEY) for out in cell.get("outputs", []))
    return [verdict for verdict in found if verdict]


def numbers_shown(cell):
    """Count the numbers in a cell's text and tables, but not in its views or under a fold."""
    texts = []
    for out in cell.get("outputs", []):
        data = out.get("data", {})
        page = data.get("text/html")
        if page is None:
            texts.append(COLOUR.sub("", out.get("text") or data.get("text/plain", "")))
        elif "pgaslab-view" not in page:
            texts.append(html.unescape(UNSEEN.sub(" ", page)))
    return len(NUMBER.findall(" ".join(texts)))


def pictures(cell):
    found = [out.get("data", {}) for out in cell.get("outputs", [])]
    return [data for data in found if "pgaslab-view" in data.get("text/html", "")]


def png(picture):
    return base64.b64decode(re.search(r'base64,([^"]+)', picture["text/html"])[1])


def check_pictures(book):
    """Each view is one small picture that is not blank. Returns the words that go with them."""
    shown = []
    for cell in (cell for cell in book.cells if cell.cell_type == "code"):
        # A model's result draws itself, with no call that the pattern could find.
        if asked := VIEW.findall(cell.source):
            assert len(pictures(cell)) == len(asked), cell.source
        shown += pictures(cell)
    assert shown, "The notebook shows no view."
    state = len(json.dumps(book.metadata.get("widgets", {}))) / len(shown)
    for data in shown:
        assert len(json.dumps(data)) + state < 100_000
        image = Image.open(io.BytesIO(png(data))).convert("RGB")
        assert image.height > 200
        assert len(image.getcolors(1 << 24)) > 16
    return [data["text/plain"] for data in shown]
