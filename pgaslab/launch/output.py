"""Reading what a PE prints and displays, and cutting floods."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pgaslab.engine.messages import Spool
from pgaslab.host import limits
from pgaslab.host.crashes import crash_location
from pgaslab.telemetry.tables import Place
from pgaslab.units import counted

#: Of each stream, a run keeps the first so many lines and bytes, shared out among the PEs, and
#: the last so many of each PE. More would pass the rate at which Jupyter stops all output.
HEAD_LINES, HEAD_BYTES = 8000, 1 << 20
TAIL_LINES, TAIL_BYTES = 20, 1 << 13
MAX_DISPLAYS = 200

_READ_BYTES = 16 << 20
_DISK_BYTES = 128 << 20


@dataclass(frozen=True)
class Display:
    """A rich output. Two are equal if they look the same."""

    key: str
    data: dict[str, Any] = field(compare=False)
    metadata: dict[str, Any] = field(compare=False)
    id: str | None = field(default=None, compare=False)
    update: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Text:
    """Some output on "stdout" or "stderr"."""

    stream: str
    text: str


class _Tail:
    """Follows a file that another process appends to. It holds no descriptor between reads."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.offset = 0
        self.lossy = False

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except OSError:
            return self.offset

    def read(self, until: int | None = None) -> bytes:
        size = self.size()
        wanted = min(min(size, size if until is None else until) - self.offset, _READ_BYTES)
        data = b""
        with suppress(OSError):
            if wanted > 0:
                with open(self.path, "rb") as file:
                    data = os.pread(file.fileno(), wanted, self.offset)
                self.offset += len(data)
        if size > _DISK_BYTES:
            self.trim()
        return data

    def trim(self) -> None:
        """Keep an endless flood from filling the disk, even at the price of an exact count."""
        if self.size() > _DISK_BYTES:
            self.lossy = True
            with suppress(OSError):
                self._empty()

    def rewind(self) -> None:
        """Give the disk space back, if all has been read."""
        self.lossy = False
        if self.offset and self.size() == self.offset:
            with suppress(OSError):
                self._empty()

    def _empty(self) -> None:
        os.truncate(self.path, 0)
        self.offset = 0


class _Cut:
    """Passes the start of one stream, and of the rest keeps only a count and the end."""

    def __init__(self, n: int) -> None:
        self._mid_line = False
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._lines, self._bytes = HEAD_LINES // n, HEAD_BYTES // n
        self._tail = b""
        self._cut_lines = self._cut_bytes = 0

    def feed(self, data: bytes) -> str:
        head = b""
        if not self._cut_bytes:
            head = data[: self._bytes]
            if head.count(b"\n") >= self._lines:
                head = head[: len(head) - len(head.split(b"\n", self._lines)[-1])]
            self._lines -= head.count(b"\n")
            self._bytes -= len(head)
        rest = data[len(head) :]
        self._cut_lines += rest.count(b"\n")
        self._cut_bytes += len(rest)
        self._tail = (self._tail + rest[-TAIL_BYTES:])[-TAIL_BYTES:]
        return self._pass_on(self._decode(head))

    def finish(self, lossy: bool) -> str:
        lines = self._tail.split(b"\n")
        if len(self._tail) < self._cut_bytes and any(lines[1:]):
            del lines[0]
        tail = b"\n".join(lines[-TAIL_LINES - 1 :])
        if len(tail) == self._cut_bytes:
            return self._pass_on(self._decode(tail, True))
        count = self._cut_lines - tail.count(b"\n")
        amount = counted(count, "line")
        if not count:
            amount = f"{self._cut_bytes - len(tail):,} bytes"
        note = f"... at least {amount} left out ...\n" if lossy else f"... {amount} left out ...\n"
        return self._pass_on(
            ("\n" if self._mid_line else "") + note + tail.decode(errors="replace")
        )

    def _pass_on(self, text: str) -> str:
        if text:
            self._mid_line = not text.endswith("\n")
        return text


class SpoolReader:
    """The output of one of `n` PEs, run by run."""

    def __init__(self, spool: Spool, n: int) -> None:
        self._n = n
        self.stdout, self.stderr = _Tail(spool.stdout), _Tail(spool.stderr)
        self._displays = _Tail(spool.displays)
        self.begin()

    def begin(self) -> None:
        """Start a run. What the PE wrote since the last one counts as this one's."""
        for tail in (self.stdout, self.stderr, self._displays):
            tail.rewind()
        self._cuts = {"stdout": _Cut(self._n), "stderr": _Cut(self._n)}
        self._unread = b""
        self._shown = 0

    def read(self) -> list[Text | Display]:
        """Give what is new, with each display in its place among the lines."""
        # Measured first, so that no line passes a display that was written before it.
        printed = self.stdout.size()
        found: list[Text | Display] = []
        *records, self._unread = (self._unread + self._displays.read()).split(b"\n")
        for line in records:
            with suppress(ValueError):
                found += self._display(line)
        found += self._text("stdout", self.stdout.read(printed))
        return found + self._text("stderr", self.stderr.read())

    def finish(self) -> list[Text | Display]:
        """Give all the rest."""
        tails = (self.stdout, self.stderr, self._displays)
        found: list[Text | Display] = []
        # Bounded, since a stuck PE or a child process may go on writing.
        for _ in range(_DISK_BYTES // _READ_BYTES + 1):
            if all(tail.size() <= tail.offset for tail in tails):
                break
            found += self.read()
        for stream, tail in (("stdout", self.stdout), ("stderr", self.stderr)):
            if text := self._cuts[stream].finish(tail.lossy):
                found.append(Text(stream, text))
        if self._shown > MAX_DISPLAYS:
            found.append(
                Text("stdout", f"... {self._shown - MAX_DISPLAYS:,} displays left out ...\n")
            )
        return found

    def trim(self) -> None:
        for tail in (self.stdout, self.stderr, self._displays):
            tail.trim()

    def _text(self, stream: str, data: bytes) -> list[Text]:
        text = self._cuts[stream].feed(data) if data else ""
        return [Text(stream, text)] if text else []

    def _display(self, line: bytes) -> list[Text | Display]:
        record = json.loads(line)
        self._shown += not record["update"]
        if self._shown > MAX_DISPLAYS:
            return []
        # Outputs that can be updated are one for each PE, however alike they start.
        key = json.dumps([record["data"], record["id"]], sort_keys=True)
        display = Display(key, record["data"], record["metadata"], record["id"], record["update"])
        return [*self._text("stdout", self.stdout.read(record["after"])), display]


class Output(Protocol):
    """What a lab's PEs print and display, on one host or on several."""

    def begin(self) -> None:
        """Start a run."""

    def read(self) -> list[tuple[int, Text | Display]]:
        """Give what is new, with the PE that it is from."""

    def finish(self) -> list[tuple[int, Text | Display]]:
        """Give all the rest of the run's output."""

    def trim(self) -> None:
        """Call this now and then between runs: a thread or a child process may still write."""

    def disk_fault(self) -> str:
        """Say so if the PEs' output cannot be written."""

    def crash_location(self, pe: int) -> Place | None:
        """Give the line at which `pe` crashed, if it could tell."""


class Spools:
    """The `Output` of those of `n` PEs that write to `directory`."""

    def __init__(self, directory: str, pes: Iterable[int], n: int) -> None:
        self._directory = directory
        self.readers = {pe: SpoolReader(Spool.of(directory, pe), n) for pe in pes}

    def begin(self) -> None:
        for reader in self.readers.values():
            reader.begin()

    def read(self) -> list[tuple[int, Text | Display]]:
        return [(pe, each) for pe, reader in self.readers.items() for each in reader.read()]

    def finish(self) -> list[tuple[int, Text | Display]]:
        rest = [(pe, each) for pe, reader in self.readers.items() for each in reader.finish()]
        # C libraries and child processes lose their output without a word.
        if fault := self.disk_fault():
            rest += [(pe, Text("stderr", f"{fault}\n")) for pe in self.readers]
        return rest

    def trim(self) -> None:
        for reader in self.readers.values():
            reader.trim()

    def disk_fault(self) -> str:
        fault = limits.disk_fault(self._directory)
        return fault and f"The PEs' output may be lost: {fault}"

    def crash_location(self, pe: int) -> Place | None:
        with suppress(OSError):
            log = Path(Spool.of(self._directory, pe).crash)
            return crash_location(log.read_text(errors="replace"))
        return None
