"""The words of a picture: paragraphs, legends and sheets, set from the top of a page down."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from pgaslab.markup import Row, shortened
from pgaslab.views.chart import GREY, INK, Key, Sheet, ink_on

#: At this many pixels to the inch, 13-pixel text is 7 points high, and a column is 469 wide.
DPI = 134
POINTS = 72 / DPI
LINE, MARGIN, BAR = 19, 8, 64
#: The width of a letter over its size: on average, and in a fixed-width font.
LETTER, FIXED_LETTER = 0.56, 0.603
MARKERS = {"circle": "o", "diamond": "d", "triangle": "^", "inverted_triangle": "v"}
MARKERS |= {"square": "s", "plus": "P", "star": "*"}


@functools.cache
def _letters(family: str) -> frozenset[int]:
    return frozenset(get_font(findfont(FontProperties(family=[family]))).get_charmap())


def printable(text: str, family: str = "sans-serif") -> str:
    """`text` with a box for each letter that the font lacks, of which Matplotlib would warn."""
    known = _letters(family)
    return "".join(each if ord(each) in known else "\N{WHITE SQUARE}" for each in text)


class Page:
    """Axes whose unit is a pixel. `y` is the middle of the last line, and runs downwards."""

    def __init__(self, axes: Any, width: int) -> None:
        self._axes, self._width, self.y = axes, width, 0.0
        axes.set_axis_off()

    def finish(self) -> float:
        self._axes.set(xlim=(0, self._width), ylim=(self.y, 0))
        return self.y

    def write(self, text: str, x: float = MARGIN, size: int = 13, **style: Any) -> None:
        letter = FIXED_LETTER if "family" in style or "weight" in style else LETTER
        for line in textwrap.wrap(text, max(int((self._width - x) / (letter * size)), 8)):
            self.y += LINE
            self._put(x, line, size, **style)

    def legend(self, keys: Sequence[Key]) -> None:
        x: float = self._width
        for key in keys:
            mark = max(22 if key.shape in ("line", "dashes") else 14, 6 * len(key.colours))
            chip = key.shape == "chip"
            room = 7 * len(key.label) + 10 if chip else mark + 20 + 7.6 * len(key.label)
            if x + room > self._width:
                x, self.y = MARGIN, self.y + LINE + 2
            if not chip:
                self._key(x, mark, key)
                if MARGIN + room > self._width:
                    # `write` wraps a long label, but starts a new line.
                    self.y -= LINE
                    self.write(key.label, x + mark + 6)
                else:
                    self._put(x + mark + 6, key.label)
            elif key.colours:
                self._box(x, room - 1, key.colours[0], tall=LINE)
                self._put(x + room / 2, key.label, 12, color=ink_on(key.colours[0]), ha="center")
            else:
                self._put(x, key.label)
            x += room

    def sheet(self, sheet: Sheet, lit: str | None) -> None:
        """Each row's figures are one text in a fixed-width font, since a text is slow to paint."""
        rows = [Row(sheet.headings), *sheet.rows]
        widths = [max(len(row.cells[k]) for row in rows) for k in range(len(sheet.headings) - 1)]
        left = 2 * MARGIN + BAR if any(row.bar for row in rows) else MARGIN
        words = left + (sum(widths) + 2 * len(widths)) * FIXED_LETTER * 12
        self.y += LINE / 3
        for row in rows:
            self.y += LINE
            if row.lit or row.key == lit:
                self._box(0, self._width, "#e0a526", 0.35, LINE)
            x: float = MARGIN
            for colour, share in row.bar:
                self._box(x, BAR * share, colour)
                x += BAR * share
            figures = "  ".join(map(str.rjust, row.cells, widths))
            if sheet.code:
                room = int((self._width - left) / (FIXED_LETTER * 12))
                self._put(
                    left, shortened(f"{figures}  {row.cells[-1]}", room), 12, family="monospace"
                )
            else:
                self._put(left, figures, 12, family="monospace")
                if row.cells[-1].strip():
                    # `write` starts a new line, and these words belong on this one.
                    self.y -= LINE
                    self.write(row.cells[-1], words, 12)
            if row is rows[0]:
                ends, rule = [MARGIN, self._width - MARGIN], [self.y + LINE / 2] * 2
                self._axes.add_line(Line2D(ends, rule, color=GREY, lw=POINTS))

    def _put(self, x: float, text: str, size: int = 13, **style: Any) -> None:
        plain = {"color": INK, "va": "center_baseline", "parse_math": False, "usetex": False}
        text = printable(text, style.get("family", "sans-serif"))
        self._axes.text(x, self.y, text, size=size * POINTS, **{**plain, **style})

    def _box(self, x: float, width: float, colour: str, alpha: float = 1, tall: int = 13) -> None:
        corner = (x, self.y - tall / 2)
        self._axes.add_artist(Rectangle(corner, width, tall, color=colour, alpha=alpha, lw=0))

    def _key(self, x: float, width: int, key: Key) -> None:
        style: dict[str, Any] = {"color": key.colours[0], "alpha": key.alpha}
        if key.shape == "box":
            step = width / len(key.colours)
            for k, colour in enumerate(key.colours):
                self._box(x + k * step, step, colour, key.alpha)
        elif key.shape in MARKERS:
            style |= {"marker": MARKERS[key.shape], "markersize": 8 * POINTS}
            self._axes.add_line(Line2D([x + 7], [self.y], **style))
        else:
            style |= {"linestyle": "-" if key.shape == "line" else (0, (2.5, 1.5))}
            self._axes.add_line(Line2D([x, x + width], [self.y] * 2, lw=2.4 * POINTS, **style))
