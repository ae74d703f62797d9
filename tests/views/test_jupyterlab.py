"""The views in JupyterLab, in Chromium, with every other host blocked.

The cells that must be seen running wait for a file that the test makes only after it has seen the
view change, so a view that updated only between cells would time out.
"""

import base64
import re
import time

import nbformat
import psutil
import pytest

from .browser import NOTEBOOK, middle, pixel

pytestmark = pytest.mark.timeout(300)

START = "%load_ext pgaslab\n%pgas start -n 2\n%pgas dashboard"

GATED = """%%spmd
import os, time
x = shmem.zeros(4, "i8")
for turn in (1, 2):
    shmem.put(x[:turn], np.full(turn, 100 * turn + me), 1 - me)
    shmem.barrier_all()
    while not os.path.exists(f"{gate}{turn}"):
        time.sleep(0.02)
"""


#: Where a chart is zoomed to, as the ratio of its ends, which has no unit; or null.
ZOOM = """chart => {
    const [{ x_range }] = document.querySelector(`.pgaslab-${chart}`).bokehDocument.roots();
    const { start, end, reset_start, reset_end } = x_range;
    return start === reset_start && end === reset_end ? null : (start / end).toFixed(6);
}"""


def open_gate(book, name):
    (book.path.parent / name).touch()


def start_gated(book, index, gate):
    book.start(index, GATED.replace("{gate}", gate))
    book.show(0)


def picture(book, index=0):
    (html,) = [
        out["data"]["text/html"] for out in book.outputs(index) if "pgaslab-view" in str(out)
    ]
    return base64.b64decode(re.search(r'base64,([^"]+)', html)[1])


def wait_for_text(book, text):
    book.page.locator(f'.pgaslab-view img[alt*="{text}"]').first.wait_for(state="attached")


@pytest.fixture(scope="module")
def shared(open_notebook):
    book = open_notebook("live.ipynb", size=(1300, 1400))
    book.run(0, START)
    yield book
    book.close()


@pytest.fixture
def book(shared):
    """A notebook whose first cell shows the dashboard of a lab of two PEs."""
    shared.show(0)
    shared.tab("Overview")
    yield shared
    assert shared.outside == []
    assert shared.errors == []


def test_each_view_changes_while_a_cell_is_still_running(book):
    start_gated(book, 1, "live")
    for turn, values, ends in (
        (1, "101,0,0,0,100,0,0,0", 0.5),
        (2, "201,201,0,0,200,200,0,0", 1.5),
    ):
        book.wait_for("affinity", "values", f"data.value.join() == '{values}'")
        book.wait_for(
            "affinity",
            "written",
            f"data.by.join() == 'PE 1,PE 0' && Math.abs(data.right[0] - {ends}) < 0.1",
        )
        book.wait_for("phases", "work", f"data.phase.includes('{turn}, still at work')")
        book.wait_for("bandwidth", "own", f"data.x.at(-1) == {8 * turn}")
        book.wait_for(
            "bandwidth", "average", "data.ys[0]?.[0] < (window.before ??= data.ys[0]?.[0])"
        )
        book.page.evaluate("delete window.before")
        assert book.running
        open_gate(book, f"live{turn}")
    book.finish()
    book.wait_for("phases", "work", "data.phase.includes('2, up to the end of the cell')")


def test_a_pick_and_a_zoom_are_answered_while_a_cell_blocks_and_the_zoom_stays(book):
    page = book.page
    start_gated(book, 1, "pick")
    book.wait_for("phases", "work", "data.phase.includes('1, still at work')")
    page.select_option(".pgaslab-filters [name=pe]", "0")
    book.wait_for("affinity", "written", "data.by.join() == 'PE 0'")

    for chart, layer in (("affinity", "values"), ("phases", "work")):
        x, y = pixel(page, chart, layer, middle(0))
        page.mouse.move(x + 5, y)
        page.mouse.down()
        page.mouse.move(x + 60, y + 20, steps=3)
        page.mouse.up()
        page.wait_for_function(f"({ZOOM})('{chart}')")
    book.tab("Overview")
    # Only a zoom or a filter that the kernel has heard of enables "Show all".
    page.select_option(".pgaslab-filters [name=pe]", "")
    book.wait_for("affinity", "written", "data.by.join() == 'PE 1,PE 0'")
    assert page.get_by_role("button", name="Show all").is_enabled()
    zooms = [page.evaluate(ZOOM, chart) for chart in ("affinity", "phases")]
    open_gate(book, "pick1")
    book.wait_for("affinity", "values", "data.value[0] == '201'")
    assert [page.evaluate(ZOOM, chart) for chart in ("affinity", "phases")] == zooms

    page.get_by_role("button", name="Show all").click()
    page.wait_for_function(f"!['affinity', 'phases'].some({ZOOM})")
    assert book.running
    assert page.evaluate(f"{NOTEBOOK}.sessionContext.session.kernel.status") == "busy"
    book.command("notebook:interrupt-kernel")
    book.finish()
    assert book.outputs(1)[-1]["ename"] == "KeyboardInterrupt"
    page.locator(".pgaslab-banner", has_text="Failed (cell").wait_for()


def test_a_control_that_the_kernel_cannot_answer_says_that_it_is_waiting(book):
    (output,) = book.run(1, "import os\nos.getpid()")
    kernel = psutil.Process(int(output["data"]["text/plain"]))
    kernel.suspend()
    try:
        book.page.select_option(".pgaslab-filters [name=op]", "get")
        book.page.locator(".pgaslab-status", has_text="waiting for the kernel").wait_for()
        assert book.page.locator("[name=op]").get_attribute("aria-busy") == "true"
    finally:
        kernel.resume()
    book.page.locator(".pgaslab-status", has_text="live").wait_for()
    book.page.get_by_role("button", name="Show all").click()


def test_a_sweep_is_drawn_point_by_point_with_a_progress_bar(book):
    # Its many repeats make the sweep outlast the test, which then interrupts it.
    book.start(1, "import pgaslab\nsweep = pgaslab.current().bandwidth(repeats=200)")
    book.show(0)
    book.wait_for("bandwidth", "points", "data.x.length && (window.before = data.x.length)")
    book.wait_for("bandwidth", "points", "data.x.length > window.before")
    bar = book.page.locator(".pgaslab-bandwidth progress")
    assert bar.is_visible()
    assert 0 < bar.evaluate("bar => bar.value") < 1
    assert book.running
    book.command("notebook:interrupt-kernel")
    book.finish()
    bar.wait_for(state="hidden")


def test_the_menu_chooses_the_array_and_its_values_stay_text(book):
    book.run(1, "%%spmd\ntags = shmem.array([b'<img src=x>'])\nother = shmem.full(2, 5)")
    book.show(0)
    book.page.select_option(".pgaslab-affinity select", "tags")
    book.wait_for("affinity", "values", "data.element.join() == 'tags[0],tags[0]'")
    book.page.mouse.move(*pixel(book.page, "affinity", "values", middle(0)), steps=2)
    book.page.locator(".bk-tooltip-row-value", has_text="<img src=x>").wait_for()
    book.page.select_option(".pgaslab-affinity select", "")
    book.wait_for("affinity", "values", "data.element[0] == 'other[0]'")


def test_two_profiles_leave_room_for_their_source(book):
    book.run(1, "%%spmd --out once\nshmem.barrier_all()")
    book.run(1, "from pgaslab import views\nviews.profile(once, once)")
    for side in ("before", "after"):
        source = book.page.locator(f".pgaslab-live .pgaslab-{side} .pgaslab-code td:last-child")
        assert source.first.bounding_box()["width"] > 300


def test_a_view_shows_once_and_leaves_nothing_behind_when_its_cell_runs_again(book):
    for _ in range(2):
        outputs = book.run(1, "import pgaslab\npgaslab.views.phases(pgaslab.current().last_run)")
        assert len(outputs) == 1
        book.page.wait_for_function("document.querySelectorAll('.pgaslab-live').length == 2")
        book.page.wait_for_function("Bokeh.documents.length == 7")
    (output,) = book.run(1, "len(pgaslab.views.feeder.feeder_of(get_ipython())._outputs)")
    assert output["data"]["text/plain"] == "1"
    book.page.wait_for_function("Bokeh.documents.length == 6")


def test_an_idle_lab_with_its_dashboard_open_uses_under_5_percent_of_a_core(book):
    (output,) = book.run(
        1, "import os, pgaslab\npgaslab.current().run('idle = shmem.ones(77)')\nos.getpid()"
    )
    wait_for_text(book, "Each PE has 77")
    kernel = psutil.Process(int(output["data"]["text/plain"]))
    processes = [kernel, *kernel.children(recursive=True)]
    assert len(processes) > 2

    def used():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used()
    time.sleep(4)
    assert (used() - before) / 4 < 0.05


def test_a_docked_copy_is_live_and_fits_a_projector_in_either_theme(book):
    page = book.page
    page.set_viewport_size({"width": 1280, "height": 720})
    book.dock()
    dock = page.locator(".jp-LinkedOutputView")
    docked = dock.locator(".pgaslab-affinity .pgaslab-title")
    book.run(1, "%%spmd\ndocked = shmem.zeros(9); shmem.p(docked[:1], 1, 1 - me)")
    docked.filter(has_text="Affinity of docked").wait_for()
    room = dock.bounding_box()
    assert dock.locator(".jp-OutputArea").evaluate("all => all.scrollHeight <= all.clientHeight")
    for chart in ("affinity", "phases", "bandwidth"):
        plot = dock.locator(f".pgaslab-{chart} .pgaslab-plot").bounding_box()
        assert plot["height"] > 90
        assert room["y"] < plot["y"] < room["y"] + room["height"] - plot["height"] + 1
    # Element 0 has the largest value, and must stand out more than element 1.
    for theme, order in (("Dark", ">"), ("Light", "<")):
        book.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        book.wait_for("affinity", "values", f"data.colour[0] {order} data.colour[1]")
    page.set_viewport_size({"width": 1300, "height": 1400})
    tab = book.page.locator(".lm-TabBar-tab", has_text="Output View")
    tab.locator(".lm-TabBar-tabCloseIcon").click()
    book.page.wait_for_function("Bokeh.documents.length == 6")


def test_a_saved_view_is_small_and_reopens_as_its_picture_without_a_kernel(book, open_notebook):
    book.run(1, "%%spmd\nnoise = shmem.array(np.random.random((200, 200)))")
    wait_for_text(book, "Affinity of noise")
    book.save()
    assert book.path.stat().st_size < 100_000

    saved = nbformat.read(book.path, 4)
    saved.metadata.kernelspec = {"name": "absent", "display_name": "Absent"}
    saved.metadata.pop("language_info", None)
    nbformat.write(saved, book.path.with_name("saved.ipynb"))
    reader = open_notebook("saved.ipynb", kernel=False)
    image = reader.page.locator('.pgaslab-view img[alt*="Affinity of noise"]')
    image.wait_for()
    assert (
        image.evaluate("async image => { await image.decode(); return image.naturalWidth }") > 500
    )
    assert reader.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session") is None
    assert reader.page.get_by_text("model not found").count() == 0
    assert reader.page.get_by_text("Run this cell again").is_visible()
    assert reader.page.get_by_text("anywidget").count() == 0
    reader.page.close()


def test_a_page_reloaded_in_mid_run_shows_that_run_and_a_save_keeps_it(book):
    start_gated(book, 1, "reload")
    book.wait_for("affinity", "values", "data.value.join() == '101,0,0,0,100,0,0,0'")
    book.page.get_by_text("Running for").wait_for()
    assert "made 2 writes" in book.saved(0)
    origin = book.page.locator(".pgaslab-toolbar .pgaslab-origin").inner_text()
    book.reload()
    open_gate(book, "reload1")
    book.wait_for("affinity", "values", "data.value.join() == '201,201,0,0,200,200,0,0'")
    book.page.locator(".pgaslab-status", has_text="running").wait_for()
    saved = book.saved(0)
    assert "made 4 writes" in saved
    assert saved.endswith(origin)

    open_gate(book, "reload2")
    book.page.get_by_text("Running for").wait_for(state="detached")
    book.run(1, "%shmem_put x[3], 9, pe=1")
    book.wait_for("affinity", "values", "data.value.join() == '201,201,0,0,200,200,0,9'")


def test_without_the_extension_the_picture_refreshes_and_names_the_cure(open_notebook):
    book = open_notebook("hub.ipynb", without=["anywidget", "@jupyter-widgets"])
    book.run(0, START)
    pictures = {picture(book)}
    start_gated(book, 1, "hub")
    for turn in (1, 2):
        wait_for_text(book, f"made {2 * turn} writes")
        pictures.add(picture(book))
        book.page.get_by_text("pip install anywidget").wait_for()
        assert book.running
        open_gate(book, f"hub{turn}")
    book.finish()
    assert len(pictures) == 3
    assert book.page.locator(".pgaslab-view img").is_visible()
    assert book.outside == []
    book.close()


def test_tab_completes_a_name_of_the_pes_and_shift_tab_explains_a_routine(book):
    book.run(1, "import pgaslab\npgaslab.magics.inquiry.PATIENCE_SECONDS = 60")
    book.run(1, "%%spmd\nwarm_side, warm_top = shmem.zeros(2), shmem.zeros(2)")
    book.run(1, "")
    editor, keys = book.page.locator(".jp-Cell .cm-content").nth(1), book.page.keyboard
    editor.click()
    keys.insert_text("%%spmd\nshmem.put(warm_")
    keys.press("Tab")
    book.page.locator(".jp-Completer-item", has_text="warm_top").click()
    editor.filter(has_text="shmem.put(warm_top").wait_for()
    keys.insert_text(", ")
    keys.press("Shift+Tab")
    book.page.locator(".jp-Tooltip", has_text="shmem.put(target, source, pe").wait_for()
    keys.press("Escape")


def test_a_view_whose_kernel_is_shut_down_in_mid_run_says_so(book):
    start_gated(book, 1, "never")
    status = book.page.locator(".pgaslab-status")
    status.filter(has_text="running").wait_for()
    book.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
    status.filter(has_text="kernel gone").wait_for()
    assert "Run this cell again" in book.page.locator(".pgaslab-banner").inner_text()
    book.tab("Profile")
    assert book.page.locator(".pgaslab-profile").is_visible()
