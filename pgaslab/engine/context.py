"""What the PEs follow of the notebook: its directory, search path, environment and modules."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pgaslab.engine.modules import NotebookModules, import_log, notebook_modules

#: How the variables begin that say where one process stands in its job. They never follow.
_OWN_VARIABLES = (
    *("OMPI_", "PMI_", "PMIX_", "PRTE_", "HYDRA_", "MPI_LOCAL", "SLURM_", "SLURMD_"),
    *("PALS_", "ALPS_", "IPP_", "IPYTHONDIR", "MPLBACKEND"),
)


@dataclass(frozen=True)
class Context:
    """The notebook's state when it asked for a run.

    `environment` has only the variables that differ from the lab's start, with None for one that
    was deleted. The rest are as each PE's launcher and set-up lines made them.
    """

    #: With its inode, since a directory can be removed and made again.
    directory: tuple[str, int] | None
    path: tuple[str, ...]
    environment: Mapping[str, str | None]
    modules: NotebookModules


def begin(inherited: bool) -> dict[str, str]:
    """Start to watch this process for a new lab, and give the environment that its PEs have.

    Engines that were started by somebody else have not `inherited` what this process has set.
    """
    import_log()
    if inherited:
        return dict(os.environ)
    import psutil

    return psutil.Process().environ()


def capture(environment_at_start: Mapping[str, str]) -> Context:
    """Describe this process for its PEs."""
    directory = None
    with suppress(OSError):
        directory = os.getcwd(), os.stat(os.curdir).st_ino
    now = dict(os.environ)
    changed = {name for name, _ in now.items() ^ environment_at_start.items()}
    changes = {name: now.get(name) for name in changed if not name.startswith(_OWN_VARIABLES)}
    return Context(directory, tuple(map(str, sys.path)), changes, notebook_modules())


class Follower:
    """Repeats the notebook's changes on a PE. The PE's own last until the notebook's next one."""

    def __init__(self) -> None:
        self._directory: tuple[str, int] | None = None
        self._told_of: tuple[str, int] | None = None
        self._path: tuple[str, ...] = ()
        self._changes: Mapping[str, str | None] = {}
        self._environment_at_start = dict(os.environ)

    def follow(self, context: Context, tell: bool) -> None:
        """With `tell`, the user will see what this prints."""
        if context.directory and context.directory != self._directory:
            self._enter(context.directory, tell)
        if context.path != self._path:
            sys.path[:] = dict.fromkeys([*context.path, *sys.path, ""])
        importlib.invalidate_caches()
        for name, _ in context.environment.items() ^ self._changes.items():
            value = context.environment.get(name, self._environment_at_start.get(name))
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._path, self._changes = context.path, context.environment

    def _enter(self, directory: tuple[str, int], tell: bool) -> None:
        try:
            os.chdir(directory[0])
            self._directory = directory
        except OSError as error:
            if tell and directory != self._told_of:
                self._told_of = directory
                print(
                    f"{os.uname().nodename} cannot enter the notebook's directory, {directory[0]} "
                    f"({error.strerror}), so relative paths mean other files there. Make it on "
                    "that host, or use full paths.",
                    file=sys.stderr,
                )
