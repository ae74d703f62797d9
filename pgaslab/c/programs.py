"""Running a C program's `main` on this PE, as if in a process of its own."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from time import perf_counter

from pgaslab import core, runtime
from pgaslab.c import process
from pgaslab.c.binary import Binary
from pgaslab.c.loading import Loaded
from pgaslab.shmem import from_c

#: The latest program stays loaded, so that its globals can be read.
_loaded: list[Loaded] = []


def run(binary: Binary, argv: Sequence[str]) -> float:
    """Load a program afresh and run it, on every PE. Give the seconds that it took once loaded.

    Any status but 0 is a `SystemExit`, and `abort` or a failed `assert` an `AssertionError`.
    """
    from_c.forget()
    if _loaded:
        _free_memory(_loaded[0])
        _loaded.pop().close()
    loaded = Loaded(binary)
    _loaded.append(loaded)
    sys.stdout.flush()
    began = perf_counter()
    try:
        status = _call_main(loaded, argv)
    except runtime.GlobalExit as leaving:
        leaving.routine = "shmem_global_exit"
        raise
    except SystemExit as leaving:
        leaving.routine = "exit"  # type: ignore[attr-defined]
        if leaving.code:
            raise
    else:
        if status:
            raise Returned(status)
    # Until then a transfer may still use the program's memory.
    core.runtime_quiet(every_context=True)
    seconds = perf_counter() - began
    _free_memory(loaded)
    return seconds


def _free_memory(loaded: Loaded) -> None:
    if not loaded.has_threads():
        process.library().pgaslab_free_memory()


class Returned(SystemExit):
    """`main` returned this status."""

    routine = "main"


def _call_main(loaded: Loaded, argv: Sequence[str]) -> int:
    library = process.library()
    # A program may write into its arguments.
    words = [ctypes.create_string_buffer(os.fsencode(word)) for word in argv]
    pointers = (ctypes.c_void_p * (len(words) + 1))(*map(ctypes.addressof, words))
    program = loaded.describe(loaded.pointer("pgaslab_main"))
    arguments = ctypes.addressof(program), len(words), ctypes.addressof(pointers)
    library.pgaslab_begin_program(words[0], loaded.binary.self_contained)
    try:
        with loaded.image.running():
            status = from_c.call_main(process.address("run_program"), *arguments)
    finally:
        library.pgaslab_forget_program()
        if loaded.has_threads():
            # They are deep in some library, and must not come back to act in a later run.
            core.retire_code(loaded.code[0])
        else:
            library.pgaslab_close_files()
        library.pgaslab_end_program(*loaded.code)
    return ctypes.c_int(status).value


def status_of(error: BaseException) -> int:
    """Give the exit status of a program that ended in `error`, as a shell would see it."""
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        # A failure must not read as success.
        return error.code % 256 or 1 if error.code else 0
    number = signal.SIGABRT if isinstance(error, AssertionError) else getattr(error, "signal", 0)
    return 128 + number if number else 1
