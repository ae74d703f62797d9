"""Adds hooks, in x86-64 assembly, for the structs that a call takes or returns by value.

The compilers give those copies none. Unoptimised, they are the moves just before and after a call.
"""

from __future__ import annotations

import re

#: What ends a stretch of straight code: a call, a jump, inline assembly, or a jump's target.
_BOUNDARY = re.compile(
    r"(^\t(?:call|j|ret).*\n|^\s*#APP\n[\s\S]*?#NO_APP\n|^\.L(?:BB\w+|\d+):.*\n)", re.M
)
_OWN_CALL = re.compile(r"\tcallq?\t(?!__tsan_|__sanitizer_|__tls_)")
_MOVE = re.compile(
    r"^\tv?(?P<op>mov\w+|pushq)\t(?P<source>[^,(\n]+, )?"
    r"(?P<at>(?!\.LC)[\w.+-]*\(%(?!r[bs]p)[^)]*\)).*",
    re.M,
)
_STRING_MOVE = re.compile(r"^\trep[ ;]movsq.*", re.M)
_WIDTHS = {
    r"movb|mov[sz]b[wlq]": 1,
    r"movw|mov[sz]w[lq]": 2,
    r"movl|movslq|movss|movd": 4,
    r"movq|movsd|mov[lh]p[sd]|pushq": 8,
    r"mov[au]p[sd]|movdq[au]\d*": 16,
}


def hooked(text: str) -> str:
    """Put a call of `core/c/by_value.c` before each such move that is not within the stack."""
    pieces = ["", *_BOUNDARY.split(text), ""]
    for k in range(1, len(pieces), 2):
        if _OWN_CALL.match(pieces[k - 1]) or _OWN_CALL.match(pieces[k + 1]):
            pieces[k] = _hook_moves(pieces[k])
    return "".join(pieces)


def _hook_moves(code: str) -> str:
    routine = "pgaslab_moves_wide" if re.search("%[yz]mm", code) else "pgaslab_moves"

    def hook(at: str, width: int, writes: bool) -> str:
        return (
            f"\tpushq\t%rdi\n\tleaq\t{at}, %rdi\n\tpushq\t${2 * width + writes}\n"
            f"\tcall\t*{routine}@GOTPCREL(%rip)\n\tpopq\t%rdi\n\tpopq\t%rdi\n"
        )

    def move(found: re.Match[str]) -> str:
        width = next((n for op, n in _WIDTHS.items() if re.fullmatch(op, found["op"])), 0)
        width = 64 if "%zmm" in found[0] else 32 if "%ymm" in found[0] else width
        return (hook(found["at"], width, bool(found["source"])) if width else "") + found[0]

    # A width of 0 stands for the words that %rcx counts.
    both = hook("(%rsi)", 0, False) + hook("(%rdi)", 0, True)
    return _STRING_MOVE.sub(lambda found: both + found[0], _MOVE.sub(move, code))
