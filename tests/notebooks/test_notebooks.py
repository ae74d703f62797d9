"""The course and the README's example, run as `nbconvert --execute` runs them."""

import base64
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
VIEW = re.compile(r"^%pgas (affinity|phases|bandwidth|dashboard)|\bviews\.\w+\(", re.MULTILINE)

pytestmark = pytest.mark.timeout(400)


def execute(book, folder):
    nbformat.write(book, folder / "in.ipynb")
    command = ["nbconvert", "--execute", "--to", "notebook", "--output", "out.ipynb", "in.ipynb"]
    homes = {name: str(folder / name) for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR")}
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder,
        env={**os.environ, **homes},
        capture_output=True,
        text=True,
        timeout=360,
    )
    assert done.returncode == 0, done.stderr
    return nbformat.read(folder / "out.ipynb", 4)


def pictures(cell):
    found = [out.get("data", {}) for out in cell.get("outputs", [])]
    return [data for data in found if "pgaslab-view" in data.get("text/html", "")]


def check_pictures(book):
    """Each view is one small picture that is not blank. Returns the words that go with them."""
    shown = []
    for cell in (cell for cell in book.cells if cell.cell_type == "code"):
        assert len(pictures(cell)) == len(VIEW.findall(cell.source)), cell.source
        shown += pictures(cell)
    assert shown
    state = len(json.dumps(book.metadata.get("widgets", {}))) / len(shown)
    for data in shown:
        assert len(json.dumps(data)) + state < 100_000
        png = base64.b64decode(re.search(r'base64,([^"]+)', data["text/html"])[1])
        image = Image.open(io.BytesIO(png)).convert("RGB")
        assert image.height > 200
        assert len(image.getcolors()) > 16
    return [data["text/plain"] for data in shown]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_kept_without_outputs_and_stops_its_lab(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    assert cells[-1].source.endswith("%pgas stop")


def test_the_first_lesson_runs_with_its_pictures(tmp_path):
    book = execute(nbformat.read(LESSONS[0], 4), tmp_path)
    errors = [out for cell in book.cells for out in cell.get("outputs", []) if "ename" in out]
    assert [error.ename for error in errors] == ["DeadlockError"]
    affinity, phases, bandwidth, dashboard = check_pictures(book)
    assert affinity.startswith("Affinity of x. Each PE has 8 int64")
    assert "Peak" in bandwidth
    # The last run came after these were displayed, so their pictures have been replaced.
    assert "1,203 phases" in phases
    assert "Affinity of u." in dashboard
    assert "1,203 phases" in dashboard


def test_the_readmes_example_runs_with_its_pictures(tmp_path):
    readme = (ROOT / "README.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(block) for block in blocks])
    check_pictures(execute(book, tmp_path))
