"""What a compiler must be told, so that each call has its own line and each access its hook."""

from __future__ import annotations

#: The routines of the C library that `core/c/hooks.c` stands in front of.
_SLEEPS: tuple[str, ...] = ()
_ACCESSES: tuple[str, ...] = ()


def compile_flags(is_clang: bool, observed: bool) -> list[str]:
    """Give the flags that follow the user's. An `observed` program reports its loads and stores."""
    # A call that became a jump, or was merged with its like, would return to another line.
    flags = ["-g", "-fno-optimize-sibling-calls", "-fasynchronous-unwind-tables", "-fno-lto"]
    if not is_clang:
        flags += ["-fno-crossjumping", "-fno-tree-tail-merge", "-fno-ipa-icf"]
    if not observed:
        return flags
    # An optimiser drops the accesses that only a race could make a difference to.
    flags += ["-O0", "-fsanitize=thread", "-fno-builtin", "-U_FORTIFY_SOURCE"]
    if is_clang:
        return [*flags, "-grecord-command-line", "-mllvm", "-tsan-instrument-read-before-write"]
    return [
        *flags,
        "-grecord-gcc-switches",
        "--param=tsan-instrument-func-entry-exit=0",
        "-Wno-tsan",
    ]


def link_flags(observed: bool) -> list[str]:
    """Give the flags for linking. They leave out the sanitizer, whose own library is not wanted."""
    return [f"-Wl,--wrap={name}" for name in (*_SLEEPS, *(_ACCESSES if observed else ()))]
