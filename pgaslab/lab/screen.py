"""Showing a run's output and status line: in a notebook, a terminal or a plain stream."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from pgaslab.colours import in_colour
from pgaslab.display import Output, notebook_shell
from pgaslab.lab.merge import MergedOutput
from pgaslab.launch.output import Display, Text
from pgaslab.telemetry.tables import name_pes


def label(pes: Sequence[int], coloured: bool) -> str:
    """Give "[PE 1]" or "[PEs 0-3]". What several PEs say has no one PE's colour."""
    text = f"[{name_pes(pes)}]"
    if not coloured:
        return text
    return in_colour(text, pes[0]) if len(pes) == 1 else f"\x1b[1m{text}\x1b[0m"


def labelled(pes: Sequence[int], text: str, coloured: bool) -> str:
    """Put the PEs' label before each line of `text`."""
    prefix = label(pes, coloured)
    return "".join(f"{prefix} {line}\n" for line in text.removesuffix("\n").split("\n"))


def as_text(merged: Iterable[MergedOutput], coloured: bool) -> str:
    """Label some output, with the plain form of each display."""
    return "".join(labelled(each.pes, _plain(each.what), coloured) for each in merged)


def _plain(what: Text | Display) -> str:
    return what.text if isinstance(what, Text) else str(what.data.get("text/plain", "<display>"))


class Screen:
    """Where one run's output goes. Use it on the thread of the cell that it belongs to."""

    def __init__(self) -> None:
        self._shell = notebook_shell()
        self.coloured = self._shell is not None or _is_terminal(sys.stdout)
        self._status = ""
        self._status_line: Output | None = None
        self._next_status, self._status_gap = 0.0, 10.0

    def show(self, merged: Iterable[MergedOutput]) -> None:
        for stream, group in groupby(merged, self._stream):
            if stream is not None:
                print(as_text(group, self.coloured), end="", file=getattr(sys, stream), flush=True)
                continue
            for each in group:
                assert isinstance(each.what, Display)
                self._display(each.pes, each.what)

    def status(self, text: str) -> None:
        """Show where the PEs are. An empty text takes the status away."""
        if text == self._status:
            return
        self._status = text
        if self._shell is not None:
            self._status_line = self._status_line or Output()
            self._status_line.show({"text/plain": text} if text else {})
        elif text and time.monotonic() >= self._next_status:
            # A stream cannot be redrawn, so each status waits longer than the last.
            print(text, file=sys.stderr, flush=True)
            self._next_status = time.monotonic() + self._status_gap
            self._status_gap *= 2

    def _stream(self, merged: MergedOutput) -> str | None:
        if isinstance(merged.what, Text):
            return merged.what.stream
        plain = set(merged.what.data) == {"text/plain"} and merged.what.id is None
        return "stdout" if plain or self._shell is None else None

    def _display(self, pes: Sequence[int], display: Display) -> None:
        if not display.update:
            print(label(pes, self.coloured), flush=True)
        transient = {} if display.id is None else {"display_id": display.id}
        self._shell.display_pub.publish(
            display.data, display.metadata, transient=transient, update=display.update
        )


def _is_terminal(stream: Any) -> bool:
    return bool(getattr(stream, "isatty", lambda: False)())
