"""Serving the lab's requests on a PE: one run each."""

from __future__ import annotations

import ast
import asyncio
import builtins
import gc
import math
import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pgaslab import core, runtime, shmem, upc
from pgaslab.engine import cells, edits, inputs, lookup, values
from pgaslab.engine.console import Console
from pgaslab.engine.context import Follower
from pgaslab.engine.forks import exit_if_forked
from pgaslab.engine.lone_mpi import LoneMpi
from pgaslab.engine.messages import (
    Assign,
    Call,
    CCell,
    Cell,
    Code,
    Debug,
    Failure,
    Lookup,
    Payload,
    Pull,
    Reply,
    Request,
    Rerun,
    Spool,
    Task,
    Transfer,
)
from pgaslab.engine.modules import NotebookModules, Reloader
from pgaslab.engine.namespace import Namespace
from pgaslab.engine.payloads import register_source
from pgaslab.engine.post_mortem import PostMortem
from pgaslab.engine.tracebacks import exit_in_words, split_user_traceback
from pgaslab.errors import Cancelled
from pgaslab.records import Status
from pgaslab.upc import _liveness

#: A value is sent back if its pickle fits in both limits: for one PE, and for all together.
VALUE_BYTES = 64 << 20
ALL_VALUES_BYTES = 256 << 20
MESSAGE_CHARACTERS = 10_000

# An event's line is that of the nearest frame outside pgaslab. This makes one for `lab.put`.
_FROM_THE_NOTEBOOK = compile("issue()", "<notebook>", "eval")


class Service:
    """Makes an IPython engine a PE. Its cells share the engine's own namespace."""

    def __init__(self, shell: Any, fd: int | None, pe: int, spool: Spool) -> None:
        self.shell = shell
        self.console = Console(shell, spool)
        if fd is not None:
            runtime.attach(fd, pe, crash_log=spool.crash)
        npes = shmem.n_pes()
        self.value_limit = min(VALUE_BYTES, ALL_VALUES_BYTES // npes)
        self.namespace = Namespace(pe, npes)
        self.names = self.namespace.names
        self.follower, self.reloader = Follower(), Reloader()
        self.chunks: Iterator[Any] = iter(())
        self.post_mortem: PostMortem | None = None
        self.lone_mpi = LoneMpi(npes, "restart with `%pgas restart --launcher mpi`")

    def serve(self, request: Request) -> Reply:
        if isinstance(request.task, Code):
            self._forget_frames()
        with self.console.capturing(), _outside_event_loop():
            try:
                value = self._run(request) if request.rerun is None else self._rerun(request)
            except Cancelled:
                return Reply(cancelled=True)
            except BaseException as error:
                return Reply(failure=_failure(error))
            finally:
                # Matplotlib shows a cell's figures on this event.
                self.shell.events.trigger("post_execute")
            if isinstance(request.task, Pull):
                return Reply(pickle.dumps(value))
            return self._answer(value) if request.rerun is None else value

    def _forget_frames(self) -> None:
        """Their variables would keep symmetric arrays alive."""
        had_frames, self.post_mortem = self.post_mortem is not None, None
        # They may be part of a cycle. A run that directly follows a failure collects by itself.
        if had_frames and runtime.current().window.state["status"] == Status.FINISHED:
            gc.collect()

    def _rerun(self, request: Request) -> Reply:
        assert request.rerun is not None
        task, hidden = request.task, set(request.rerun.stale)
        if isinstance(task, Call):
            # What the call brings is the notebook's, whatever a PE has under the same names.
            hidden |= task.payload.versions.keys()
        kept = inputs.Inputs(task, None, {}, inputs.room_for_copies(shmem.n_pes()))
        with self.namespace.lent_out(hidden):
            self.names[edits.BUILTINS] = builtins
            try:
                # The value may be an array that is about to be put back.
                return self._answer(self._run(request))
            finally:
                kept.narrow()
                kept.restore()

    def _run(self, request: Request) -> Any:
        task, context = request.task, request.context
        payload = task.payload if isinstance(task, Call) else request.pushed
        if context is not None:
            self.follower.follow(context, tell=isinstance(task, Code))
        # Fetching a value must work even while a module cannot be loaded.
        modules = context.modules if context and (payload or isinstance(task, Cell)) else None
        self.namespace.restore_given()
        self.lone_mpi.begin_run()
        observed = request.check or request.watch
        work = self._prepare(task, observed, request.rerun)
        running = runtime.running(
            *(request.run, request.trace, self.names, request.check, request.shake),
            before_start=lambda: self.namespace.merge(payload) if payload else None,
            watch=request.watch,
            most_steps=math.inf if request.rerun is None else request.rerun.steps,
        )
        try:
            with running:
                if modules is not None:
                    self._reload(modules)
                with self._observing(observed), exit_if_forked():
                    if request.pushed is not None:
                        self.namespace.push(request.pushed)
                        _instrument_functions()
                    return work()
        except BaseException as error:
            if isinstance(task, Code) and request.rerun is None:
                self.post_mortem = PostMortem(error, self.names, self.namespace.lent())
            raise
        finally:
            self.namespace.end_run()
            if modules is not None:
                # The run may have imported a newer text than the notebook has.
                self.reloader.tell_of_stale(modules)

    def _reload(self, modules: NotebookModules) -> None:
        """This is part of the run, since a module's top level may call a collective."""
        if due := self.reloader.due(modules):
            with self.namespace.reloading():
                for name in due:
                    self.reloader.reload(name, modules)
        self.reloader.tell_of_stale(modules)

    def _observing(self, observed: bool) -> AbstractContextManager[None]:
        if not observed:
            return nullcontext()
        from pgaslab.observer import observing

        return observing(self._parse)

    def _prepare(self, task: Task, observed: bool, rerun: Rerun | None) -> Callable[[], Any]:
        """Compile before the run's clock starts. A syntax error is raised inside the run."""
        match task:
            case Cell():
                try:
                    return self._compile(task, observed, rerun)
                except Exception as error:
                    return partial(_raise, error)
            case CCell():
                return partial(self._run_c, task, rerun)
            case Call():
                return partial(self._call, task.payload)
            case Transfer() | Assign():
                return partial(eval, _FROM_THE_NOTEBOOK, {"issue": partial(_transfer, task)})
            case Pull():
                return partial(self._pull, task)
            case Lookup():
                return partial(lookup.answer, task.question, self.names, *task.arguments)
            case Debug():
                ended = self.post_mortem or PostMortem(Cancelled(), self.names, {})
                return partial(ended.answer, task.line)
        return lambda: None

    def _compile(self, cell: Cell, observed: bool, rerun: Rerun | None) -> Callable[[], Any]:
        register_source(cell.file, cell.text)
        tree = self._parse(cell.text, cell.file)
        if rerun is not None:
            edits.edit(tree, rerun.inputs, rerun.then)
        tree, last = edits.split(tree)
        build: Callable[..., Any] = partial(compile, dont_inherit=True)
        if observed:
            from pgaslab.observer import compile_instrumented as build
        body, expression = build(tree, cell.file, "exec"), build(last, cell.file, "eval")

        def work() -> Any:
            self.namespace.note_assigned(body)
            self.lone_mpi.note_imports(body)
            exec(body, self.names)
            return eval(expression, self.names)

        return work

    def _run_c(self, cell: CCell, rerun: Rerun | None) -> None:
        register_source(cell.file, cell.text)
        if rerun is not None and (code := dict(rerun.inputs).get("argv")):
            args = eval(code, {"me": shmem.my_pe(), "npes": shmem.n_pes()})
            cell = replace(cell, args=tuple(map(str, args)))
        cells.run_c(cell.binary, cell.file, cell.args, self.names)

    def _parse(self, text: str, file: str) -> ast.Module:
        """Parse Python, or failing that IPython, so that `%time` and `!ls` work on a PE."""
        try:
            return ast.parse(text, file)
        except SyntaxError:
            if any(line.lstrip().startswith(("%", "!")) for line in text.splitlines()):
                # IPython drops leading blank lines, which would shift the line numbers.
                blank = text[: len(text) - len(text.lstrip())].count("\n")
                with suppress(Exception):
                    python: str = self.shell.transform_cell(text)
                    return ast.parse("\n" * blank + python, file)
            raise

    def _call(self, payload: Payload) -> Any:
        function, arguments = self.namespace.borrow(payload)
        _instrument_functions()
        if core.is_observing():
            from pgaslab.observer import callee

            function = callee(function)
        return function(*arguments)

    def _pull(self, task: Pull) -> Any:
        """Give the next chunks, or else the set of names that there are, or an error's text."""
        if task.name is not None:
            if task.name not in self.names:
                return set(self.names)
            value = self.names[task.name]
            if isinstance(value, upc.SharedArray) and not value._fixed[0]:
                # The notebook reads it from the heaps, once, and no PE has to hold all of it.
                value._require_live()
                value = values.WholeArray(value._whole.room)
            self.chunks = values.chunks_of(value, task.nbytes)
        try:
            batch: list[tuple[int, bytes]] = next(self.chunks, [])
        except Exception as error:
            return str(error)
        if batch and batch[-1][0] < 0:
            # A waiting generator would keep the value's block from being reclaimed.
            self.chunks = iter(())
        return batch

    def _answer(self, value: Any) -> Reply:
        if value is None:
            return Reply()
        description = values.describe_value(value)
        try:
            return Reply(values.pickle_within(value, self.value_limit), description)
        except values.TooLarge:
            reason = "too large to send; give it a name and use --pull or lab.pull"
        except BaseException as error:
            reason = f"cannot be pickled ({str(error)[:120]})"
        return Reply(description=f"{description}: {reason}")


@contextmanager
def _outside_event_loop() -> Iterator[None]:
    """Hide the engine's event loop, which is blocked meanwhile, so that `asyncio.run` works."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    if task is not None:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        asyncio.set_event_loop(loop)
        if task is not None:
            asyncio._enter_task(loop, task)


def _instrument_functions() -> None:
    """In an observed run, have the functions that have just arrived report their accesses."""
    if core.is_observing():
        from pgaslab.observer import instrument_all

        instrument_all()


def _raise(error: Exception) -> None:
    raise error


def _transfer(task: Transfer | Assign) -> Any:
    if isinstance(task, Assign):
        _liveness.arrays[task.allocation][task.index] = task.value
        return None
    target = runtime.current().heap.view(task.variable)[task.index]
    return getattr(shmem, task.routine)(target, *task.values, task.pe)


def _failure(error: BaseException) -> Failure:
    frames, ending = split_user_traceback(error)
    if len(ending) > MESSAGE_CHARACTERS:
        left_out = len(ending) - MESSAGE_CHARACTERS
        ending = f"{ending[:MESSAGE_CHARACTERS]} ... {left_out:,} characters left out\n"
    kind = type(error).__name__
    message = ending.partition(": ")[2].strip()
    if isinstance(error, SystemExit):
        kind, ending = "SystemExit", f"SystemExit: {exit_in_words(error)}\n"
    # The frames' locals would keep symmetric arrays alive.
    traceback.clear_frames(error.__traceback__)
    name = error.name if isinstance(error, NameError) else None
    status = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else None
    return Failure(kind, message, frames, ending, name, status, "is_echo" in vars(error))


def join(shell: Any, fd: int | None, pe: int, spool: Spool) -> None:
    """Become PE `pe` of the host whose segment is open as `fd`; None if already attached."""
    Request.server = Service(shell, fd, pe, spool).serve
