"""The names and the text of the code that runs on PEs."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable
from itertools import chain, count

from pgaslab.display import ipython_shell
from pgaslab.engine.payloads import register_source

# One table for the process, as linecache is: no two texts may share a name, even across labs.
_texts: dict[str, str] = {}
_runs: dict[str, str] = {}
#: The files of the functions that have been sent by value.
_sent_files: set[str] = set()


def name_cell(number: int, text: str) -> str:
    """Name the text of the notebook's cell `number`, and keep it for messages and views."""
    names = chain([f"<cell {number}>"], (f"<cell {number}.{k}>" for k in count(2)))
    return _keep(_first_free(names, text), text)


def name_run(text: str) -> str:
    """Name a text given to `Lab.run`. The same text keeps its name."""
    if text not in _runs:
        _runs[text] = _first_free((f"<run {k}>" for k in count(len(_runs) + 1)), text)
    return _keep(_runs[text], text)


def name_for_pes(file: str) -> str:
    """Turn IPython's name for a cell, such as `/tmp/ipykernel_7/81.py`, into ours."""
    _sent_files.add(file)
    shell = ipython_shell()
    known = shell.compile.format_code_name(file) if shell is not None else None
    number = re.search(r"\d+", known[1]) if known else None
    return name_cell(int(number[0]), "".join(linecache.getlines(file))) if number else file


def texts_of(files: Iterable[str]) -> dict[str, str]:
    """Give the text of each of `files` that can be found."""
    texts = {file: _texts.get(file) or _read(file) for file in files}
    return {file: text for file, text in texts.items() if text}


def any_declares_global(name: str) -> bool:
    """Tell whether any code that PEs have been given has a `global` statement for `name`."""
    statement = re.compile(rf"\bglobal\s[\w, \\]*?(?<!\w){re.escape(str(name))}\b")
    return any(map(statement.search, texts_of([*_texts, *_sent_files]).values()))


def _first_free(names: Iterable[str], text: str) -> str:
    """Claim the first of `names` that no other text has."""
    return next(name for name in names if _texts.setdefault(name, text) == text)


def _read(file: str) -> str:
    # It may have been edited and reloaded on the PEs since the notebook last quoted it.
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def _keep(name: str, text: str) -> str:
    register_source(name, text)
    return name
