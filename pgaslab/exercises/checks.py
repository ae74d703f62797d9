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
#: How long one call of an answer may take, unless `--timeout` says otherwise.
SECONDS = 30.0


@dataclass(frozen=True)
class Check:
    """`body` is Python source: the asserts that a right answer passes."""

    title: str
    points: float
    body: str
    timeout: float = SECONDS

    @classmethod
    def of_magic(cls, line: str, cell: str) -> Check:
        """Read the magic's line and its cell, sealed or not. Raises ValueError with the cure."""
        # A title is prose, with apostrophes that a shell's rules would take for quotes.
        words = line.split()
        points, timeout = _take(words, "--points", 1.0, 0), _take(words, "--timeout", SECONDS, 1)
        if flag := next((word for word in words if word.startswith("--")), None):
            raise ValueError(
                f"%%exercise: unknown flag {flag!r}. It takes --points N and --timeout S."
            )
        if not words:
            raise ValueError("%%exercise needs a title, as in `%%exercise Pass it left`.")
        return cls(" ".join(words), points, _unsealed(cell), timeout)

    @classmethod
    def of_cell(cls, source: str) -> Check | None:
        """Read a code cell, which gives None if it is no check."""
        found = _CELL.fullmatch(source)
        return cls.of_magic(found[1], found[2]) if found else None

    def sealed(self) -> str:
        """A cell that checks the same, and that cannot be read at a glance. It is no secret."""
        packed = base64.b64encode(zlib.compress(self.body.encode(), 9)).decode()
        flags = "" if self.points == 1 else f" --points {self.points:g}"
        if self.timeout != SECONDS:
            flags += f" --timeout {self.timeout:g}"
        return f"%%exercise {self.title}{flags}\n{_SEAL}" + textwrap.fill(packed, 88)


def _take(words: list[str], flag: str, default: float, least: float) -> float:
    """Take a flag and its number out of `words`."""
    if flag not in words:
        return default
    at = words.index(flag)
    text = "".join(words[at + 1 : at + 2])
    del words[at : at + 2]
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number < math.inf:
        raise ValueError(f"%%exercise: {flag} takes a number from {least} up, not {text!r}.")
    return number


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
