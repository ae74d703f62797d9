"""Real Jupyter kernels, driven as a front end drives them."""

import os
import re
from dataclasses import dataclass, field

import pytest
from jupyter_client.manager import KernelManager


def plain(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


@dataclass
class Shown:
    """What a cell showed. `raw` is its streams with their colours."""

    raw: str = ""
    displays: list = field(default_factory=list)
    result: str | None = None
    error: str | None = None
    ok: bool = True

    @property
    def text(self):
        return plain(self.raw)


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self.manager = KernelManager(connection_file=str(folder / "kernel.json"))
        private = {"TMPDIR": str(self.temporary), "IPYTHONDIR": str(folder / "ipython")}
        environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
        self.manager.start_kernel(cwd=str(folder), env=environment | private)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        self.pid = self.manager.provisioner.pid
        assert self.run("%load_ext pgaslab").ok

    def send(self, code, **metadata):
        self.shown = Shown()
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        self.request = message["header"]["msg_id"]

    def read(self, until=None):
        """Read the cell's output to its end, or until `until(shown)` holds."""
        shown = self.shown
        while until is None or not until(shown):
            message = self.client.get_iopub_msg(timeout=60)
            kind, content = message["msg_type"], message["content"]
            if kind in ("display_data", "update_display_data"):
                shown.displays.append(content["data"])
            elif message["parent_header"].get("msg_id") != self.request:
                continue
            elif kind == "stream":
                shown.raw += content["text"]
            elif kind == "execute_result":
                shown.result = content["data"]["text/plain"]
            elif kind == "error":
                shown.error = plain("\n".join(content["traceback"]))
            elif kind == "status" and content["execution_state"] == "idle":
                reply = self.reply()
                shown.ok, self.count = reply["status"] == "ok", reply["execution_count"]
                if until is None:
                    break
        return shown

    def reply(self):
        # A kernel that was slow to start has been greeted, and answers, more than once.
        while True:
            message = self.client.get_shell_msg(timeout=60)
            if message["parent_header"]["msg_id"] == self.request:
                return message["content"]

    def run(self, code, **metadata):
        self.send(code, **metadata)
        return self.read()

    def value(self, code):
        shown = self.run(code)
        assert shown.ok, shown
        return shown.result

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A kernel whose first `%%spmd` cell has started the default lab."""
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    assert kernel.run("%%spmd\nimport time").text == "Started a lab of 4 PEs.\n"
    yield kernel
    kernel.close()


@pytest.fixture
def own_kernel(tmp_path):
    kernel = Kernel(tmp_path)
    yield kernel
    kernel.close()
