"""Copies the course's notebooks to where the user can change them."""

from __future__ import annotations

import errno
import hashlib
import json
from pathlib import Path

from pgaslab.exercises.notebooks import handout
from pgaslab.storage.files import replacing

#: The digest of each file as it was copied, which tells an old copy from one that the user changed.
_LEDGER = ".pgaslab-course.json"
#: An entry of the ledger that is no file's. It says that the folder was last given no solutions.
_WITHHELD = ".no-solutions"

WELCOME = "00-start-here.ipynb"


def source() -> Path:
    """Where the course lies: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "notebooks"
    return installed if installed.is_dir() else package.parent / "notebooks"


def has_solutions(folder: Path) -> bool:
    """Whether the course was last copied into `folder` with its solutions, as a new one is."""
    return _WITHHELD not in _read_ledger(folder)


def install(original: Path, folder: Path, solutions: bool = True) -> list[str]:
    """Bring `folder` up to date with `original`, and return the changed files that were kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if folder.samefile(original):
        if not solutions:
            raise OSError(errno.EEXIST, "it holds the originals, which keep their solutions")
        return []
    recorded = _read_ledger(folder)
    ledger, kept = dict(recorded), []
    ledger.pop(_WITHHELD, None)
    if not solutions:
        ledger[_WITHHELD] = ""
    for name in _files(original):
        wanted, copy = (original / name).read_bytes(), folder / name
        if not solutions and name.endswith(".ipynb"):
            wanted = handout(wanted)
        present = _digest(copy.read_bytes()) if copy.is_file() else None
        if present != _digest(wanted):
            untouched = present == recorded.get(name) if present else not copy.exists()
            if copy.is_symlink() or not untouched:
                kept.append(name)
                continue
            _write(copy, wanted)
        ledger[name] = _digest(wanted)
    if ledger != recorded:
        _write(folder / _LEDGER, json.dumps(ledger, indent=1).encode())
    return kept


def _files(original: Path) -> list[str]:
    paths = (path.relative_to(original) for path in original.rglob("*") if path.is_file())
    return sorted(
        path.as_posix()
        for path in paths
        if not any(part.startswith((".", "__")) for part in path.parts)
    )


def _read_ledger(folder: Path) -> dict[str, str]:
    """Without a ledger, every file that differs counts as the user's."""
    try:
        ledger = json.loads((folder / _LEDGER).read_bytes())
    except (OSError, ValueError):
        return {}
    return ledger if isinstance(ledger, dict) else {}


def _write(path: Path, content: bytes) -> None:
    # Half a notebook, left by a full disk, would later pass for one that the user had changed.
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
