"""Picking, zooming, replaying and stepping in JupyterLab, and the report, in Chromium."""

import pytest

from .browser import NOTEBOOK, middle, pixel

pytestmark = pytest.mark.timeout(300)

CELL = """%%spmd --out run
import time
x, y = shmem.zeros(8), shmem.zeros(100)
time.sleep(0.1)  # <img src=x onerror="window.hacked = 1">
shmem.put(x[:2], np.ones(2), 1 - me)
shmem.barrier_all()
time.sleep(0.1)
for k in range(20 * me): shmem.p(y[k:k+1], 1, 0)
x.ctypes.data, shmem.ptr(x, 1).ctypes.data"""

STEPPED = """%%spmd --step --out future
s = shmem.zeros(1, "i8")
for turn in (1, 2, 3, 4):
    shmem.p(s, turn, 1 - me)
    shmem.barrier_all()
print("over")"""


def wait_for_words(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


@pytest.fixture(scope="module")
def shared(open_notebook):
    book = open_notebook("picks.ipynb", size=(1400, 1800))
    book.run(0, "%load_ext pgaslab\n%pgas start -n 2\n%pgas dashboard")
    yield book
    book.close()


@pytest.fixture
def book(shared):
    shared.run(1, CELL)
    shared.show(0)
    # The run before this one looks the same, but for its cell's number.
    number = shared.page.evaluate(f"{NOTEBOOK}.model.cells.get(1).executionCount")
    shared.tab("Profile")
    wait_for_words(shared.page, ".pgaslab-profile th", f"cell {number}")
    wait_for_words(shared.page, ".pgaslab-profile th", "advice")
    shared.wait_for("traffic", "cells", "data.size.join() == '16 bytes,176 bytes'")
    yield shared
    assert shared.page.evaluate("window.hacked") is None
    assert shared.outside == shared.errors == []


def test_picking_a_phase_a_pe_or_a_variable_filters_the_other_views(book):
    page = book.page
    wait_for_words(page, ".pgaslab-profile td", "<img src=x")
    page.mouse.click(*pixel(page, "phases", "work", middle(2)))
    book.wait_for("traffic", "cells", "data.size.join() == '160 bytes'")
    book.tab("Profile")
    wait_for_words(page, ".pgaslab-title", "Profile (phase 1)")
    page.get_by_role("button", name="Show all").click()
    book.wait_for("traffic", "cells", "data.size.length == 2")

    page.mouse.click(*pixel(page, "heap", "blocks", middle(0)))
    book.wait_for("traffic", "cells", "data.size.join() == '16 bytes,16 bytes'")
    book.wait_for("affinity", "written", "data.by.join() == 'PE 1,PE 0'")
    page.mouse.click(*pixel(page, "traffic", "cells", middle(0)))
    book.wait_for("affinity", "written", "data.by.join() == 'PE 0'")
    book.wait_for("profile", "factors", "[...new Set(data.pe)].join() == '0'")
    page.select_option(".pgaslab-filters [name=op]", "get")
    book.wait_for("traffic", "cells", "data.size.length == 0")
    wait_for_words(page, ".pgaslab-banner", "Nothing matches the filter (x, get, PE 0).")
    page.get_by_role("button", name="Show all").click()
    book.wait_for("traffic", "cells", "data.size.length == 2")


def test_dragging_over_the_phases_draws_that_time_anew(book):
    page = book.page
    book.wait_for("phases", "shafts", "data.xs.length == 22")
    x, y = pixel(page, "phases", "work", middle(2))
    page.mouse.move(*pixel(page, "phases", "work", middle(0)))
    page.mouse.down()
    page.mouse.move(x, y, steps=4)
    page.mouse.up()
    book.wait_for("phases", "shafts", "data.xs.length == 2")
    page.get_by_role("button", name="Show all").click()
    book.wait_for("phases", "shafts", "data.xs.length == 22")


def test_the_heap_works_the_address_of_the_element_under_the_pointer(book):
    (output,) = book.run(2, "print(*run.values[0])")
    local, remote = map(int, output["text"].split())
    book.show(0)
    fourth = "[data.left[0] + (data.right[0] - data.left[0]) * 3.5 / 8, 1.5]"
    book.page.mouse.move(*pixel(book.page, "heap", "blocks", fourth), steps=2)
    wait_for_words(book.page, ".pgaslab-readout", "PE 0 finds x[3] of PE 1")
    words = book.page.locator(".pgaslab-heap .pgaslab-readout").inner_text()
    assert f"({local + 24:#x} - " in words
    assert words.endswith(f"= {remote + 24:#x}")


def replays(page):
    wait_for_words(page, ".pgaslab-replay .pgaslab-lit", "shmem.put(x[:2]")
    page.locator(".pgaslab-replay input[type=range]").fill("19")
    wait_for_words(page, ".pgaslab-caption", "PE 1: put of 8 B to y[17] on PE 0")
    wait_for_words(page, ".pgaslab-replay .pgaslab-lit", "shmem.p(y[k:")
    page.get_by_role("button", name="Play", exact=True).click()
    wait_for_words(page, ".pgaslab-caption", "y[19]")
    shafts = page.locator(".pgaslab-replay").evaluate(
        "panel => panel.bokehDocument.get_model_by_name('shafts').data.ys"
    )
    assert [[int(y) for y in ys] for ys in shafts] == [[1, 0]]


def test_a_replay_moves_its_arrow_and_its_line_in_a_notebook_and_in_a_report(book):
    book.run(2, "run.report('report.html')\n%pgas replay")
    book.show(2)
    replays(book.page)
    book.run(2, "")

    context = book.page.context.browser.new_context(offline=True)
    page, asked = context.new_page(), []
    page.set_default_timeout(90_000)
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.goto(book.path.with_name("report.html").as_uri())
    replays(page)
    assert page.evaluate("window.hacked") is None
    assert [scheme for scheme in asked if scheme not in ("data", "blob")] == ["file"]
    context.close()


def test_buttons_keys_and_magics_step_a_cell_while_the_heap_is_on_view(book):
    page = book.page
    book.run(0, "pass")
    book.run(1, STEPPED)
    for turn in (1, 2, 3):
        wait_for_words(page, ".pgaslab-stepping", f"held after barrier {turn}")
        wait_for_words(page, ".pgaslab-stepping .pgaslab-lit", "barrier_all")
        if turn == 1:
            page.select_option(".pgaslab-affinity select", "s")
        book.wait_for("affinity", "values", f"data.value.join() == '{turn},{turn}'")
        if turn == 1:
            page.get_by_role("button", name="Step", exact=True).click()
        elif turn == 2:
            # Neither the step nor the new picture may have taken the focus away.
            page.locator('.pgaslab-view img[alt*="barrier 2"]').wait_for(state="attached")
            page.keyboard.press("Enter")
    assert "3" in book.run(2, "%shmem_get s, pe=0")[0]["data"]["text/plain"]
    assert "held after barrier 4" in book.run(2, "%pgas step")[0]["text"]

    book.save()
    book.reload()
    page.get_by_role("button", name="Continue").click()
    wait_for_words(page, ".pgaslab-stepping", "The run has ended.")
    wait_for_words(page, ".jp-OutputArea-output pre", "has finished")
    assert "] over" in book.saved(1).replace("\x1b[0m", "")
    assert "over" in book.run(2, "future.result().stdout")[0]["data"]["text/plain"]
    book.run(0, "%pgas dashboard")
