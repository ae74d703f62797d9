"""A C program in a PE, as the instruments see it: its lines, and what has no hooks."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import TracebackType

import numpy as np

from pgaslab import core
from pgaslab.dwarf import DebugInfo, Site
from pgaslab.errors import Cancelled
from pgaslab.runtime import c_imports, c_names
from pgaslab.runtime.pe import current
from pgaslab.telemetry.tables import Place

#: As in `core/lines.h`.
_FILE_NAME_BYTES = 256


class Image:
    """A shared object that has been loaded at `base`, and has not run yet.

    It will call the `stand_ins`, which are addresses, in place of the routines of those names.
    """

    def __init__(
        self, info: DebugInfo, base: int, stand_ins: Mapping[str, int] | None = None
    ) -> None:
        self._info, self._base = info, base
        self._stubs = c_imports.divert(info, base, stand_ins or {})
        sites = [stack[0] if stack else Site("", 0, 0) for stack in info.lines.stacks]
        files = {file: k for k, file in enumerate({site.file for site in sites})}
        self._arrays = (
            info.lines.starts + np.uint64(base),
            np.array([site.line for site in sites], np.uint32)[info.lines.rows],
            np.array([files[site.file] for site in sites], np.uint32)[info.lines.rows],
            np.array(
                [os.fsencode(f)[1 - _FILE_NAME_BYTES :] for f in files], f"S{_FILE_NAME_BYTES}"
            ),
        )
        self._table = core.add_lines(*self._arrays) if sites else None
        c_names.loaded[base] = info
        core.start_ticking(True)

    def running(self) -> Image:
        """Give the context in which to call the program's code."""
        return self

    def __enter__(self) -> None:
        if self._info.has_unseen and core.is_observing():
            if unseen := ", ".join(self._info.unobserved):
                _miss(unseen, self._cure())
            for site in self._info.assembly:
                where = f"at {Place(site.file, site.line)}" if site else "outside your functions"
                _miss(f"the assembly or intrinsic {where}", "write it in plain C, or C11's atomics")
            current().heap.assume_written()
        core.begin_c_call("llvmlite" in sys.modules, self._info.is_cxx)

    def _cure(self) -> str:
        """Say how the code that has no hooks can be given them."""
        if "__tsan_init" not in self._info.imports and "main" not in self._info.functions:
            return "run that cell again with --check"
        if all(name.startswith("the long doubles") for name in self._info.unobserved):
            return "set PGASLAB_CC to gcc"
        return "compile all of the program with `pgaslab cc`, and link no shared library"

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        last_seen = core.end_c_call()
        if error is None or error.__traceback__ is None:
            return
        sites = c_names.sites_at(getattr(error, "return_address", 0) - 1)
        if not sites and isinstance(error, Cancelled | KeyboardInterrupt):
            sites = c_names.sites_at(last_seen)
        last = error.__traceback__
        while last.tb_next is not None:
            last = last.tb_next
        for info, site in reversed(sites):
            last.tb_next = _entry(site, info.function_at(site.file, site.line))
            last = last.tb_next

    def close(self) -> None:
        """Forget the program, before it is unloaded."""
        if c_names.loaded.pop(self._base, None) and self._table is not None:
            core.remove_lines(self._table)
        core.start_ticking(bool(c_names.loaded))


def _miss(code: str, cure: str) -> None:
    core.miss(f"the compiler gave no hooks to {code}, so plain accesses there are unseen: {cure}")


def _entry(site: Site, function: str) -> TracebackType:
    """Make an entry of a traceback for a line of C."""
    code = compile("frame()", site.file, "eval").replace(co_name=function)
    return TracebackType(None, eval(code, {"frame": sys._getframe}), -1, site.line)
