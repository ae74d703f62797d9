"""Keeping a PE's modules as the notebook has them."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import linecache
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from pgaslab.core.frames import is_library, is_ours
from pgaslab.display import ipython_shell
from pgaslab.engine.module_globals import Finder, baseline_of, file_of


@dataclass(frozen=True)
class Autoreload:
    """The settings of `%autoreload` and `%aimport`. `all_objects` is mode 3."""

    all_modules: bool = False
    marked: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()
    all_objects: bool = False

    def covers(self, name: str) -> bool:
        return (self.all_modules or name in self.marked) and name not in self.skipped


@dataclass(frozen=True)
class NotebookModules:
    """The notebook's `ImportLog`, and its settings."""

    versions: Mapping[str, bytes]
    reloads: Mapping[str, int]
    autoreload: Autoreload


class ImportLog:
    """Knows which text of each of the user's modules this process has run.

    It is a finder that finds nothing: being asked tells it of every import and reload, so a run
    need not look through all of `sys.modules`.
    """

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        #: The hash of each file as it was loaded. It is empty if that is not known.
        self.versions: dict[str, bytes] = {}
        #: When each reloaded module was last reloaded, in that order.
        self.reloads: dict[str, int] = {}
        self.lock = threading.RLock()
        self._imports = deque((name, time.time_ns(), False) for name in list(sys.modules))
        sys.meta_path.insert(0, self)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder())
        self.update()

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> None:
        if target is not None or name not in sys.modules:
            self._imports.append((name, time.time_ns(), target is not None))

    def update(self) -> None:
        """Take note of the imports since the last call."""
        while self._imports:
            name, when, reloaded = self._imports.popleft()
            file = file_of(sys.modules.get(name))
            if name == "__main__" or not file.endswith(".py") or is_ours(file):
                continue
            if reloaded or name in self.files:
                self.reloads.pop(name, None)
                self.reloads[name] = when
            if not is_library(file):
                self.files[name], self.versions[name] = file, version_of(file, when)
                baseline_of(sys.modules[name])


def version_of(file: str, when: int | None = None) -> bytes:
    """Hash a file. The hash is empty if the file is gone, or has changed since the time `when`."""
    try:
        status = os.stat(file)
        if when is not None and status.st_ctime_ns > when:
            return b""
        return _hash(file, status.st_ctime_ns, status.st_size)
    except OSError:
        return b""


@functools.lru_cache(maxsize=4096)
def _hash(file: str, changed: int, size: int) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()[:8]


@functools.cache
def import_log() -> ImportLog:
    """This process's log, which begins at the first call."""
    return ImportLog()


def notebook_modules() -> NotebookModules:
    """Describe this process's modules for the PEs."""
    shell = ipython_shell()
    magics = shell.magics_manager.registry.get("AutoreloadMagics") if shell else None
    reloader: Any = getattr(magics, "_reloader", None)
    settings, log = Autoreload(), import_log()
    with log.lock:
        log.update()
        # Autoreload may patch a module's functions without importing it again.
        for name, file in log.files.items() if reloader else ():
            with suppress(OSError):
                if reloader.modules_mtimes.get(name) == os.stat(file).st_mtime:
                    log.versions[name] = version_of(file)
        if reloader and reloader.enabled:
            marked, skipped = frozenset(reloader.modules), frozenset(reloader.skip_modules)
            settings = Autoreload(reloader.check_all, marked, skipped, reloader.autoload_obj)
        return NotebookModules(dict(log.versions), dict(log.reloads), settings)


class Reloader:
    """A PE's side: it reloads what the notebook has, and tells of what is out of date."""

    def __init__(self) -> None:
        self._log = import_log()
        self._followed: dict[str, int] = {}
        #: The version of a module that failed to load: it is not tried again until it is edited.
        self._failed: dict[str, bytes] = {}
        self._noticed: set[tuple[str, bytes]] = set()
        self._old_objects: dict[Any, Any] = {}

    def due(self, notebook: NotebookModules) -> list[str]:
        """List the modules to reload: in the notebook's order, and else dependencies first."""
        self._log.update()
        # A failure is told of in every run, until it is mended.
        self._noticed.difference_update(self._failed.items())
        repeated = [k for k, when in notebook.reloads.items() if self._followed.get(k) != when]
        edited = {
            name
            for name, version in self._edited().items()
            if version != self._failed.get(name)
            and (notebook.autoreload.covers(name) or notebook.versions.get(name) == version)
        }
        self._followed |= {k: notebook.reloads[k] for k in repeated if k not in sys.modules}
        others = [name for name in list(sys.modules) if name in edited] if edited else []
        return [name for name in dict.fromkeys([*repeated, *others]) if name in sys.modules]

    def reload(self, name: str, notebook: NotebookModules) -> None:
        """Reload a module, and update its old functions and classes, wherever they are."""
        from IPython.extensions.autoreload import superreload

        module, before = sys.modules[name], dict(vars(sys.modules[name]))

        def run_again(module: ModuleType) -> ModuleType:
            # Autoreload empties the module first. `importlib.reload` does not.
            if not notebook.autoreload.covers(name):
                vars(module).update(before)
            return importlib.reload(module)

        # Cached bytecode would pass for current after an edit of the same size in the same second.
        if name in self._log.files:
            with suppress(OSError):
                os.remove(importlib.util.cache_from_source(self._log.files[name]))
        linecache.checkcache(file_of(module))
        self._followed[name] = notebook.reloads.get(name, 0)
        try:
            superreload(module, run_again, self._old_objects)
        except BaseException as error:
            vars(module).update(before)
            self._log.update()
            self._log.versions[name], self._failed[name] = b"", version_of(file_of(module))
            error.add_note(f"The PEs were reloading {name}, and keep its old code.")
            raise
        self._failed.pop(name, None)
        self._rebind(module, before, notebook.autoreload.all_objects)

    def _rebind(self, module: ModuleType, before: dict[str, Any], all_objects: bool) -> None:
        """Point `from module import f` at the new `f`, where the old cannot be updated in place."""
        now = vars(module)
        # Such as a function under `@jit` or `@cache`.
        wrappers = {
            id(old): now[name]
            for name, old in before.items()
            if name in now
            and callable(old)
            and not isinstance(old, FunctionType | type)
            and getattr(old, "__module__", None) == module.__name__
        }
        for user in ("__main__", *(self._log.files.keys() & sys.modules.keys())):
            names = vars(sys.modules[user])
            names.update({k: wrappers[id(v)] for k, v in names.items() if id(v) in wrappers})
        if all_objects:
            names = vars(sys.modules["__main__"])
            imported = (k for k in before.keys() & now.keys() & names.keys() if k[0] != "_")
            names.update({k: now[k] for k in imported if names[k] is before[k]})

    def tell_of_stale(self, notebook: NotebookModules) -> None:
        """Print a line for each module whose file is newer than the code that runs."""
        self._log.update()
        for name, file in self._log.files.items():
            loaded, version = self._log.versions[name], version_of(file)
            agreed = loaded == version == notebook.versions.get(name, version)
            handled = notebook.autoreload.covers(name) and name not in self._failed
            if agreed or handled or not version or name not in sys.modules:
                continue
            if (name, version) not in self._noticed:
                self._noticed.add((name, version))
                who = "the notebook runs" if loaded == version else "the PEs run"
                print(
                    f"{os.path.basename(file)} has been edited, but {who} its old code. To reload "
                    f"it, use `%autoreload 2`, or importlib.reload({name}) in the notebook.",
                    file=sys.stderr,
                )

    def _edited(self) -> dict[str, bytes]:
        versions = {name: version_of(file) for name, file in self._log.files.items()}
        return {k: now for k, now in versions.items() if now not in (b"", self._log.versions[k])}
