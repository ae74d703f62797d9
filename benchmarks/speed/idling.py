"""What a lab burns while its dashboard is open in a real browser and nothing runs."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from pgaslab.measure.bench.ratios import estimate
from speed import Result, Unavailable

_CELLS = (
    "%load_ext pgaslab\n%pgas start -n 4",
    "%pgas dashboard",
    "%%spmd\nx = shmem.zeros(64)\nshmem.put(x, x + me, (me + 1) % npes)\nshmem.barrier_all()",
    "print('all', 'done')",
)
_WINDOW_SECONDS = 3
_LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
]


def _notebook(cells: Sequence[str]) -> str:
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    return json.dumps(
        {
            "cells": [blank | {"source": cell} for cell in cells],
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
            "nbformat": 4,
            "nbformat_minor": 4,
        }
    )


@contextmanager
def _jupyterlab(folder: Path, cells: Sequence[str]) -> Iterator[tuple[psutil.Process, str]]:
    """Serve `folder` on loopback, with none of the user's settings. Give the notebook's address."""
    (folder / "idle.ipynb").write_text(_notebook(cells))
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.expose_app_in_browser=1"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags, *offline],
        cwd=folder,
        env=os.environ | {home: str(folder / home) for home in homes},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            # The server writes its page of redirection after the file with its address.
            runtime = folder / "JUPYTER_RUNTIME_DIR"
            deadline = time.monotonic() + 60
            while not list(runtime.glob("jpserver-*.html")):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise Unavailable("JupyterLab did not start")
                time.sleep(0.1)
            info = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
            address = f"{info['url']}lab/tree/idle.ipynb?token={info['token']}"
            yield psutil.Process(server.pid), address
        finally:
            server.terminate()


def _share_of_a_core(processes: list[psutil.Process]) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before, start = used(), time.perf_counter()
    time.sleep(_WINDOW_SECONDS)
    return (used() - before) / (time.perf_counter() - start)


@contextmanager
def open_notebook(cells: Sequence[str]) -> Iterator[tuple[psutil.Process, Any]]:
    """Open `cells` in JupyterLab in a browser. Give the server, and Playwright's page."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        raise Unavailable("needs Playwright") from None
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    chromium = next(filter(None, map(shutil.which, names)), None)
    if chromium is None:
        raise Unavailable("needs Chromium")
    with (
        tempfile.TemporaryDirectory() as folder,
        _jupyterlab(Path(folder), cells) as (server, address),
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_LOOPBACK_ONLY) as browser,
    ):
        page = browser.new_page(viewport={"width": 1400, "height": 2400})
        page.set_default_timeout(90_000)
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        yield server, page


def idle_lab() -> Result:
    with open_notebook(_CELLS) as (server, page):
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.get_by_text("all done").wait_for()
        page.locator(".jp-OutputArea canvas").first.wait_for(state="attached")
        page.wait_for_timeout(3000)
        processes = server.children(recursive=True)
        shares = [_share_of_a_core(processes) for _ in range(5)]
    return Result(estimate(shares), f"the kernel and its lab, {len(processes)} processes")
