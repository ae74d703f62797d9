"""Runs a handed-in notebook in a kernel of its own, with the instructor's checks."""

from __future__ import annotations

import contextlib
import math
import queue
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from pgaslab.exercises.checks import Check
from pgaslab.exercises.notebooks import Cell, Notebook, check_in, parse, tags
from pgaslab.exercises.verdict import KEY

_START_SECONDS = 180


@dataclass(frozen=True)
class Terms:
    """The instructor's notebook, the seconds allowed, and the files that an answer may read."""

    master: Notebook
    seconds: float
    cell_seconds: float
    files: Sequence[Path]


@dataclass
class Marks:
    """The titles of the exercises that are right, and whatever cut the run short."""

    right: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class _CutShortError(RuntimeError):
    """The rest of a notebook cannot be run."""


def mark(path: Path, terms: Terms) -> Marks:
    """Run a notebook and mark it. If it is cut short, it keeps the marks that it had earned."""
    marks = Marks()
    try:
        cells = parse(path.read_bytes())["cells"]
    except (OSError, ValueError) as error:
        marks.notes.append(getattr(error, "strerror", None) or str(error))
        return marks
    with _kernel(terms.files) as kernel:
        deadline = time.monotonic() + terms.seconds
        for number, source, title in _steps(cells, terms.master):
            try:
                right, interrupted = kernel.run(source, terms.cell_seconds, deadline)
            except _CutShortError as error:
                marks.notes.append(f"{error} in cell {number}")
                break
            if interrupted:
                marks.notes.append(f"cell {number} was interrupted after {terms.cell_seconds:g} s")
            if right and title:
                marks.right.add(title)
    return marks


def _steps(cells: list[Cell], master: Notebook) -> Iterator[tuple[int, str, str | None]]:
    """Give each cell's number and source, and for a check its title and the instructor's source.

    A check that the student has deleted runs after the cell that it followed, or else at the end.
    """
    missing: dict[str, str | None] = {}
    sources, before = {}, None
    for cell in master["cells"]:
        if check := check_in(cell):
            sources[check.title], missing[check.title] = cell["source"], before
        elif "solution" not in tags(cell):
            before = cell.get("id")
    titles = [_title(cell) for cell in cells]
    missing = {title: after for title, after in missing.items() if title not in titles}
    for number, (cell, title) in enumerate(zip(cells, titles, strict=True), 1):
        if title in sources:
            yield number, sources[title], title
        elif cell["cell_type"] == "code":
            yield number, cell["source"], None
        for title, after in list(missing.items()):
            if number == len(cells) or (after is not None and after == cell.get("id")):
                del missing[title]
                yield number, sources[title], title


def _title(cell: Cell) -> str | None:
    # The first line alone, since the student may have damaged the rest.
    with contextlib.suppress(ValueError):
        if check := Check.of_cell(cell["source"].lstrip().partition("\n")[0]):
            return check.title
    return None


class _Kernel:
    """A kernel whose output is dropped, so that endless printing cannot fill the memory."""

    def __init__(self, manager: KernelManager) -> None:
        self._manager, self.client = manager, manager.client()

    def run(self, source: str, seconds: float, deadline: float) -> tuple[bool, bool]:
        """Say whether the cell showed a right answer, and whether it had to be interrupted."""
        request = self.client.execute(source, allow_stdin=False, stop_on_error=False)
        interrupt_at, right = time.monotonic() + seconds, False
        interrupted = False
        while (now := time.monotonic()) < deadline:
            if now > interrupt_at and not interrupted:
                self._manager.interrupt_kernel()
                interrupted = True
            try:
                message = self.client.get_iopub_msg(timeout=0.1)
            except queue.Empty:
                if not self._manager.is_alive():
                    raise _CutShortError("the kernel died") from None
                continue
            if message["parent_header"].get("msg_id") == request:
                content = message["content"]
                if content.get("execution_state") == "idle":
                    return right, interrupted
                if verdict := content.get("metadata", {}).get(KEY):
                    right = verdict["outcome"] == "right"
        raise _CutShortError("the time ran out")


@contextlib.contextmanager
def _kernel(files: Sequence[Path]) -> Iterator[_Kernel]:
    """A kernel of this Python, in a scratch folder that holds copies of `files`."""
    with tempfile.TemporaryDirectory(prefix="pgaslab-mark-", ignore_cleanup_errors=True) as scratch:
        folder, profiles = Path(scratch, "work"), Path(scratch, "ipython")
        folder.mkdir()
        profiles.mkdir()
        for path in files:
            copy = shutil.copytree if path.is_dir() else shutil.copy
            copy(path, folder / path.resolve().name)
        manager = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=str(Path(scratch, "kernel.json")),
        )
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        # The instructor's own IPython profile is no part of the homework, nor its history.
        own_profile = [f"--ipython-dir={profiles}"]
        manager.start_kernel(cwd=str(folder), extra_arguments=own_profile, **quiet)
        kernel = _Kernel(manager)
        try:
            kernel.client.start_channels()
            kernel.client.wait_for_ready(_START_SECONDS)
            kernel.run("%load_ext pgaslab", math.inf, time.monotonic() + _START_SECONDS)
            yield kernel
        finally:
            kernel.client.stop_channels()
            manager.shutdown_kernel(now=True)
