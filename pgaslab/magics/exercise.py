"""`%%exercise`: check a student's answer."""

from __future__ import annotations

from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import History
from pgaslab.exercises.scope import free_names
from pgaslab.exercises.verdict import judge
from pgaslab.lab import current
from pgaslab.magics import flags
from pgaslab.magics.control import lab_for_check


@magics_class
class ExerciseMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._history = History()
        shell.events.register("pre_run_cell", self._note_deletions)
        shell.events.register("post_run_cell", self._note_cell)

    def _note_deletions(self, info: Any) -> None:
        # JupyterLab lists them in each request.
        request = getattr(self.shell, "parent_header", {})
        for cell in request.get("metadata", {}).get("deletedCells", ()):
            self._history.forget(cell)

    def _note_cell(self, result: Any) -> None:
        shell: Any = self.shell
        if result is not None and result.info is not None:
            info = result.info
            self._history.note(info.cell_id, info.raw_cell, not result.success, shell.user_ns)

    @cell_magic
    def exercise(self, line: str, cell: str) -> None:
        """Check an answer, and say "Right" or "Not yet". A wrong answer never stops Run All.

            %%exercise Square it --points 2
            assert square(3) == 9, "What is 3 times 3?"
            "A last string is shown with a right answer."

        The line is the exercise's title, `--points N` its weight in `pgaslab mark` (1), and
        `--timeout S` the time for one call of the answer (30). The message of the first assert
        that fails is the hint. The cell sees a copy of the notebook's names, with `np`, `lab` and
        `rerun`. To check a `%%spmd` cell, give that `--out NAME`. Then `for run in rerun(NAME):`
        runs it again under the checker and several schedules; look at each run's `values`,
        `traffic` or `findings`.

        An answer that is `...`, is undefined or raises NotImplementedError is "Not answered yet".
        """
        try:
            check = Check.of_magic(line, cell)
        except ValueError as error:
            raise UsageError(str(error)) from None
        shell: Any = self.shell
        with flags.plain_errors():
            needs_lab = {"lab", "rerun"} & set(free_names(check.body))
            lab = lab_for_check() if needs_lab else current()
            display(judge(check, shell.user_ns, lab, self._history))
