"""Putting the PEs' output in one order, with what several PEs say said once."""

from __future__ import annotations

import re
from collections import Counter, deque
from dataclasses import dataclass

from pgaslab.launch.output import Display, Text

#: How long a line waits for the other PEs to print the same.
HOLD_SECONDS = 0.3

# An indented line goes with the one above, so that a printed matrix stays in one piece.
_BLOCK = re.compile(r"[^\n]*\n(?:[ \t][^\n]*\n)*")


@dataclass(frozen=True)
class MergedOutput:
    """Whole lines or a display, and the PEs that gave it."""

    pes: tuple[int, ...]
    what: Text | Display


class Merger:
    """Holds each PE's output for a moment, and keeps each PE's own order."""

    def __init__(self, n: int) -> None:
        self._queues: list[deque[tuple[float, Text | Display]]] = [deque() for _ in range(n)]
        self._held: list[Counter[Text | Display]] = [Counter() for _ in range(n)]
        self._open: dict[tuple[int, str], str] = {}

    def add(self, pe: int, output: Text | Display, now: float) -> None:
        if isinstance(output, Display):
            self._hold(pe, output, now)
            return
        text = self._open.pop((pe, output.stream), "") + output.text
        if "\r" in text:
            text = "\n".join(map(_last_drawn, text.split("\n")))
        lines, newline, rest = text.rpartition("\n")
        if rest:
            self._open[pe, output.stream] = rest
        for block in _BLOCK.findall((lines + newline).replace("\r\n", "\n")):
            self._hold(pe, Text(output.stream, block), now)

    def unfinished(self) -> dict[int, str]:
        """The lines that PEs have begun, such as progress bars."""
        return {pe: text.rstrip("\r") for (pe, _), text in sorted(self._open.items())}

    def take(self, now: float) -> list[MergedOutput]:
        """Give what every PE has printed, and what has waited long enough."""
        merged: list[MergedOutput] = []
        while (ready := self._next(now)) is not None:
            for pe in ready.pes:
                self._release(pe, self._queues[pe].popleft()[1])
            merged.append(ready)
        return merged

    def finish(self, now: float) -> list[MergedOutput]:
        """Give all the rest."""
        for pe, stream in list(self._open):
            self.add(pe, Text(stream, "\n"), now)
        return self.take(float("inf"))

    def _hold(self, pe: int, what: Text | Display, now: float) -> None:
        queue = self._queues[pe]
        if isinstance(what, Text) and what.text[0] in " \t" and queue:
            since, above = queue[-1]
            if isinstance(above, Text) and above.stream == what.stream:
                self._release(pe, queue.pop()[1])
                now, what = since, Text(what.stream, above.text + what.text)
        queue.append((now, what))
        self._held[pe][what] += 1

    def _release(self, pe: int, what: Text | Display) -> None:
        self._held[pe][what] -= 1
        if not self._held[pe][what]:
            del self._held[pe][what]

    def _next(self, now: float) -> MergedOutput | None:
        heads: dict[Text | Display, list[int]] = {}
        due = False
        for pe, queue in enumerate(self._queues):
            if queue:
                heads.setdefault(queue[0][1], []).append(pe)
                due |= queue[0][0] + HOLD_SECONDS <= now
        if not due:
            everyone = [what for what, pes in heads.items() if len(pes) == len(self._queues)]
            return MergedOutput(tuple(heads[everyone[0]]), everyone[0]) if everyone else None
        oldest = sorted(heads, key=lambda what: self._since(heads[what]))
        # A line that another PE has further back in its queue waits for that PE.
        what = next(
            (w for w in oldest if sum(w in held for held in self._held) == len(heads[w])),
            oldest[0],
        )
        return MergedOutput(tuple(heads[what]), what)

    def _since(self, pes: list[int]) -> float:
        return min(self._queues[pe][0][0] for pe in pes)


def _last_drawn(line: str) -> str:
    """Keep what follows the last carriage return, as a terminal would show it."""
    return line[line.rstrip("\r").rfind("\r") + 1 :]
