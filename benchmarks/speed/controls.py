"""How long a dashboard's controls take to answer, in a real browser, while a cell blocks."""

from __future__ import annotations

from pgaslab.measure.bench.ratios import estimate
from speed import Result
from speed.idling import open_notebook

_CELLS = (
    "%load_ext pgaslab\n%pgas start -n 2\n%pgas dashboard",
    """%%spmd
import time
u = shmem.zeros((64, 128))
for step in range(20_000):
    u[1:-1] = step
    shmem.put(u[0], u[-2], 1 - me), time.sleep(0.005), shmem.barrier_all()""",
)

#: The seconds from a pick in a menu until the page has painted the answer.
_PICK = """async op => {
    const menu = document.querySelector(".pgaslab-filters [name=op]"), began = performance.now();
    const title = document.querySelector(".pgaslab-affinity .pgaslab-title");
    menu.value = op;
    menu.dispatchEvent(new Event("change"));
    while (!title.textContent.includes(op)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return (performance.now() - began) / 1000;
}"""


def pick() -> Result:
    with open_notebook(_CELLS) as (_, page):
        page.set_viewport_size({"width": 1280, "height": 720})
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.get_by_text("Affinity of u").wait_for()
        page.locator(".pgaslab-pane").scroll_into_view_if_needed()
        page.wait_for_timeout(2000)
        seconds = []
        for op in ("get", "put") * 6:
            seconds.append(page.evaluate(_PICK, op))
            page.wait_for_timeout(300)
    return Result(estimate(seconds), f"2 PEs; the slowest of 12 took {max(seconds):.2f} s")
