"""Carries the PEs' output to the launcher's own, in whole lines, with a status line below it."""

from __future__ import annotations

import os
import select
import selectors
import stat
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

_STDOUT, _STDERR = 1, 2
_TICK = 0.05
_CHUNK = 1 << 16
#: Past this, output with no newline is passed on as it comes, rather than held in memory.
_LONGEST_LINE = 64 << 20
#: More than a pipe holds, so all that a dead PE wrote, even if a child of its goes on writing.
_LAST_READ = 1 << 20
_ERASE_LINE = b"\r\x1b[K"


def share_a_file() -> bool:
    """Whether stdout and stderr lead to one place, where a PE's lines must keep their order."""
    return os.path.sameopenfile(_STDOUT, _STDERR)


@dataclass(eq=False)
class _Source:
    pipe: int
    sink: int
    label: bytes
    pe: int = -1
    unfinished: bytearray = field(default_factory=bytearray)


class Relay:
    """Copies output on a thread of its own, so that a slow reader never stalls the monitor.

    `outputs[pe]` are the pipes from a PE's stdout and perhaps stderr. Nothing is ever dropped: when
    the reader lags, the pipes fill and the PEs wait. A terminal's last line shows `status`, or a
    line that a PE has yet to finish. While `prompting()` holds, PE 0's unfinished line is a prompt.
    `on_output(pe, descriptor, data)` is told of all output, and `on_failure()` of a failed write.
    """

    def __init__(
        self,
        outputs: Sequence[Sequence[int]],
        prompting: Callable[[], bool],
        on_failure: Callable[[], None],
        label: bool,
        on_output: Callable[[int, int, bytes], None] | None,
    ) -> None:
        self._on_output, self._on_failure = on_output, on_failure
        self.status = ""
        self._prompting = prompting
        #: Why output could not be written, once that has happened.
        self.failure: OSError | None = None
        self.on_terminal = _has_terminal()
        width = len(str(len(outputs) - 1))
        self._sources = [
            _Source(pipe, sink, f"[{pe:{width}}] ".encode() if label else b"", pe)
            for pe, pipes in enumerate(outputs)
            for pipe, sink in zip(pipes, (_STDOUT, _STDERR), strict=False)
        ]
        self._mid_line: dict[int, _Source] = {}
        self._broken: set[int] = set()
        self._footer = b""
        self._closing_message: str | None = None
        self._wakeup, self._waker = os.pipe()
        self._thread = threading.Thread(target=self._copy, name="relay", daemon=True)
        self._thread.start()

    def finish(self, message: str) -> None:
        """The PEs have ended: pass on what is left of their output, and then `message`."""
        self._closing_message = message
        os.close(self._waker)

    def wait(self, seconds: float) -> bool:
        """Wait for the end of what `finish` began, and say whether it has come."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _copy(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._wakeup, selectors.EVENT_READ)
            for source in self._sources:
                os.set_blocking(source.pipe, False)
                selector.register(source.pipe, selectors.EVENT_READ, source)
            while self._closing_message is None:
                ready = [key.data for key, _ in selector.select(_TICK) if key.data]
                for source in ready:
                    if not self._read(source, _CHUNK):
                        selector.unregister(source.pipe)
                if self._prompting() and self._sources[0] not in ready:
                    self._release(self._sources[0])
                if self.on_terminal:
                    self._show_footer(self._wanted_footer())
        for source in self._sources:
            self._read(source, _LAST_READ)
            os.close(source.pipe)
        for source in self._sources:
            self._release(source)
        self._show_footer(b"")
        os.close(self._wakeup)
        if self._closing_message:
            launcher = _Source(-1, _STDOUT if share_a_file() else _STDERR, b"")
            self._emit(launcher, f"{self._closing_message}\n".encode(errors="backslashreplace"))

    def _read(self, source: _Source, limit: int) -> bool:
        """Pass on the whole lines that `source` has ready. False at the end of its output."""
        try:
            data = os.read(source.pipe, limit)
        except BlockingIOError:
            return True
        if self._on_output is not None:
            self._on_output(source.pe, source.sink, data)
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            source.unfinished += lines + newline
            self._release(source)
        source.unfinished += rest
        if len(source.unfinished) > _LONGEST_LINE:
            self._release(source)
        return bool(data)

    def _release(self, source: _Source) -> None:
        if source.unfinished:
            self._emit(source, bytes(source.unfinished))
            source.unfinished.clear()

    def _emit(self, source: _Source, data: bytes) -> None:
        self._show_footer(b"")
        owner = self._mid_line.pop(source.sink, None)
        if not data.endswith(b"\n"):
            self._mid_line[source.sink] = source
        if source.label:
            data = data[:-1].replace(b"\n", b"\n" + source.label) + data[-1:]
        if owner is not source:
            data = (b"\n" if owner else b"") + source.label + data
        self._write(source.sink, data)

    def _wanted_footer(self) -> bytes:
        if self._prompting() or any(map(os.isatty, self._mid_line)) or not _in_foreground():
            return b""
        text = self.status
        for source in reversed(self._sources):
            # A progress bar redraws itself after a carriage return.
            latest = source.unfinished[-_CHUNK:].rstrip(b"\r").rpartition(b"\r")[2]
            if latest and os.isatty(source.sink):
                text = (source.label + latest).decode(errors="replace")
        return text[: _columns() - 1].encode(errors="replace")

    def _show_footer(self, footer: bytes) -> None:
        if footer != self._footer:
            self._footer = footer
            self._write(_STDERR, _ERASE_LINE + footer)

    def _write(self, sink: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest and sink not in self._broken:
            try:
                rest = rest[os.write(sink, rest) :]
            except BlockingIOError:
                select.select([], [sink], [])
            except OSError as error:
                self._broken.add(sink)
                self.failure = self.failure or error
                self._on_failure()


def _has_terminal() -> bool:
    # The next command of a pipeline would print over a status line.
    piped = stat.S_ISFIFO(os.fstat(_STDOUT).st_mode)
    return os.isatty(_STDERR) and not piped and os.environ.get("TERM") != "dumb"


def _in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(_STDERR) == os.getpgrp()
    return True


def _columns() -> int:
    with suppress(OSError):
        return os.get_terminal_size(_STDERR).columns or 80
    return 80
