"""A PE's console: output goes to its spool, and there is no keyboard."""

from __future__ import annotations

import builtins
import getpass
import json
import os
import pdb
import sys
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

from IPython.core.displaypub import DisplayPublisher

from pgaslab.engine.messages import Spool

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


class Console(DisplayPublisher):
    """Takes this process's output during each run. As a publisher, it takes `display` calls."""

    def __init__(self, shell: Any, spool: Spool) -> None:
        super().__init__(shell=shell)
        for number, path in ((1, spool.stdout), (2, spool.stderr)):
            opened = os.open(path, _APPEND, 0o600)
            os.dup2(opened, number)
            os.close(opened)
        self._displays = os.open(spool.displays, _APPEND, 0o600)
        self._streams = [_stream(1), _stream(2)]
        builtins.input = getpass.getpass = _refuse_input
        sys.breakpointhook = pdb.set_trace = _refuse_debugger
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Take the output of the block. Outside it, `lab.client` gets output as usual."""
        shell: Any = self.shell
        self._streams = [_stream(k) if s.closed else s for k, s in enumerate(self._streams, 1)]
        before = sys.stdout, sys.stderr, shell.display_pub
        sys.stdout, sys.stderr = self._streams
        shell.display_pub = self
        try:
            yield
        finally:
            self._flush()
            sys.stdout, sys.stderr, shell.display_pub = before

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        """Spool a rich output, with its place among the printed lines."""
        self._flush()
        record = {
            "after": os.fstat(1).st_size,
            "data": data,
            "metadata": metadata or {},
            "id": (options.get("transient") or {}).get("display_id"),
            "update": bool(options.get("update")),
        }
        os.write(self._displays, json.dumps(record, default=_as_text).encode() + b"\n")

    def clear_output(self, wait: bool = False) -> None:
        """Do nothing: one PE may not wipe what the others have shown."""

    def _flush(self) -> None:
        for stream in self._streams:
            with suppress(OSError, ValueError):
                stream.flush()


def _stream(number: int) -> TextIO:
    return open(number, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)


def _as_text(value: Any) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _refuse_input(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError(
        "a PE has no keyboard, so it cannot take input(). "
        "Ask in the notebook, and send the answer with `%%spmd --push NAME` or lab.push()."
    )


def _refuse_debugger(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError(
        "a PE has no keyboard, so breakpoint() cannot open a debugger. The cell ends here and "
        "its variables stay: `%pgas debug` opens its frames at this line."
    )
