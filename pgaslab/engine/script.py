"""One PE of `pgaslab run`: runs a script as `python` would, and tells the launcher how it ended."""

from __future__ import annotations

import ast
import atexit
import builtins
import ctypes
import faulthandler
import importlib.machinery
import importlib.util
import io
import os
import signal
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from traceback import walk_tb
from types import CodeType, ModuleType
from typing import Any, NoReturn

from pgaslab import core, runtime, shmem
from pgaslab.c import programs
from pgaslab.c.binary import Binary
from pgaslab.engine.cells import ScriptCell, run_cells
from pgaslab.engine.forks import exit_if_forked
from pgaslab.engine.lone_mpi import LoneMpi
from pgaslab.engine.tracebacks import exit_in_words, format_user_traceback, split_user_traceback
from pgaslab.errors import Cancelled

#: The release of shmem4py whose interface `--shmem4py` offers.
_SHMEM4PY_VERSION = "1.0.0"


@dataclass(frozen=True)
class Program:
    """What to run: the file `name` with its `source`, or with no source the module `name`.

    A C program has a `binary` instead, and a notebook has `cells` and an empty `source`.
    """

    name: str
    args: tuple[str, ...]
    source: str | None
    shmem4py: bool
    trace: bool = False
    check: bool = False
    shake: int | None = None
    binary: Binary | None = None
    cells: tuple[ScriptCell, ...] = ()


@dataclass(frozen=True)
class Assignment:
    """The launcher's one message to a PE. `segment` and `crash_log` are inherited descriptors."""

    program: Program
    pe: int
    run: int
    segment: int
    crash_log: int


@dataclass(frozen=True)
class Reading:
    """The PE began, or ceased, to wait in `input()`. With `confirm`, it awaits a reply."""

    waiting: bool
    confirm: bool = False


@dataclass(frozen=True)
class Ending:
    """How a PE's part ended. It failed if `status` is not 0; `ends_all` is `global_exit`."""

    status: int = 0
    traceback: str = ""
    ends_all: bool = False


def serve(channel: int) -> NoReturn:
    """Be a PE: take an `Assignment` from the socket `channel`, carry it out, and exit."""
    # Ctrl-C reaches the whole process group, but it is for the launcher to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    status = 1
    try:
        # End of file here means that the launcher died before it could answer for this process.
        with suppress(EOFError, ConnectionError):
            status = _carry_out(Connection(channel))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    # Unlike os._exit, this flushes the files that the program left open. Unlike sys.exit, it does
    # not unwind into the frames that a forked PE has from the launcher.
    ctypes.pythonapi.Py_Exit(status)
    raise AssertionError("Py_Exit returned")


def _carry_out(launcher: Connection) -> int:
    task: Assignment = launcher.recv()
    for descriptor in (launcher.fileno(), task.segment, task.crash_log):
        os.set_inheritable(descriptor, False)
    runtime.attach(task.segment, task.pe, crash_log=f"/dev/fd/{task.crash_log}")
    # The only way to learn the line of a PE that is stuck in foreign code and holds the GIL.
    faulthandler.register(signal.SIGTERM, task.crash_log, all_threads=False, chain=True)
    _prepare_streams(task.pe, launcher)
    _heed_threads(launcher)
    LoneMpi(core.n_pes(), "start the program with `mpiexec -n N python`")
    if task.program.shmem4py:
        _stand_in_for_shmem4py()
    main = become_main(task.program)
    program = task.program
    try:
        with (
            runtime.running(
                task.run,
                program.trace,
                vars(main),
                program.check,
                program.shake,
                protect_imports=False,
            ),
            _observing(program),
        ):
            with exit_if_forked(ctypes.pythonapi.Py_Exit):
                _execute(program, main)
            # Inside the run, so that they can still communicate.
            _wind_down()
        ending = Ending()
    except BaseException as error:
        ending = _ending(error)
        if ending.status and _came_from_c(error):
            ending = _ending_in_c(error, ending)
    launcher.send(ending)
    # After a failure the threads and exit handlers are still to come. Closing says that they are
    # over, and that the launcher need not take the interpreter's own shutdown for a hang.
    _wind_down()
    launcher.close()
    return ending.status


def _observing(program: Program) -> AbstractContextManager[None]:
    if not program.check:
        return nullcontext()
    from pgaslab.observer import observing

    return observing()


def _ending(error: BaseException) -> Ending:
    if isinstance(error, Cancelled):
        return Ending()
    status = 1
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        # A shell sees only the low byte, and a failure must not read as success.
        status = error.code % 256 or 1 if error.code else 0
    return Ending(status, format_user_traceback(error), isinstance(error, runtime.GlobalExit))


def _came_from_c(error: BaseException) -> bool:
    return any(frame.f_code is programs.run.__code__ for frame, _ in walk_tb(error.__traceback__))


def _ending_in_c(error: BaseException, ending: Ending) -> Ending:
    frames, last = split_user_traceback(error)
    if isinstance(error, SystemExit):
        last = exit_in_words(error)
    return replace(ending, status=programs.status_of(error), traceback=frames + last)


def _execute(program: Program, main: ModuleType) -> None:
    """Run the program. One that leaves early with status 0 has finished."""
    if program.binary:
        programs.run(program.binary, (program.name, *program.args))
        return
    if program.cells:
        run_cells(program.cells, os.path.dirname(program.name), program.check)
        return
    try:
        exec(_load(program, main), vars(main))
    except SystemExit as leaving:
        if _ending(leaving).status or isinstance(leaving, runtime.GlobalExit):
            raise


def _wind_down() -> None:
    """Join threads and run exit handlers, as Python does at its exit."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def become_main(program: Program) -> ModuleType:
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv = [program.name, *program.args]
    if not sys.flags.safe_path:
        del sys.path[0]
    home = os.path.dirname(os.path.realpath(program.name))
    sys.path.insert(0, os.getcwd() if program.source is None else home)
    return main


def _load(program: Program, main: ModuleType) -> CodeType:
    if program.source is not None:
        main.__file__ = os.path.abspath(program.name)
        if program.check:
            from pgaslab.observer import compile_instrumented

            return compile_instrumented(
                ast.parse(program.source, main.__file__), main.__file__, "exec"
            )
        return compile(program.source, main.__file__, "exec", dont_inherit=True)
    # Finding a module imports its packages, which is the user's code and so belongs on the PE.
    name = program.name
    spec = importlib.util.find_spec(name)
    if spec is not None and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(name := f"{name}.__main__")
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}")
    code: CodeType | None = spec.loader.get_code(name)  # type: ignore[union-attr]
    if code is None or spec.origin is None:
        raise ImportError(f"The module {name!r} has no Python code to run")
    main.__file__ = sys.argv[0] = spec.origin
    main.__spec__, main.__loader__, main.__package__ = spec, spec.loader, spec.parent
    if program.check:
        from pgaslab.observer import module_code

        return module_code(code, name)
    return code


def _prepare_streams(pe: int, launcher: Connection) -> None:
    # Each line leaves at once, so that a crash loses none, and in one write.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=False)
    plain_input = builtins.input

    def ask(prompt: object = "", /) -> str:
        # At a keyboard, the launcher must know a prompt for what it is before it shows it.
        at_keyboard = os.isatty(0)
        launcher.send(Reading(True, confirm=at_keyboard))
        try:
            if at_keyboard:
                launcher.recv()
            return plain_input(prompt)
        finally:
            launcher.send(Reading(False))

    def refuse_input(prompt: object = "", /) -> str:
        raise EOFError("only PE 0 has standard input: read it there, and broadcast the value")

    def refuse_breakpoint(*args: Any, **options: Any) -> None:
        raise RuntimeError("only PE 0 has standard input: call breakpoint() on that PE alone")

    builtins.input = refuse_input if pe else ask
    if pe and not os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook = refuse_breakpoint


def _heed_threads(launcher: Connection) -> None:
    """Let `global_exit` end the job from any thread, not only from the main one."""
    report = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, runtime.GlobalExit):
            launcher.send(_ending(failure.exc_value))
        else:
            report(failure)

    threading.excepthook = hook


def _stand_in_for_shmem4py() -> None:
    core.follow_shmem4py()
    spec = importlib.machinery.ModuleSpec("shmem4py", None, is_package=True)
    package = importlib.util.module_from_spec(spec)
    vars(package).update(__version__=_SHMEM4PY_VERSION, shmem=shmem, rc=shmem.rc, Rc=type(shmem.rc))
    modules: dict[str, Any] = {
        "shmem4py": package,
        "shmem4py.shmem": shmem,
        "shmem4py.rc": shmem.rc,
    }
    sys.modules.update(modules)
