"""Tab in a `%%spmd` cell and on the magics' lines."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterable
from typing import Any

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from pgaslab.host.heaps import ATOMICS
from pgaslab.magics import control, flags, inquiry, spmd, variables

_IDENTIFIER = "pgaslab"
_MAGIC = re.compile(r"\s*(?:[\w, ]+=\s*)?%(%spmd|pgas|shmem_(?:put|get|atomic))\s+(.*)")
_IN_C = re.compile(r"\s*%%spmd\b.*--lang[ =]+[cC]")
_WORD = re.compile(r"\b[^\W\d]\w*")
_DOTTED = re.compile(r"(?<![\w.])(?:([^\W\d][\w.]*)\.)?([^\W\d]\w*|)$")
_FINISHED_TEXT = re.compile(r"'[^'\n]*'|\"[^\"\n]*\"")

#: The words on offer, each with its kind, and whether IPython's own are to be left out.
Offer = tuple[dict[str, str], bool]
_NOTHING: Offer = {}, False


def register(shell: Any) -> None:
    """Add our matcher to the shell's completer, in place of that of an earlier load."""

    @context_matcher(identifier=_IDENTIFIER, priority=1)
    def match(context: CompletionContext) -> SimpleMatcherResult:
        before = context.text_until_cursor
        above = "".join(
            f"{line}\n" for line in context.full_text.split("\n")[: context.cursor_line]
        )
        fragment = re.split(r"\W", before)[-1]
        if _IN_C.match(above):
            words, alone = dict.fromkeys(_WORD.findall(above.partition("\n")[2]), "text"), True
        elif inquiry.SPMD.match(above):
            words, alone = _in_a_cell(above, before, shell.history_manager.input_hist_raw)
        elif magic := _MAGIC.fullmatch(before):
            if magic[1].startswith("shmem_"):
                words, alone = _among_arguments(magic[1], magic[2])
            else:
                fragment = re.split(r"[\s,=]", before)[-1]
                words, alone = _among_flags(shell, magic[1], magic[2].removesuffix(fragment))
        else:
            words, alone = _NOTHING
        found = [SimpleCompletion(k, type=v) for k, v in words.items() if k.startswith(fragment)]
        return {"completions": found, "matched_fragment": fragment, "suppress": alone}

    matchers = shell.Completer.custom_matchers
    matchers[:] = [m for m in matchers if getattr(m, "matcher_identifier", "") != _IDENTIFIER]
    matchers.append(match)


def _in_a_cell(above: str, before: str, history: Iterable[str]) -> Offer:
    """Imports, paths, magics and comments are left to IPython."""
    code = _FINISHED_TEXT.sub("0", before)
    dotted = _DOTTED.search(code)
    if not dotted or re.search(r"^\s*([%!]|(from|import)\s)|[#'\"\\]", code):
        return _NOTHING
    path, prefix = dotted[1] or "", dotted[2]
    body = above.lstrip().partition("\n")[2]
    words = inquiry.members(path, prefix, _open_call(body + code), history)
    if not path:
        # What this cell defines is not on the PEs yet.
        typed = re.findall(r"(?<![\w.])[^\W\d]\w*", re.sub("#.*", "", _FINISHED_TEXT.sub("", body)))
        words = _of_kind("text", typed) | _of_kind("keyword", keyword.kwlist) | words
    return words, True


def _open_call(code: str) -> str:
    """The function whose arguments `code` ends among, if any."""
    opened = []
    for name, bracket in re.findall(r"([\w.]*)([][(){}])", _FINISHED_TEXT.sub("", code)):
        if bracket in "([{":
            opened.append(name if bracket == "(" else "")
        elif opened:
            opened.pop()
    return opened[-1] if opened else ""


def _among_arguments(magic: str, line: str) -> Offer:
    """Only the array is the PEs'. Its index and the values are the notebook's."""
    if not re.search(r"(^|,)\s*\w*$", line):
        return _NOTHING
    # An atomic's operation comes before the array.
    position = line.count(",") - (1 if magic == "shmem_atomic" else 0)
    if position < 0:
        return _of_kind("keyword", ATOMICS), True
    if sum(map(line.count, "([{")) > sum(map(line.count, ")]}")):
        return _NOTHING
    if position == 0:
        return _of_kind("instance", inquiry.arrays()), True
    return _of_kind("param", ["pe="] if magic == "shmem_get" else ["pe=", "origin="]), False


def _among_flags(shell: Any, magic: str, line: str) -> Offer:
    """`line` is what stands between the magic and the word that is being typed."""
    words = re.split(r"[\s=]+", line.strip(" ="))
    if magic == "%spmd":
        parser = spmd.PARSER
    elif words[0] in control.COMMANDS:
        parser = control.parser_of(words[0])
    else:
        return _of_kind("keyword", [] if words[0] else control.COMMANDS), True
    actions = parser.flags
    last = next((word for word in reversed(words) if word in actions), "")
    wanted = actions[last] if last and (words[-1] == last or line.rstrip().endswith(",")) else None
    if wanted is None or wanted.nargs == 0:
        names = inquiry.arrays() if words == ["affinity"] else {}
        return _of_kind("param", actions) | _of_kind("instance", names), True
    if last == "--variable":
        return _of_kind("instance", inquiry.arrays()), True
    if isinstance(wanted, flags.Names):
        history = shell.history_manager.input_hist_raw
        there = shell.user_ns if last in variables.INWARD else inquiry.members("", "", "", history)
        own = (k for k in there if k not in shell.user_ns_hidden and k not in vars(builtins))
        return _of_kind("instance", own), True
    listed = str(wanted.metavar).split("|") if "|" in str(wanted.metavar) else []
    return _of_kind("keyword", map(str, wanted.choices or listed)), True


def _of_kind(kind: str, words: Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(words, kind)
