"""Reads a notebook's file, and makes the students' copy of it."""

from __future__ import annotations

import json
import re
from typing import Any

from pgaslab.exercises.checks import Check

Cell = dict[str, Any]
Notebook = dict[str, Any]

#: Browsers and mail programs add to a notebook's name.
NOTEBOOK_NAME = re.compile(r"\.ipynb( ?\(\d+\))?(\.json|\.txt)?$", re.IGNORECASE)
_KINDS = ("code", "markdown", "raw")
#: Colab puts this line on top of a folded cell, where Jupyter allows nothing above a cell magic.
_COLAB_TITLE = re.compile(r"\A\s*# ?@title\b.*\n(?=\s*%%)")


def parse(content: bytes) -> Notebook:
    """Give the notebook, with each cell's source as one string, or raise ValueError."""
    try:
        book: Notebook = json.loads(content)
        for cell in book["cells"]:
            cell["source"] = _text_of(cell["source"])
            cell.setdefault("metadata", {})
            if cell["cell_type"] not in _KINDS or not isinstance(tags(cell), list):
                raise TypeError
        if not isinstance(book["cells"], list) or type(book.setdefault("metadata", {})) is not dict:
            raise TypeError
    except json.JSONDecodeError as error:
        cause = f"its JSON is damaged at line {error.lineno}" if content.strip() else "it is empty"
        raise ValueError(f"not a Jupyter notebook: {cause}") from None
    except UnicodeError:
        raise ValueError("not a Jupyter notebook: it is not text in UTF-8") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ValueError("not a Jupyter notebook") from None
    return book


def _text_of(lines: list[str] | str) -> str:
    # JSON can hold half a surrogate pair, which no kernel can be sent.
    text = "".join(lines).encode(errors="replace").decode()
    return _COLAB_TITLE.sub("", re.sub(r"\r\n?", "\n", text))


def tags(cell: Cell) -> Any:
    return cell["metadata"].get("tags") or []


def check_in(cell: Cell) -> Check | None:
    return Check.of_cell(cell["source"]) if cell["cell_type"] == "code" else None


def checks_of(book: Notebook) -> list[Check]:
    """The notebook's checks. Raises ValueError for one that could not be run or told apart."""
    checks: dict[str, Check] = {}
    for check in filter(None, map(check_in, book["cells"])):
        if checks.setdefault(check.title, check) is not check:
            raise ValueError(f"two exercises have the title {check.title!r}")
        try:
            compile(check.body, check.title, "exec")
        except SyntaxError as error:
            raise ValueError(f"the check of {check.title!r} is not Python: {error.msg}") from None
    return list(checks.values())


def handout(content: bytes) -> bytes:
    """The notebook without its solutions and outputs, and with its checks sealed."""
    book = parse(content)
    book["metadata"].pop("widgets", None)
    book["cells"] = [cell for cell in book["cells"] if "solution" not in tags(cell)]
    for cell in book["cells"]:
        if cell["cell_type"] == "code":
            cell |= {"outputs": [], "execution_count": None}
            cell["metadata"].pop("execution", None)
        if check := check_in(cell):
            cell["source"] = check.sealed()
            cell["metadata"]["jupyter"] = {"source_hidden": True}
        elif "exercise" in tags(cell) and "raises-exception" not in tags(cell):
            # With this tag, Jupyter goes on past an answer that fails.
            tags(cell).append("raises-exception")
        cell["source"] = cell["source"].splitlines(keepends=True)
    return json.dumps(book, indent=1, sort_keys=True).encode() + b"\n"
