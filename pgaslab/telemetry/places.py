"""A line of the user's code."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """A line of the user's code. A cell's file is named like `<cell 5>`."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file).strip('<>')}, line {self.line}"
