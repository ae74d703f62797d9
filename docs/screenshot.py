"""Make docs/dashboard.png: the dashboard in JupyterLab, while the heat solver runs.

It needs Chromium and the `dev` extra: `.venv/bin/python docs/screenshot.py`.
"""

import runpy
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent

START = """%load_ext pgaslab
import pgaslab
%pgas start -n 4
pgaslab.current().bandwidth(progress=False);"""

SOLVE = """%%spmd
from pgaslab.kernels import heat
u = heat.solve(heat.hot_spots(512), steps=100_000)"""

#: Enough steps for the heat to have crossed from slab to slab.
SPREAD = "parseInt(data.phase.at(-1)?.replaceAll(',', '')) > 6000"


def main() -> None:
    browser = runpy.run_path(str(DOCS.parent / "tests" / "views" / "browser.py"))
    notebook = browser["Notebook"]
    with (
        tempfile.TemporaryDirectory() as folder,
        browser["jupyterlab"](Path(folder)) as url_of,
        browser["chromium"]() as chromium,
    ):
        path = notebook.write(Path(folder, "heat.ipynb"))
        book = notebook(chromium, url_of, path, size=(1280, 800))
        book.command("application:toggle-left-area")
        book.run(0, START)
        book.run(2, "%pgas dashboard")
        book.start(1, SOLVE)
        book.wait_for("phases", "work", SPREAD)
        book.page.locator(".pgaslab-pane").screenshot(path=DOCS / "dashboard.png")
        book.close()


if __name__ == "__main__":
    main()
