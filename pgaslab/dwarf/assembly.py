"""Marks, in the assembly of an observed program, the accesses that the compiler gave no hooks.

Only there are macros expanded, operands filled in, and unused code left out.
"""

from __future__ import annotations

import itertools
import re

#: How the labels begin: of an unhooked instruction, a rerouted call, and that call's real target.
UNHOOKED, VIA, TARGET = "pgaslab_unhooked_", "pgaslab_via_", "pgaslab_target_"

_INLINE = re.compile(
    r"^\s*(?:#|//) ?(?:APP|Start of file scope inline assembly)$[\s\S]*?"
    r"(?:^\s*(?:#|//) ?(?:NO_APP|End of file scope inline assembly)$|\Z)",
    re.M,
)
_COMMENT = re.compile(r'(?:^|\s)#\s.*|//.*|"[^"\n]*"', re.M)
#: An operand that is not on the stack, an instruction with such operands built in, or raw bytes.
_TOUCHES_MEMORY = re.compile(
    r"\(\s*(?:,|%(?!r[bs]p\b))|\[(?!\s*(?:r[bs]p|sp|x29)\b|\d+\])"
    r"|\b(?:(?:movs|stos|lods|cmps|scas)[bwldq]?\s*$|xlat|callq?\b|blr?\b|syscall|svc\b|int\s)"
    r"|\.(?:byte|inst)\b(?!\s+0x0f\s*,\s*0x(?:31|01\s*,\s*0xf9)\s*$)",
    re.I,
)
_ONLY_AN_ADDRESS = re.compile(r"\s*(?:lea|nop|prefetch|prfm|clflush|clwb)", re.I)
#: The vector instructions that the compilers' intrinsics reach without a plain load or store.
_INTRINSIC = re.compile(
    r"^\tv?(?:p?(?:maskmov|gather|scatter)|(?:movnt|lddqu|movdir|p?compress|p?expand).*[(\[])", re.M
)
#: C++'s library is linked in, and stores what a stream has read by itself.
_EXTRACTION = re.compile(
    r"^(\t(?:callq?|bl)\t)(_ZNSi(?:rsER|3getE[PR]c|7getline)\w*|_ZStrs\w+|_ZSt17__istream_extract\w+)",
    re.M,
)


def marked(text: str) -> str:
    """Label each unhooked instruction, and send `>>` through an address that a PE fills in."""
    numbers = itertools.count()

    def labelled(found: re.Match[str]) -> str:
        return f"{UNHOOKED}{next(numbers)}:\n{found[0]}"

    text = _INTRINSIC.sub(labelled, text)
    text = _INLINE.sub(lambda found: labelled(found) if _touches(found[0]) else found[0], text)
    called = {name for _, name in _EXTRACTION.findall(text)}
    return _EXTRACTION.sub(rf"\1{VIA}\2", text) + "".join(
        f'.weak {VIA}{name}\n.section .data.rel.ro,"aw"\n.balign 8\n{TARGET}{name}: .quad {name}\n'
        for name in sorted(called)
    )


def _touches(inline: str) -> bool:
    instructions = re.split(r"[;\n]", _COMMENT.sub("", inline))
    return any(
        _TOUCHES_MEMORY.search(each) for each in instructions if not _ONLY_AN_ADDRESS.match(each)
    )
