"""A real JupyterLab on loopback, and Chromium to drive it with all other hosts blocked."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlparse

import nbformat
import psutil
from playwright.sync_api import sync_playwright

PATIENCE = 90
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}
NOTEBOOK = "jupyterapp.shell.currentWidget"


def find_chromium():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def jupyterlab(folder):
    """Serve `folder`, with settings of its own, and give the function that makes a file's URL."""
    home = folder / ".jupyter"
    for name, values in SETTINGS.items():
        path = home / "config/lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex(16)
    environment = {
        **os.environ,
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"),
        *("--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not listens(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        # With a workspace each, a reloaded page does not come back with another page's notebook.
        base = f"http://127.0.0.1:{port}/lab/workspaces"
        yield lambda name: f"{base}/{Path(name).stem}/tree/{name}?token={token}"
    finally:
        kernels = psutil.Process(server.pid).children() if server.poll() is None else []
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            for process in (server, *kernels):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


class Notebook:
    """A notebook open in a page. `outside` lists the requests that were blocked, and `errors`
    the exceptions that pgaslab's script let through."""

    def __init__(self, browser, url_of, path: Path, *, kernel=True, without=(), size=(1200, 1000)):
        self.path, self.outside, self.errors = path, [], []
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(PATIENCE * 1000)
        self.page.route(lambda url: urlparse(url).hostname not in ("127.0.0.1", None), self._block)
        self.page.on("pageerror", self._note)
        for extension in without:
            self.page.route(f"**/lab/extensions/{extension}/**", lambda route: route.abort())
        self.page.goto(url_of(path.name))
        self.wait_until_open(kernel)

    @staticmethod
    def write(path):
        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
        book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(book, path)
        return path

    def _block(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def _note(self, error):
        if "blob:" in (error.stack or "") or "<anonymous>" in (error.stack or ""):
            self.errors.append(error.stack)

    def wait_until_open(self, kernel=True):
        self.page.wait_for_function(f"window.{NOTEBOOK.replace('.', '?.')}?.context?.isReady")
        if kernel:
            self.page.wait_for_function(
                f"{NOTEBOOK}.sessionContext.session?.kernel?.status == 'idle'"
            )

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def start(self, index, source=None):
        """Start the cell at `index`, after typing `source` into it. It is made if need be."""
        self.page.evaluate(
            f"""([index, source]) => {{
                const book = {NOTEBOOK}.content, cells = book.model.sharedModel;
                while (cells.cells.length <= index)
                    cells.addCell({{cell_type: "code", metadata: {{trusted: true}}}});
                if (source !== null) cells.cells[index].setSource(source);
                book.activeCellIndex = index;
                book.deselectAll();
                window.cellEnded = false;
                jupyterapp.commands.execute("notebook:run-cell").finally(() => cellEnded = true);
            }}""",
            [index, source],
        )

    @property
    def running(self):
        return not self.page.evaluate("cellEnded")

    def finish(self):
        self.page.wait_for_function("cellEnded", polling=50)

    def run(self, index, source=None):
        """Run a cell, which must not fail, and return its outputs."""
        self.start(index, source)
        self.finish()
        outputs = self.outputs(index)
        assert not [out for out in outputs if out["output_type"] == "error"], outputs
        return outputs

    def outputs(self, index):
        return self.page.evaluate(f"i => {NOTEBOOK}.model.cells.get(i).outputs.toJSON()", index)

    def show(self, index):
        self.page.evaluate(f"i => {NOTEBOOK}.content.scrollToItem(i, 'start')", index)

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).last.click()

    def dock(self):
        """Put a copy of the first view to the right of the notebook."""
        self.page.locator(".pgaslab-title").first.click(button="right")
        self.page.get_by_text("Create New View for Cell Output").click()
        self.page.locator(".jp-LinkedOutputView .pgaslab-live").wait_for()
        self.page.evaluate(
            """() => {
                const { shell } = jupyterapp, open = [...shell.widgets("main")];
                const copy = open.find((each) => each.content?.hasClass("jp-LinkedOutputView"));
                const book = open.find((each) => each.context);
                shell.add(copy, "main", { mode: "split-right", ref: book.id, activate: false });
                shell.activateById(book.id);
            }"""
        )
        self.page.wait_for_function(f"{NOTEBOOK}.context")

    def reload(self):
        """Load the page anew, with no wait for a cell that is running."""
        self.page.reload()
        self.wait_until_open(kernel=False)

    def saved(self, index):
        """Save the notebook, and give the words of a cell's outputs in the file."""
        self.save()
        outputs = nbformat.read(self.path, 4).cells[index].outputs
        return "\n".join(out.get("data", {}).get("text/plain", "") for out in outputs)

    def wait_for(self, chart, layer, condition):
        """Wait until `condition`, a script, holds of `data`: the columns that Bokeh is drawing."""
        self.page.wait_for_function(
            f"""() => {{
                const panel = document.querySelector(".pgaslab-live .pgaslab-{chart}");
                const data = panel?.bokehDocument?.get_model_by_name("{layer}").data;
                return data && ({condition});
            }}""",
            polling=50,
        )

    def save(self):
        self.page.evaluate(f"{NOTEBOOK}.context.save()")

    def close(self):
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
        self.page.close()


#: The pixel of a point, given as a script of `data`, the columns of a layer.
PIXEL = """([chart, layer, point]) => {
    const document_ = document.querySelector(`.pgaslab-${chart}`).bokehDocument;
    const view = Bokeh.index.get_one(document_.roots()[0]);
    const [x, y] = new Function("data", `return ${point}`)(document_.get_model_by_name(layer).data);
    const { left, top } = view.el.getBoundingClientRect();
    return [left + view.frame.x_scale.compute(x), top + view.frame.y_scale.compute(y)];
}"""


#: Whether a figure has been laid out in the room that it now has.
FITS = """chart => {
    const panel = document.querySelector(`.pgaslab-${chart}`);
    const room = panel.querySelector(".pgaslab-plot").getBoundingClientRect();
    const { bbox, is_idle } = Bokeh.index.get_one(panel.bokehDocument.roots()[0]);
    return is_idle && Math.hypot(bbox.width - room.width, bbox.height - room.height) < 2;
}"""


def pixel(page, chart, layer, point):
    page.get_by_role("tab", name=chart.capitalize()).click()
    page.wait_for_function(FITS, arg=chart)
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate(PIXEL, [chart, layer, point])


def middle(k):
    return f"[(data.left[{k}] + data.right[{k}]) / 2, (data.top[{k}] + data.bottom[{k}]) / 2]"
