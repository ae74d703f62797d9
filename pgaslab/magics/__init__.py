"""The notebook's front door: `%pgas`, `%%spmd`, `%%exercise` and the `%shmem_*` magics.

They read arguments and display results; the work is done through `Lab`'s public interface.
May import `views`, `lab` and the layers below them.
"""

from __future__ import annotations

from typing import Any

from pgaslab.engine.modules import import_log
from pgaslab.magics import completion, debugging, inquiry
from pgaslab.magics.control import ControlMagics
from pgaslab.magics.cures import Cures
from pgaslab.magics.exercise import ExerciseMagics
from pgaslab.magics.heap import HeapMagics
from pgaslab.magics.spmd import SpmdMagics

# One for the process, so that loading the extension again does not repeat each cure.
_CURES = Cures()


def register(shell: Any) -> None:
    """Define the magics in an IPython shell."""
    # The sooner it starts, the more it knows of the modules that the PEs must follow.
    import_log()
    shell.register_magics(ControlMagics, SpmdMagics, HeapMagics, ExerciseMagics)
    completion.register(shell)
    debugging.extend_debugger(shell)
    shell.events.register("post_run_cell", _CURES.after_cell)
    if (kernel := getattr(shell, "kernel", None)) is not None:
        inquiry.extend_inspection(kernel)
