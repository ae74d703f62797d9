"""Takes a page's messages to its views while a cell runs.

The kernel's main thread reads no message until its cell has ended, but ipykernel 7 receives them
on another thread first. The views' own are picked out there. All else goes on as it came, so cells,
interrupts and other widgets are as they were.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

#: A reloaded page asks for all widgets' state on a comm of this name. If it has had no answer in
#: a few seconds, it lists the comms and asks each. None of that changes anything in the kernel.
_RESTORING = "jupyter.widget.control"


class Inbox:
    """Delivers at once what comes for each comm whose id `is_view`, if it is `open`.

    On ipykernel 6 it is not, and those messages wait for the cell as all others do.
    """

    def __init__(self, kernel: Any, is_view: Callable[[str], bool]) -> None:
        self._kernel, self._is_view = kernel, is_view
        #: The sessions of the pages that have asked for the widgets.
        self._pages: set[str] = set()
        thread = getattr(kernel, "shell_channel_thread", None)
        self.open = thread is not None
        if thread is not None:
            thread.io_loop.add_callback(kernel.shell_stream.on_recv, self._receive, copy=False)

    async def _receive(self, frames: list[Any]) -> None:
        # The kernel has its own way to report a message that cannot be read.
        with suppress(Exception):
            if await self._deliver(frames):
                return
        await self._kernel.shell_channel_thread_main(frames)

    async def _deliver(self, frames: list[Any]) -> bool:
        """Act on a message if it is for the views. True if the kernel need not see it."""
        kernel, session = self._kernel, self._kernel.session
        identities, parts = session.feed_identities(frames, copy=False)
        # This checks the signature. Without the content it does not count as the message's one use.
        message = session.deserialize(parts, content=False, copy=False)
        kind, page = message["msg_type"], message["header"]["session"]
        if not kind.startswith("comm_"):
            return False
        content = message["content"] = session.unpack(message["content"])
        if kind == "comm_open" and content["target_name"] == _RESTORING:
            self._pages.add(page)
            kernel.comm_manager.comm_open(None, identities, message)
            return True
        if kind == "comm_info_request" and page in self._pages:
            await kernel.comm_info_request(kernel.shell_stream, identities, message)
            # The page waits for "idle". "busy" then stands until the kernel comes to the request.
            for state in ("idle", "busy"):
                session.send(kernel.iopub_socket, "status", {"execution_state": state}, message)
        if kind != "comm_msg":
            return False
        comm = kernel.comm_manager.comms[content["comm_id"]]
        if content["data"].get("method") == "request_state" and page in self._pages:
            # The answer must name this request. The variable is set for this task only.
            kernel._shell_parent.set(message)
        elif not (self._is_view(comm.comm_id) or comm.target_name == _RESTORING):
            return False
        # `handle_msg` would also fire the end-of-cell events, and flush a half-made plot.
        comm._msg_callback(message)
        return True
