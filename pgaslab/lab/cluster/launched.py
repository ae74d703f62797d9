"""Engines that mpiexec or srun starts, for a controller on this machine."""

from __future__ import annotations

import json
import math
import re
import resource
import sys
import time
from dataclasses import asdict
from typing import Any

from pgaslab.engine import link
from pgaslab.lab import reports
from pgaslab.lab.cluster import commands
from pgaslab.lab.cluster.crew import Crew, failure, require_alike
from pgaslab.lab.cluster.span import Span
from pgaslab.lab.engines import Deaths, Start
from pgaslab.lab.forkserver import ForkServer, environment
from pgaslab.lab.local import OwnCluster
from pgaslab.lab.options import Plan

#: From the launch, or from the end of the wait in a queue, until every rank has called.
_CALL_SECONDS = 60.0
_QUEUED = re.compile(r"job (\d+) queued")
_LEFT_THE_QUEUE = re.compile(r"job \d+ has been allocated")
_ROUTINE = re.compile(f"{_QUEUED.pattern}|{_LEFT_THE_QUEUE.pattern}|new CURVE credentials")
# Some launchers wait for ever for a rank that has given up, or a host that ssh has.
_RANK_FAILED = re.compile(r"^pgaslab: |execvp error", re.MULTILINE)
_SSH_FAILED = re.compile(
    r"^ssh: |Permission denied \(|Host key verification failed|^Connection closed by", re.MULTILINE
)


def _allow_connections(n: int) -> None:
    """The controller inherits our limit on open files, and each engine takes several of them."""
    needed = 8 * n + 256
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise failure(f"{n} PEs need {needed} open files, and `ulimit -Hn` here is {hard}.")
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


class Launched(Crew):
    """Each rank is a `keeper`, which calls in, is checked, and only then starts its engine."""

    def __init__(self, span: Span, plan: Plan, start: Start) -> None:
        self._keepers: dict[bytes, dict[str, Any]] = {}
        self._last_words = ""
        self._server: ForkServer | None = None
        self._cluster: OwnCluster | None = None
        self._program = commands.require(plan)
        super().__init__(span, plan, start)

    @property
    def deaths(self) -> Deaths:
        return {**self._deaths, **(self._server.deaths if self._server else {})}

    def epitaph(self) -> str:
        """What a dead engine last wrote, and what the launcher has to say."""
        said = reports.lines(self._last_words, self._server.log() if self._server else "")
        lines = [line for line in said.splitlines() if line.strip("-= ")]
        lines = [x for x in lines if not _ROUTINE.search(x)]
        return "\n".join(f"  {line}" for line in list(dict.fromkeys(lines))[-20:])

    def stop(self) -> None:
        super().stop()
        if (rest := self._cluster or self._server) is not None:
            rest.stop()

    def _muster(self) -> None:
        plan = self._plan
        names = [name for name, count in plan.shares.items() for _ in range(count)]
        self._names = dict(enumerate(names))
        self.ids = range(plan.n)
        _allow_connections(plan.n)
        board = self._open(commands.address_for(plan))
        self._server = ForkServer()
        cluster = self._cluster = OwnCluster(self._server, plan.n, board.ticket.address)
        cluster.start_engines(**self._launcher(board.ticket))
        self._call_the_roll()
        self._await(cluster.connection, 120, lambda: "its controller did not start.")
        for peer in self._keepers:
            board.tell(peer, cluster.connection()["engine"])
        client = self.client = cluster.connect()

        def late() -> str:
            slow = self._hosts_of(pe for pe in self.ids if pe not in client.ids)
            return f"the engines on {slow} did not reach the controller."

        self._await(lambda: len(client.ids) == plan.n, 120 + plan.n, late)
        self._greet()
        self._enlist(board, mpi=True)

    def _launcher(self, ticket: link.Ticket) -> dict[str, Any]:
        plan, variables = self._plan, environment()
        if plan.way == "slurm":
            command = commands.srun(plan, self._program)
        else:
            command = commands.mpiexec(plan, self._program, ticket.address, variables)
        return {
            "mpi_cmd": [command.program],
            "mpi_args": command.arguments,
            "engine_cmd": commands.rank_program(plan),
            "environment": variables
            | command.variables
            | {link.TICKET: json.dumps(asdict(ticket))},
        }

    def _call_the_roll(self) -> None:
        """Wait for every keeper, for as long as a queue takes, and refuse a host that is amiss."""
        began = since = time.monotonic()
        checked, due, waiting = 0, 0.0, ""
        while checked < self._plan.n:
            if (now := time.monotonic()) > due:
                # Asking is work for the scheduler, so the longer the wait, the less often.
                due = now + min(0.2 + (now - began) / 4, 30)
                waiting = self._queue()
            if waiting:
                since = now
                self._start.say(f"{waiting}, for {now - began:.0f} s. An interrupt gives it up.")
            elif now - since > _CALL_SECONDS + self._plan.n / 8:
                raise failure(self._silent(f" in {now - since:.0f} s"))
            elif now - since > 5:
                self._start.say(f"Waiting for {self._absent() or 'the PEs'} to answer.")
            self._await(lambda: time.monotonic() > now + 0.02, math.inf, str)
            for hello in list(self._keepers.values())[checked:]:
                checked += 1
                host = self._names.setdefault(hello["rank"], hello["host"])
                require_alike(host, hello["versions"])
                if not hello["mpi4py"]:
                    raise failure(f"{host} has no mpi4py in {sys.executable}.")
        self._start.say("")

    def _queue(self) -> str:
        said = self._server.log() if self._server else ""
        if self._plan.way != "slurm" or self._keepers or _LEFT_THE_QUEUE.search(said):
            return ""
        if job := _QUEUED.search(said):
            why = commands.queue_state(self._program, job[1])
            return f"Waiting in Slurm's queue as job {job[1]}" + f" ({why})" * bool(why)
        return "Waiting for Slurm to start a step" * ("creation temporarily disabled" in said)

    def _trouble(self) -> str:
        if len(self._keepers) >= self._plan.n or self._server is None:
            return super()._trouble()
        said, ended = self._server.log(), self._server.deaths.keys() - {"controller"}
        if ended or _SSH_FAILED.search(said) or _RANK_FAILED.search(said):
            # Time for the sound hosts to call, and for the rest of the complaint.
            deadline = time.monotonic() + 3
            while not self._blamed() and self._plan.shares and time.monotonic() < deadline:
                time.sleep(0.05)
            return self._silent("")
        return super()._trouble()

    def _absent(self) -> str:
        called = {hello["rank"] for hello in list(self._keepers.values())}
        return self._hosts_of(pe for pe in self._names if pe not in called)

    def _blamed(self) -> str:
        """The hosts that have not called and that the launcher's complaint names."""
        words = set(re.findall(r"[\w.-]*\w", self.epitaph()))
        return ", ".join(x for x in self._absent().split(", ") if x.rpartition("@")[2] in words)

    def _silent(self, when: str) -> str:
        hosts = self._blamed() or self._absent()
        launcher = self._program.rpartition("/")[2]
        what = f"no PE started on {hosts}{when}" if hosts else f"{launcher} failed{when}"
        said = self.epitaph()
        cure = ""
        if hosts and (_SSH_FAILED.search(self._server.log() if self._server else "") or not said):
            cure = f"`ssh {hosts.partition(',')[0]} true` must work here, and ask nothing."
        return reports.lines(f"{what}." + f" {launcher} said:" * bool(said), said, cure)

    def _on_news(self, peer: bytes, kind: str, *details: Any) -> None:
        if kind == "keeper":
            self._keepers[peer] = details[0]
        elif kind == "died" and not self.layout.seats:
            self._last_words = self._last_words or details[2]
        super()._on_news(peer, kind, *details)
