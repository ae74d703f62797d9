"""The notebook's side of a post-mortem: it reads commands, and has a PE carry out each."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pgaslab.engine.messages import Debug
from pgaslab.errors import DeadlockError, MismatchError, PgasError, RunTimeoutError, lines
from pgaslab.lab.scheduler import Scheduler
from pgaslab.lab.screen import labelled
from pgaslab.lab.submission import RunRequest, Submission
from pgaslab.telemetry.tables import group_pes

COMMANDS = """\
w(here)           the frames, the newest last
u(p), d(own) [N]  go to an older or a newer frame
l(ist), ll        the lines around the frame's; its whole function or cell
a(rgs), v         its arguments; its variables
p, pp, whatis X   the value of X; laid out; its type. `source X` gives its text
X, !X             any other Python, in this frame
pe N              go to PE N
all X             do X on every PE, where it may be a collective
q(uit), c         leave"""

_LEAVING = ("q", "quit", "exit", "q()", "quit()", "exit()", "c", "cont", "continue")
_IN_C = (
    "{name} is in C, and a C program's stack is gone once it has ended. The error gave the PEs' "
    "lines. The program's global and static variables are as it left them: `%shmem_heap` lists "
    "them, and `%shmem_get NAME` reads each PE's. For a local variable, add a printf."
)


class Debugger:
    """Looks at the last failure in the life of a lab. One command may take `timeout` seconds."""

    def __init__(
        self, scheduler: Scheduler, perform: Callable[[RunRequest], Submission], timeout: float
    ) -> None:
        self._scheduler, self._perform, self._timeout = scheduler, perform, timeout
        self._pe = 0

    def interact(self, pe: int | None, commands: Iterable[str] | None) -> None:
        """Begin on `pe`, or else on one at fault. With no `commands`, ask for them."""
        if obstacle := self._obstacle():
            print(obstacle)
            return
        failure = self._scheduler.failure
        assert failure is not None
        self._pe = next(iter(failure.pes), 0) if pe is None else self._checked(pe)
        # So that `all` finds each PE in the frame where it stopped.
        self._ask("", None)
        print(self._open(self._pe))
        if commands is None:
            print("`h` lists the commands, `pe N` goes to another PE, and `q` leaves.")
        for line in self._typed() if commands is None else commands:
            if line.strip() in _LEAVING:
                return
            if text := self._obey(line.strip()):
                print(text)
            if self._scheduler.state != "ready":
                return

    def _obstacle(self) -> str:
        lab, failure = self._scheduler, self._scheduler.failure
        if lab.stopped:
            return "The lab has stopped, and its frames are gone."
        if lab.state == "busy":
            return "The PEs are running. Their frames can be looked at once the run has failed."
        if trouble := lab.trouble():
            return lines("The PEs cannot be asked for their frames.", trouble)
        if failure is None:
            return "There is no failure to look at. A cell's frames last until the PEs' next run."
        return _IN_C.format(name=failure.name.capitalize()) if failure.in_c else ""

    def _checked(self, pe: int) -> int:
        if not 0 <= operator.index(pe) < self._scheduler.n:
            raise ValueError(f"there is no PE {pe}: the PEs are 0 to {self._scheduler.n - 1}.")
        return operator.index(pe)

    def _typed(self) -> Iterator[str]:
        while True:
            try:
                yield input(f"(PE {self._pe}) ")
            except (EOFError, KeyboardInterrupt):
                return
            except NotImplementedError:
                print("This front end has no input box. Use lab.debug(pe, commands=[...]).")
                return

    def _obey(self, line: str) -> str:
        word, rest = [*line.split(None, 1), "", ""][:2]
        if not line or (word in ("h", "help", "?") and not rest.startswith("=")):
            return COMMANDS if line else ""
        if word == "pe" and rest.lstrip("-").isdecimal():
            try:
                self._pe = self._checked(int(rest))
            except ValueError as error:
                return f"*** {error}"
            return self._open(self._pe)
        if word == "all" and rest:
            return self._ask(rest, None)
        return self._ask(line, self._pe)

    def _open(self, pe: int) -> str:
        return f"PE {pe} {self._ask('', pe)}"

    def _ask(self, line: str, pe: int | None) -> str:
        """Have one PE answer while the others wait, or all of them."""
        request = RunRequest(
            Debug(line), origin=pe, trace=False, timeout=self._timeout, internal=True
        )
        try:
            answers: list[Any] = self._perform(request).values
        except (PgasError, KeyboardInterrupt) as error:
            return f"*** {self._scheduler.trouble() or self._why(error, pe)}"
        if pe is not None:
            return str(answers[pe])
        shared = group_pes(dict(enumerate(answers)))
        return lines(*(labelled(pes, text, False) for text, pes in shared.items() if text))

    def _why(self, error: BaseException, pe: int | None) -> str:
        if isinstance(error, KeyboardInterrupt):
            return "Interrupted. `q` leaves."
        if isinstance(error, RunTimeoutError):
            return f"Stopped after {self._timeout:g} s. `--timeout` gives a command longer."
        if isinstance(error, DeadlockError | MismatchError) and pe is not None:
            return (
                f"That waits for other PEs, and PE {pe} is doing it alone. Put `all` before a "
                "collective. For a shared array's values, write `A[:]`."
            )
        return f"{type(error).__name__}: {error}"
