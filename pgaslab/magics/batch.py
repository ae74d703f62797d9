"""What stands in for Jupyter in a batch job: a shell, and a lab with the command's options."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Mapping
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from pgaslab import magics
from pgaslab.lab import Lab, NotebookCell
from pgaslab.lab.options import updated
from pgaslab.lab.stepping import SteppedRun
from pgaslab.lab.submission import RunFuture
from pgaslab.magics import background, control
from pgaslab.results.run import Run


class _Shell(InteractiveShell):
    """Errors go to stderr as plain text, and there is no window to draw in."""

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        if not isinstance(evalue, SystemExit):
            print(re.sub(r"\x1b\[[\d;]*m", "", self.InteractiveTB.stb2text(stb)), file=sys.stderr)

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_gui(self, gui: Any = None) -> None:
        pass

    def init_virtualenv(self) -> None:
        """A kernel, too, uses only its own Python's packages."""


def start_shell(folder: str) -> InteractiveShell:
    """Give a shell that has the magics, and keeps its profile in `folder`."""
    config = Config(
        HistoryManager={"enabled": False}, DisplayFormatter={"active_types": ["text/plain"]}
    )
    shell: InteractiveShell = _Shell.instance(config=config, ipython_dir=folder, xmode="Plain")
    magics.register(shell)
    return shell


class Batch:
    """Lays `lab_options` over those of each lab that the magics start, and follows the cells' runs.

    With `check` every cell is checked. `shake` is the seed of those that have none of their own.
    """

    def __init__(self, lab_options: Mapping[str, Any], check: bool, shake: int | None) -> None:
        self._lab_options, self._check, self._shake = lab_options, check, shake
        self._notebooks_size: int | None = None
        self.background: list[RunFuture] = []
        self.may_fail: set[RunFuture] = set()
        self.has_findings = False
        control.start_lab = lambda n, **options: _BatchLab(self, n, options)

    def lab_options(self, n: int | None, options: Mapping[str, Any]) -> dict[str, Any]:
        if n is not None and self._lab_options.keys() & {"n", "nodes", "pes_per_node"}:
            self._notebooks_size = self._notebooks_size or n
            if n != self._notebooks_size:
                raise UsageError(
                    f"the notebook asks for {self._notebooks_size} PEs and now for {n}, so one "
                    "size cannot stand for both. Give pgaslab run no number of PEs."
                )
        return updated({"n": n, **options}, self._lab_options)

    def run_options(self, own: dict[str, Any]) -> dict[str, Any]:
        seed = self._shake if own["shake"] is None else own["shake"]
        return own | {"check": own["check"] or self._check, "shake": seed}

    def wait(self) -> list[str]:
        """Let the background cells end, and name those that failed."""
        failed = []
        for future in self.background:
            if isinstance(future, SteppedRun) and not future.done():
                future.resume()
        for thread in threading.enumerate():
            if thread.name == background.THREAD:
                thread.join()
        for future in (future for future in self.background if not future.cancelled()):
            if future.exception() is None:
                self.has_findings |= bool(future.result().findings)
            elif future not in self.may_fail:
                failed.append(future.name)
        return failed


class _BatchLab(Lab):
    def __init__(self, batch: Batch, n: int | None, options: Mapping[str, Any]) -> None:
        self._batch = batch
        super().__init__(**batch.lab_options(n, options))

    def matches(self, n: int | None = None, **options: Any) -> bool:
        matches = super().matches
        return matches(n, **options) or matches(**self._batch.lab_options(n, options))

    def run(self, code: Any, *args: Any, **how: Any) -> Run:
        if not isinstance(code, NotebookCell):
            return super().run(code, *args, **how)
        run = super().run(code, *args, **self._batch.run_options(how))
        self._batch.has_findings |= bool(run.findings)
        return run

    def submit(self, code: Any, *args: Any, **how: Any) -> RunFuture:
        if not isinstance(code, NotebookCell):
            return super().submit(code, *args, **how)
        self._batch.background.append(super().submit(code, *args, **self._batch.run_options(how)))
        return self._batch.background[-1]
