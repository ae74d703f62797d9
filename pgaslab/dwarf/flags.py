"""What a compiler must be told, so that each call has its own line and each access its hook."""

from __future__ import annotations

import platform


def compile_flags(is_clang: bool, observed: bool) -> list[str]:
    """Give the flags that follow the user's. An `observed` program reports its loads and stores."""
    # A call that became a jump, or was merged with its like, would return to another line.
    flags = ["-g", "-fno-optimize-sibling-calls", "-fasynchronous-unwind-tables", "-fno-lto"]
    # Each variable can then be given a red zone.
    flags.append("-fdata-sections")
    if not is_clang:
        flags += ["-fno-crossjumping", "-fno-tree-tail-merge", "-fno-ipa-icf"]
        # The lab may read a static that the program only writes.
        flags.append("-fno-ipa-reference-addressable")
    # A large array on the stack then meets the stack's end, and does not jump over it.
    if not is_clang or platform.machine() == "x86_64":
        flags.append("-fstack-clash-protection")
    if not observed:
        return flags
    # An optimiser drops the accesses that only a race could make a difference to.
    flags += ["-O0", "-fsanitize=thread", "-fno-builtin", "-U_FORTIFY_SOURCE"]
    # `by_value` pushes registers, which must not hide the frame from an unwinder.
    flags.append("-fno-omit-frame-pointer")
    if not is_clang:
        # With a last argument that it cannot work out, gcc calls these and does not expand them.
        for name in ("memcpy", "memmove", "memset", "strcpy"):
            call = f"__builtin_{name}(__VA_ARGS__ + !__builtin_frame_address(0))"
            flags.append(f"-D__builtin_{name}(...)={call}")
        return [
            *flags,
            "-grecord-gcc-switches",
            "--param=tsan-instrument-func-entry-exit=0",
            "-Wno-tsan",
            "-Wno-variadic-macros",
        ]
    # clang leaves out the read of `x++`. It leaves out the elements of an array on the stack too,
    # which may be a transfer's buffer, unless their addresses are handed to some function.
    flags += ["-mllvm", "-tsan-instrument-read-before-write", "-grecord-command-line"]
    return [*flags, "-fsanitize-coverage=func,trace-loads,trace-stores"]
