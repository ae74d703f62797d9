"""Writing a file so that a failure leaves the old one as it was."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

#: What a spreadsheet would take for a formula, in whichever way it is told to split the text.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Give a file that takes `path`'s place once it is whole, and vanishes if writing fails."""
    final = Path(path).expanduser().resolve()
    check_writable(final)
    draft = final.with_name(f".pgaslab-{secrets.token_hex(6)}.part")
    try:
        with open(draft, "x+b") as file:
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise an OSError that says why `replacing(path)` would fail, if that is plain already."""
    final = Path(path).expanduser().resolve()
    if final.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}: it is a folder. Name a file in it.")
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {final.parent}.")
    if final.exists() and not final.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file.")
    if not os.access(final.parent, os.W_OK) or (final.exists() and not os.access(final, os.W_OK)):
        raise PermissionError(f"Cannot save to {path}: you may not write there.")


def inert(text: str) -> str:
    """`text` as a field of a CSV file, in which no spreadsheet finds a formula."""
    return _FORMULA.sub(r"\1'", text)
