"""`%%exercise`: check a student's answer."""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

import numpy as np
from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from pgaslab.exercises.checks import Check
from pgaslab.exercises.verdict import judge
from pgaslab.lab import current
from pgaslab.magics import flags
from pgaslab.results.run import Run


@magics_class
class ExerciseMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        # `--out` keeps a run that failed, whose traffic and phases may look like a right answer's.
        self._failed: WeakSet[Run] = WeakSet()
        shell.events.register("post_run_cell", self._note_failure)

    def _note_failure(self, result: Any) -> None:
        run = getattr(getattr(result, "error_in_exec", None), "run", None)
        if isinstance(run, Run):
            self._failed.add(run)

    @cell_magic
    def exercise(self, line: str, cell: str) -> None:
        """Check an answer, and say "Right" or "Not yet". A wrong answer never stops Run All.

            %%exercise Square it --points 2
            assert square(3) == 9, "What is 3 times 3?"
            "A last string is shown with a right answer."

        The line is the exercise's title, and `--points N` its weight in `pgaslab mark` (default
        1). The message of the first assert that fails is the hint. The cell sees a copy of the
        notebook's names, with `np`, and `lab` for the running lab. To check a `%%spmd` cell, give
        that `--out NAME`, and look at NAME's `values`, `traffic`, `phases` or `findings`.

        An answer that is `...`, is undefined or raises NotImplementedError is "Not answered yet".
        """
        try:
            check = Check.of_magic(line, cell)
        except ValueError as error:
            raise UsageError(str(error)) from None
        shell: Any = self.shell
        names = {"np": np, **shell.user_ns}
        if (lab := current()) is not None:
            names["lab"] = lab
        with flags.plain_errors():
            display(judge(check, names, self._failed))
