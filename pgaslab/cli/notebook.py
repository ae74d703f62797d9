"""`pgaslab run notebook.ipynb`: Run All, with no Jupyter and with an exit status."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path
from types import FrameType
from typing import Any

from pgaslab import lab_flags
from pgaslab.exercises.notebooks import Cell, parse, tags
from pgaslab.lab import current
from pgaslab.magics.batch import Batch, start_shell
from pgaslab.transport import launchers
from pgaslab.units import parse_size

_TIMED_OUT, _INTERRUPTED = 124, 128 + signal.SIGINT
#: How long a cell gets to obey the interrupt of `--timeout`.
_GRACE_SECONDS = 15
_NOT_FOR_A_NOTEBOOK = {
    "trace": "Give a cell `--out run`, and call `run.save(FILE)`",
    "events": "Give it to a %%spmd cell",
    "cflags": "Give it to a %%spmd cell",
    "shmem4py": "The cells have pgaslab's `shmem`",
}


def run(path: str, words: list[str], args: argparse.Namespace) -> int:
    try:
        cells = parse(Path(path).read_bytes())["cells"]
    except (OSError, ValueError) as error:
        args.refuse(f"cannot read {path!r}: {getattr(error, 'strerror', None) or error}")
    code = {
        number: cell
        for number, cell in enumerate(cells, 1)
        if cell["cell_type"] == "code" and cell["source"].strip()
        if "skip-execution" not in tags(cell)
    }
    try:
        if not code:
            raise ValueError(f"{path!r} has no code to run")
        batch = Batch(_lab_options(path, words, args), args.check, args.shake)
    except ValueError as error:
        args.refuse(str(error))
    _be_like_a_kernel(Path(path).parent)
    with tempfile.TemporaryDirectory(prefix="pgaslab-run-", ignore_cleanup_errors=True) as profile:
        job = _Job(start_shell(profile), batch)
        signal.signal(signal.SIGINT, job.interrupt)
        if args.timeout is not None and args.timeout < threading.TIMEOUT_MAX:
            threading.Thread(target=job.limit, args=[args.timeout], daemon=True).start()
        try:
            return job.run(code) or int(args.check and batch.has_findings)
        except KeyboardInterrupt:
            return job.stopped
        finally:
            if (lab := current()) is not None:
                lab.stop()


def _lab_options(path: str, words: list[str], args: argparse.Namespace) -> dict[str, Any]:
    """Give the options that the command has for the lab, and refuse those that are for a script."""
    if words:
        raise ValueError(f"a notebook takes no arguments. Put {words[0]} before its name")
    for name, cure in _NOT_FOR_A_NOTEBOOK.items():
        if getattr(args, name):
            raise ValueError(f"--{name} is not for a notebook. {cure}")
    if launchers.has_company():
        raise ValueError(
            "each rank would run the whole notebook. Leave out mpiexec or srun, and have its lab "
            f"start the PEs: pgaslab run --launcher slurm {path}, or --launcher mpi"
        )
    if args.heap is not None:
        parse_size(args.heap)
    options = {"n": args.n, "heap": args.heap, **lab_flags.options_from(args)}
    for name in ("hostfile", "ipp_profile"):
        if name in options and (name == "hostfile" or os.sep in options[name]):
            options[name] = os.path.abspath(os.path.expanduser(options[name]))
    return {name: value for name, value in options.items() if value is not None}


def _be_like_a_kernel(folder: Path) -> None:
    os.chdir(folder)
    sys.path[: not sys.flags.safe_path] = [""]
    # It opens no window, and ends each cell's figures, so that the next cell draws on new ones.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    warnings.filterwarnings("ignore", "To exit: use")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")


class _Job:
    def __init__(self, shell: Any, batch: Batch) -> None:
        self._shell, self._batch = shell, batch
        #: The exit status, once there has been an interrupt. A cell may catch that.
        self.stopped = 0

    def run(self, code: dict[int, Cell]) -> int:
        for number, cell in code.items():
            before = len(self._batch.background)
            self._shell.execution_count = number
            result = self._shell.run_cell(cell["source"], store_history=True, cell_id=str(number))
            error = result.error_before_exec or result.error_in_exec
            if self.stopped:
                _say(f"stopped in cell {number}.")
                return self.stopped
            if isinstance(error, SystemExit):
                raise error
            if "raises-exception" in tags(cell):
                self._batch.may_fail.update(self._batch.background[before:])
            elif error is not None:
                _say(f"cell {number} failed. Cells count from 1, those of text included.")
                return 1
        if failed := self._batch.wait():
            _say(f"{', '.join(failed)} failed in the background.")
        return int(bool(failed))

    def interrupt(self, number: int, frame: FrameType | None) -> None:
        self.stopped = self.stopped or _INTERRUPTED
        raise KeyboardInterrupt

    def limit(self, seconds: float) -> None:
        time.sleep(seconds)
        self.stopped = _TIMED_OUT
        _say(f"the notebook has not ended after {seconds:g} s (--timeout).")
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(_GRACE_SECONDS)
        # The lab's guard ends the PEs.
        os._exit(_TIMED_OUT)


def _say(text: str) -> None:
    print(f"pgaslab run: {text}", file=sys.stderr)
