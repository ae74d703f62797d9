"""Serving the lab's requests on a PE: one run each."""

from __future__ import annotations

import ast
import importlib
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from pgaslab import core, runtime, shmem, upc
from pgaslab.compiler import jit
from pgaslab.engine import payloads
from pgaslab.engine.console import Console
from pgaslab.engine.forks import exit_if_forked
from pgaslab.engine.messages import (
    Call,
    Cell,
    Failure,
    Payload,
    Pull,
    Reply,
    Request,
    Spool,
    Task,
    Transfer,
)
from pgaslab.engine.tracebacks import split_user_traceback
from pgaslab.errors import Cancelled

#: A value is sent back if its pickle fits in both limits: for one PE, and for all together.
VALUE_BYTES = 64 << 20
ALL_VALUES_BYTES = 256 << 20
MESSAGE_CHARACTERS = 10_000

# The records name the nearest frame that is not ours, and for a transfer this is that frame.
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
        self.names = payloads.main_namespace()
        # IPython's own `exit` would shut the engine down.
        self.names.update(np=np, shmem=shmem, me=pe, npes=npes, exit=sys.exit, quit=sys.exit)
        self.names.update(upc=upc, jit=jit, pgaslab=sys.modules["pgaslab"])
        self.carried: dict[str, Any] = {}
        self.directory: str | None = None
        self.path: tuple[str, ...] = ()
        self.pieces: Iterator[Any] = iter(())

    def serve(self, request: Request) -> Reply:
        self._follow(request.directory, request.path)
        for thread in threading.enumerate():
            # pyzmq starts one with the first large message. Taken for the user's, it would keep
            # every later deadlock from being proved.
            if type(thread).__module__.startswith(("zmq.", "ipykernel.")):
                runtime.own_thread(thread)
        with self.console.capturing():
            try:
                work = self._prepare(request.task, request.check)
                with (
                    runtime.running(
                        request.run, request.trace, self.names, request.check, request.shake
                    ),
                    self._observing(request.check),
                    exit_if_forked(),
                ):
                    if request.pushed is not None:
                        self._push(request.pushed)
                    value = work()
            except Cancelled:
                return Reply(cancelled=True)
            except BaseException as error:
                return Reply(failure=_failure(error))
            finally:
                # Matplotlib shows a cell's figures on this event.
                self.shell.events.trigger("post_execute")
            if isinstance(request.task, Pull):
                return Reply(pickle.dumps(value))
            return self._answer(value)

    def _observing(self, check: bool) -> AbstractContextManager[None]:
        if not check:
            return nullcontext()
        from pgaslab.observer import observing

        return observing(self._parse)

    def _follow(self, directory: str | None, path: tuple[str, ...]) -> None:
        """Import from where the notebook does, but keep the PE's own changes until it moves."""
        if directory is not None and directory != self.directory:
            with suppress(OSError):
                os.chdir(directory)
        if path != self.path:
            sys.path[:] = dict.fromkeys([*path, *sys.path, ""])
        self.directory, self.path = directory, path
        importlib.invalidate_caches()

    def _prepare(self, task: Task, check: bool) -> Callable[[], Any]:
        """Do ahead what should not count as the run's time. Errors wait for the run."""
        match task:
            case Cell():
                try:
                    return self._compile(task, check)
                except Exception as error:
                    return partial(_raise, error)
            case Call():
                return partial(self._call, task.payload)
            case Transfer():
                return partial(eval, _FROM_THE_NOTEBOOK, {"issue": partial(_transfer, task)})
            case Pull():
                return partial(self._pull, task)
        return lambda: None

    def _compile(self, cell: Cell, check: bool) -> Callable[[], Any]:
        payloads.register_source(cell.file, cell.text)
        tree = self._parse(cell.text, cell.file)
        last = ast.Expression(ast.Constant(None, lineno=1, col_offset=0))
        if tree.body and isinstance(ending := tree.body[-1], ast.Expr):
            last = ast.Expression(ending.value)
            tree.body.pop()
        build: Callable[..., Any] = partial(compile, dont_inherit=True)
        if check:
            from pgaslab.observer import compile_twin as build
        body, expression = build(tree, cell.file, "exec"), build(last, cell.file, "eval")

        def work() -> Any:
            exec(body, self.names)
            return eval(expression, self.names)

        return work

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

    def _unpack(self, payload: Payload) -> tuple[Any, dict[str, Any]]:
        """Unpickle a payload; also give the notebook's globals that its functions brought along.

        Those land among the PE's names, but never in place of one that the PE has defined.
        """
        for file, text in payload.sources.items():
            payloads.register_source(file, text)
        missing = object()
        own = {k: v for k, v in self.names.items() if self.carried.get(k, missing) is not v}
        before = dict(self.names)
        try:
            payload = pickle.loads(payload.data)
        finally:
            self.names.update(own)
        if core.checking():
            from pgaslab.observer import adopt_all

            adopt_all()
        return payload, {k: v for k, v in self.names.items() if before.get(k, missing) is not v}

    def _push(self, payload: Payload) -> None:
        pushed, carried = self._unpack(payload)
        self.names.update(pushed)
        self.carried = {k: v for k, v in (self.carried | carried).items() if k not in pushed}

    def _call(self, payload: Payload) -> Any:
        (function, arguments), carried = self._unpack(payload)
        if core.checking():
            from pgaslab.observer import callee

            function = callee(function)
        try:
            return function(*arguments)
        finally:
            for name, value in carried.items():
                if name in self.carried:
                    self.carried[name] = value
                elif name in self.names and self.names[name] is value:
                    del self.names[name]

    def _pull(self, task: Pull) -> Any:
        """Give the next pieces, or in their place the names that there are, or the trouble."""
        if task.name is not None:
            if task.name not in self.names:
                return set(self.names)
            self.pieces = payloads.pieces_of(self.names[task.name], task.nbytes)
        try:
            batch: list[tuple[int, bytes]] = next(self.pieces, [])
        except Exception as error:
            return str(error)
        if batch and batch[-1][0] < 0:
            # A waiting generator would keep the value's block from being reclaimed.
            self.pieces = iter(())
        return batch

    def _answer(self, value: Any) -> Reply:
        if value is None:
            return Reply()
        description = payloads.describe_value(value)
        try:
            return Reply(payloads.pickle_within(value, self.value_limit), description)
        except payloads.TooLarge:
            reason = "too large to send; give it a name and use --pull or lab.pull"
        except BaseException as error:
            reason = f"cannot be pickled ({str(error)[:120]})"
        return Reply(description=f"{description}: {reason}")


def _raise(error: Exception) -> None:
    raise error


def _transfer(task: Transfer) -> Any:
    target = runtime.array(task.variable)[task.index]
    return getattr(shmem, task.routine)(target, *task.values, task.pe)


def _failure(error: BaseException) -> Failure:
    way, ending = split_user_traceback(error)
    if len(ending) > MESSAGE_CHARACTERS:
        left_out = len(ending) - MESSAGE_CHARACTERS
        ending = f"{ending[:MESSAGE_CHARACTERS]} ... {left_out:,} characters left out\n"
    kind = type(error).__name__
    message = ending.partition(": ")[2].strip()
    if isinstance(error, SystemExit):
        routine = error.routine if isinstance(error, runtime.GlobalExit) else "sys.exit"
        kind = "SystemExit"
        ending = f"SystemExit: {routine}({'' if error.code is None else repr(error.code)})\n"
    # The frames' locals would keep symmetric arrays alive.
    traceback.clear_frames(error.__traceback__)
    name = error.name if isinstance(error, NameError) else None
    return Failure(kind, message, way, ending, name)


_service: Service | None = None


def join(shell: Any, fd: int | None, pe: int, spool: Spool) -> None:
    """Become PE `pe` of the host whose segment is open as `fd`; None if already attached."""
    global _service
    _service = Service(shell, fd, pe, spool)


def serve(request: Request) -> Reply:
    assert _service is not None, "this engine is not a PE"
    return _service.serve(request)
