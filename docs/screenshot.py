"""Make docs/dashboard.png, the dashboard in JupyterLab while the heat solver runs, and its top.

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
        book = notebook(chromium, url_of, path, size=(1280, 2600))
        book.command("application:toggle-left-area")
        book.run(0, START)
        book.run(2, "%pgas dashboard")
        book.start(1, SOLVE)
        book.wait_for("phases", "work", SPREAD)
        top, bottom = (book.page.locator(".jp-Cell").nth(k).bounding_box() for k in (1, 2))
        area = {**top, "height": bottom["y"] + bottom["height"] - top["y"]}
        book.page.screenshot(path=DOCS / "dashboard.png", clip=area)
        # The running cell's status changes in height, and would move what is below it.
        book.page.locator(".jp-Cell").nth(1).evaluate("cell => cell.style.display = 'none'")
        first, last = (
            book.page.locator(f".pgaslab-live .pgaslab-{name}").bounding_box()
            for name in ("affinity", "phases")
        )
        area = {**first, "height": last["y"] + last["height"] - first["y"]}
        book.page.screenshot(path=DOCS / "dashboard-top.png", clip=area)
        book.close()


if __name__ == "__main__":
    main()
