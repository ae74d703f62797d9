"""A check: the `%%exercise` cell that judges a student's answer."""

from __future__ import annotations

import base64
import math
import re
import textwrap
import zlib
from dataclasses import dataclass

_CELL = re.compile(r"\s*%%exercise(?=\s|$)([^\n]*)\n?(.*)", re.DOTALL)
_SEAL = "# Sealed. Run this cell to check your answer.\n"


@dataclass(frozen=True)
class Check:
    """`body` is Python source: the asserts that a right answer passes."""

    title: str
    points: float
    body: str

    @classmethod
    def of_magic(cls, line: str, cell: str) -> Check:
        """Read the magic's line and its cell, sealed or not. Raises ValueError with the cure."""
        # A title is prose, with apostrophes that a shell's rules would take for quotes.
        words, points = line.split(), 1.0
        if "--points" in words:
            at = words.index("--points")
            points = _points("".join(words[at + 1 : at + 2]))
            del words[at : at + 2]
        if flag := next((word for word in words if word.startswith("--")), None):
            raise ValueError(f"%%exercise: unknown flag {flag!r}. It takes --points N.")
        if not words:
            raise ValueError("%%exercise needs a title, as in `%%exercise Pass it left`.")
        return cls(" ".join(words), points, _unsealed(cell))

    @classmethod
    def of_cell(cls, source: str) -> Check | None:
        """Read a code cell, which gives None if it is no check."""
        found = _CELL.fullmatch(source)
        return cls.of_magic(found[1], found[2]) if found else None

    def sealed(self) -> str:
        """A cell that checks the same, and that cannot be read at a glance. It is no secret."""
        packed = base64.b64encode(zlib.compress(self.body.encode(), 9)).decode()
        points = "" if self.points == 1 else f" --points {self.points:g}"
        return f"%%exercise {self.title}{points}\n{_SEAL}" + textwrap.fill(packed, 88)


def _points(text: str) -> float:
    try:
        points = float(text)
    except ValueError:
        points = math.nan
    if not 0 <= points < math.inf:
        raise ValueError(f"%%exercise: --points takes a number from 0 up, not {text!r}.")
    return points


def _unsealed(cell: str) -> str:
    if not cell.startswith(_SEAL):
        return cell
    try:
        return zlib.decompress(base64.b64decode(cell.removeprefix(_SEAL))).decode()
    except (ValueError, zlib.error):
        raise ValueError(
            "This sealed check has been changed. Undo the change, or copy the cell from a fresh "
            "copy of the notebook."
        ) from None
