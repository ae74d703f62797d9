"""`Lab`: some PEs, their heaps, and all that can be done with them from Python."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from pgaslab import seeds
from pgaslab.engine import context
from pgaslab.engine.messages import Lookup
from pgaslab.lab import requests
from pgaslab.lab.data import LabData
from pgaslab.lab.debugger import Debugger
from pgaslab.lab.feed import Feed
from pgaslab.lab.options import NAMES, config_of, updated
from pgaslab.lab.requests import NotebookCell
from pgaslab.lab.runner import LabRunner
from pgaslab.lab.scheduler import LabStoppedError, Scheduler, idle_limit
from pgaslab.lab.status import Status
from pgaslab.lab.stepping import SteppedRun
from pgaslab.lab.submission import RunFuture, RunRequest, Submission
from pgaslab.results.run import Run
from pgaslab.units import counted, format_size, parse_size

if TYPE_CHECKING:
    import pandas as pd

    from pgaslab.models.memory.program import Litmus
    from pgaslab.results.models import FalseSharing, Trials
    from pgaslab.results.studies import Pairs, Roofline
    from pgaslab.results.sweep import Sweep


class Lab(LabData):
    """`n` PEs, each with a symmetric heap, started at once: on this machine unless told otherwise.

    `n` is 4, or as many as the hosts' slots, the allocation, the profile or the client gives.

    `heap` is the most that each PE may allocate: bytes, or text such as "512M" or "2 GiB". By
    default it is as much as the machine has; memory is only taken as arrays are allocated.

    `bind` is "core", "socket" or "none". `emulate="latency=20us,bandwidth=1GB/s"` delays remote
    operations on this machine as that network would.

    For other hosts, give one of these:

    - `hosts` ("a,b" or "a:4,b:4"), `hostfile`, or just `launcher="mpi"`, to start with mpiexec.
    - `launcher="slurm"`, with any of `nodes`, `pes_per_node`, `partition`, `account` and `time`.
      An allocation that this process is in is reused.
    - `ipp_profile`, the name of an ipyparallel profile whose cluster is to be started.
    - `client`, an `ipyparallel.Client` whose engines are running. They outlive the lab.

    With mpiexec and Slurm, `setup` is shell lines to run before each PE, and `launcher_args` more
    arguments for the launcher. `address` is this machine's, if the other hosts need telling.

    `stop()` ends the lab. So does leaving a `with` block, dropping the last reference to it, or
    the end of this process.
    """

    def __init__(
        self,
        n: int | None = None,
        *,
        heap: int | str | None = None,
        bind: str | None = None,
        emulate: str | None = None,
        launcher: str | None = None,
        hosts: str | Sequence[str] | Mapping[str, int] | None = None,
        hostfile: str | os.PathLike[str] | None = None,
        ipp_profile: str | None = None,
        client: Any = None,
        nodes: int | None = None,
        pes_per_node: int | None = None,
        partition: str | None = None,
        account: str | None = None,
        time: int | str | None = None,
        setup: str | Sequence[str] | None = None,
        launcher_args: str | Sequence[str] | None = None,
        address: str | None = None,
    ) -> None:
        given = locals()
        self._options: dict[str, Any] = {}
        self._feed = Feed(self._new_life({name: given.pop(name) for name in NAMES}))
        # It would hold `self`, and a lab is to stop as soon as its last reference goes.
        given.clear()
        self._scheduler.start()

    @property
    def n(self) -> int:
        """The number of PEs."""
        return self._scheduler.n

    @property
    def pids(self) -> list[int]:
        """Each PE's process id, on its own host."""
        return list(self._scheduler.pids)

    @property
    def placement(self) -> pd.DataFrame:
        """A row for each PE: `pe, host, cores, numa, pid`. `cores` are those it may run on."""
        import pandas as pd

        bindings = zip(self._scheduler.job_map.bindings, self.pids, strict=True)
        rows = [(pe, at.host, at.cores, at.numa, pid) for pe, (at, pid) in enumerate(bindings)]
        return pd.DataFrame(rows, columns=["pe", "host", "cores", "numa", "pid"])

    @property
    def client(self) -> Any:
        """The `ipyparallel.Client`. Engine ids are PE numbers, and engines have the PEs' names."""
        with self._scheduler.host(use=True):
            return self._scheduler.engines.client

    @property
    def last_run(self) -> Run | None:
        """The latest run to have ended, well or badly."""
        return self._scheduler.last_run

    @property
    def status(self) -> Status:
        """What the lab is doing. It prints as `%pgas status` does."""
        return Status(self._scheduler)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that this lab was asked for with, as its restarts have left them."""
        return dict(self._options)

    def matches(self, n: int | None = None, **options: Any) -> bool:
        """Whether `restart` with these arguments would give a lab like this one."""
        if n in (None, self.n) and not options:
            return True
        asked, has = config_of(updated(self._options, {"n": n, **options})), self._scheduler.config
        heaps = {
            None if config.heap is None else parse_size(config.heap) for config in (asked, has)
        }
        return replace(asked, n=asked.n or self.n) == replace(has, n=self.n) and len(heaps) == 1

    def run(
        self,
        code: str | Callable[..., Any] | NotebookCell,
        *args: Any,
        trace: bool = True,
        check: bool = False,
        watch: bool = False,
        shake: int | None = None,
        timeout: float | None = None,
        events: int | None = None,
        lang: str = "python",
        cflags: str | Sequence[str] = (),
    ) -> Run:
        """Run source text, or call `code(*args)`, on every PE, and wait for the end.

        `np`, `shmem`, `upc`, `jit`, `me` and `npes` are defined, and names last. A function
        sees those names too. What the PEs print is shown as it comes. `trace=False` records no
        single transfers, `events` is the most to keep (2**20 by default, at 64 bytes each), and
        `timeout` is in seconds. `check=True` looks for races: see `Run.findings`.
        `watch=True` has the affinity map mark plain NumPy reads and writes too, at a cost in time.

        `shake` is a seed. Transfers are then delayed and reordered as far as the standards allow,
        and the PEs take turns in an order that the seed picks. So a missing `fence` or a lost
        update gives a wrong answer, and the same one each time.

        With `lang="c"` or `"c++"` the text is compiled, with `cflags`, and its `main` gets `args`.
        If it has no `main`, later Python code on the PEs can call its functions.

        A failed run raises a `PgasError`, and an interrupt stops the PEs and raises
        `KeyboardInterrupt`. The variables and the heap stay.
        """
        how = {"events": events, "check": bool(check), "watch": bool(watch), "shake": shake}
        request = requests.for_code(code, args, trace, timeout, lang, cflags, **how)
        seeds.announce(request.shake, in_cell=isinstance(code, NotebookCell))
        run = self._perform(request).run
        assert run is not None
        if not callable(code):
            again = partial(requests.for_code, code=code, args=args, lang=lang, cflags=cflags)
            requests.made_by[run] = again
        return run

    def submit(
        self,
        code: str | Callable[..., Any] | NotebookCell,
        *args: Any,
        trace: bool = True,
        check: bool = False,
        watch: bool = False,
        shake: int | None = None,
        timeout: float | None = None,
        events: int | None = None,
        lang: str = "python",
        cflags: str | Sequence[str] = (),
        step: bool = False,
    ) -> RunFuture:
        """As `run`, but return at once with a future of the `Run`, and print nothing.

        Runs take their turns in order. Meanwhile `get`, `put` and `atomic` work, so a wait for a
        flag is not taken for a deadlock. The future's `cancel()` stops the run.

        With `step`, the PEs are held after each barrier. The future's `wait()` returns when they
        are, `step()` takes them to the next barrier, and `resume()` lets them run to the end.
        """
        how = {
            "events": events,
            "check": bool(check),
            "watch": bool(watch),
            "shake": shake,
            "background": True,
        }
        request = requests.for_code(code, args, trace, timeout, lang, cflags, **how)
        if step and isinstance(code, NotebookCell):
            self._scheduler.refuse_if_stepping()
        return self._submit(request, step)

    def debug(
        self,
        pe: int | None = None,
        *,
        commands: str | Sequence[str] | None = None,
        timeout: float = 10,
    ) -> None:
        """Look at the frames that the last failed run left on `pe`, by default on one at fault.

        It asks for pdb's commands, such as `where`, `up` and `p x`, or takes them from `commands`,
        a list or lines of text. One that takes over `timeout` seconds is stopped. The frames last
        until the next run. An experiment's first failed point is run again for them.
        """
        seconds, failure = requests.seconds_of(timeout), self._scheduler.failure
        commands = commands.splitlines() if isinstance(commands, str) else commands
        again = failure.again if failure and self._scheduler.state == "ready" else None
        with (again or nullcontext)(self) as lab:
            if lab is not None:
                Debugger(lab._scheduler, lab._perform, seconds).interact(pe, commands)

    def look_up(self, question: Callable[..., Any], *args: Any, timeout: float) -> list[Any] | None:
        """Give each PE's `question(names, *args)`, for Tab and `?`. It is imported by name.

        This makes no `Run` and never waits behind one: None means that the PEs cannot answer now.
        """
        if self._scheduler.state != "ready":
            return None
        submission = Submission(RunRequest(Lookup(question, args), trace=False, internal=True))
        deadline = monotonic() + timeout
        try:
            with suppress(LabStoppedError):
                self._scheduler.enqueue(submission)
                while not submission.done and submission.changed.wait(deadline - monotonic()):
                    submission.changed.clear()
        finally:
            if not submission.done:
                submission.interrupt()
        return submission.values if submission.done and submission.error is None else None

    def bandwidth(
        self, *, on_start: Callable[[Sweep], object] | None = None, **options: Any
    ) -> Sweep:
        """Measure delivered puts and gets from 8 bytes to 64 MiB, beside a local copy.

        The options are `ops`, `sizes`, `pairs`, `repeats`, `buffers`, `routines`, `loop`,
        `strides`, `together`, `both_ways`, `windows`, `label` and `progress`: see
        `pgaslab.measure.sweep.measure`. Open bandwidth views draw it as it goes. `on_start` gets
        the sweep while it is still empty: `on_start=views.bandwidth` gives it a view of its own.
        """
        from pgaslab.analysis.latency import of_sweep
        from pgaslab.measure.sweep import measure

        def start(sweep: Sweep) -> None:
            self._feed.sweeps.append(sweep)
            if on_start is not None:
                on_start(sweep)

        sweep = measure(self._runner(), start, **options)
        self._scheduler.curve = of_sweep(sweep.data, sweep.machine) or self._scheduler.curve
        return sweep

    def pairs(
        self,
        *,
        size: int | str = "1M",
        pes: Sequence[int] | None = None,
        repeats: int = 9,
        label: str = "",
        progress: bool = True,
    ) -> Pairs:
        """Measure delivered puts between every two PEs, or every two of `pes`, for heat maps.

        8 bytes give the latency, and `size` bytes the rate. Meanwhile each PE is held on one
        hardware thread, and the maps are ordered by host, NUMA node and shared cache.
        """
        from pgaslab.measure.studies import pairs

        return pairs(self._runner(), size, pes, repeats, label, progress)

    def roofline(
        self,
        *,
        size: int | str | None = None,
        pes: int | Sequence[int] | None = None,
        repeats: int = 9,
        label: str = "",
        progress: bool = True,
    ) -> Roofline:
        """Measure STREAM's loops and the peak arithmetic rate, on each number of PEs in `pes`.

        That is by default 1 to all, doubling if there are over 8. `size` is the bytes of each of a
        PE's three arrays: by default enough that each is four times the caches. The result's
        `place` puts your own kernel under the roofs.
        """
        from pgaslab.measure.studies import roofline

        return roofline(self._runner(), size, pes, repeats, label, progress)

    def litmus(self, program: Litmus | str, *, trials: int = 100_000, seconds: float = 4) -> Trials:
        """Try a litmus program on the real CPU, and set what it did beside the models' verdicts.

        `program` is from `pgaslab.models.litmus`, or is a text for it, such as "SB". It runs as
        machine code on the first PEs: `trials` times as written, and as often with a fence between
        every two accesses, or until about `seconds` have passed. The heap is left as it was.
        """
        from pgaslab.measure.litmus import measure

        return measure(self._runner(), program, trials, seconds)

    def false_sharing(
        self,
        spacings: Sequence[int] = (8, 16, 32, 64, 128, 256),
        *,
        pes: int | None = None,
        updates: int = 20_000,
        repeats: int = 25,
        line_bytes: int | None = None,
    ) -> FalseSharing:
        """Time counters that are each of `spacings` bytes apart, beside MESI's invalidations.

        Each of `pes` PEs, by default as many as have a core, makes `updates` atomic adds to a
        counter of its own in PE 0's memory, in a compiled loop, for `repeats` rounds. The model's
        `line_bytes` are this machine's, or 64 if it does not say. The heap is left as it was.
        """
        from pgaslab.measure.sharing import measure

        return measure(self._runner(), spacings, pes, updates, repeats, line_bytes)

    def restart(self, n: int | None = None, **options: Any) -> None:
        """Replace the PEs with fresh ones: their variables and heaps are lost.

        The options are `Lab`'s. What is not given stays as it was, as far as it applies:
        `launcher="local"` comes back to this machine, and `emulate="none"` ends an emulation.
        If an option is refused, the lab is left alone.
        """
        self._feed._move_to(self._new_life({"n": n, **options}))

    def stop(self) -> None:
        """End the PEs and free their heaps. Stopping twice is harmless."""
        self._scheduler.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        heap = format_size(self._scheduler.heap_bytes)
        pes = counted(self.n, "PE") + self._scheduler.job_map.phrase()
        return f"<Lab of {pes}, heap {heap}: {self._scheduler.state}>"

    @property
    def _scheduler(self) -> Scheduler:
        return self._feed._scheduler

    def _source(self) -> Feed:
        """What a view of the lab reads."""
        return self._feed

    def _runner(self) -> LabRunner:
        """What a measurement runs on."""
        return LabRunner(self._scheduler, self._perform, self._submit)

    def _new_life(self, changes: dict[str, Any]) -> Scheduler:
        options = updated(self._options, changes)
        scheduler = Scheduler(config_of(options), idle_limit())
        self._options = options
        self._environment = context.begin(inherited="client" not in options)
        if hasattr(self, "_finaliser"):
            self._finaliser.detach()
        self._finaliser: weakref.finalize[Any, Any] = weakref.finalize(self, scheduler.stop, False)
        return scheduler

    def _submission(self, request: RunRequest) -> Submission:
        return Submission(replace(request, context=context.capture(self._environment)))

    def _perform(self, request: RunRequest) -> Submission:
        submission = self._submission(request)
        self._scheduler.perform(submission)
        if submission.error is not None:
            raise submission.error from None
        return submission

    def _submit(self, request: RunRequest, step: bool = False) -> RunFuture:
        submission = self._submission(request)
        future = (SteppedRun if step else RunFuture)(submission, self)
        self._scheduler.enqueue(submission)
        return future


_current: Lab | None = None


def current() -> Lab | None:
    """The lab that the magics use, or None if they have none."""
    return _current


def set_current(lab: Lab | None) -> None:
    """Have the magics use `lab`."""
    global _current
    _current = lab
