"""Engines that mpiexec or srun starts, for a controller on this machine."""

from __future__ import annotations

import json
import re
import sys
import time
from dataclasses import asdict
from functools import partial
from typing import Any

from pgaslab.errors import lines
from pgaslab.lab.cluster import commands
from pgaslab.lab.cluster.engine_set import STEP_SECONDS, EngineSet, require_alike
from pgaslab.lab.cluster.proxy import MultiHostProxy
from pgaslab.lab.options import LabConfig
from pgaslab.launch import ipp
from pgaslab.launch.engines import Start, start_failure
from pgaslab.launch.processes import Processes, environment
from pgaslab.launch.remote import link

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


class Launched(EngineSet):
    """Each rank is a wrapper, which reports, is checked, and only then starts its engine."""

    def __init__(self, hosts: MultiHostProxy, config: LabConfig, start: Start) -> None:
        super().__init__(hosts, config, start)
        self._wrappers: dict[bytes, dict[str, Any]] = {}
        #: What the first engine that died during the start had written.
        self._engine_log = ""
        self._program = commands.require(config)

    def launcher_log(self) -> str:
        said = lines(self._engine_log, self._log()).splitlines()
        notable = (line for line in said if line.strip("-= ") and not _ROUTINE.search(line))
        return "\n".join(f"  {line}" for line in list(dict.fromkeys(notable))[-20:])

    def _log(self) -> str:
        return self._processes.log() if self._processes else ""

    def start(self) -> None:
        config = self._config
        names = [name for name, count in config.shares.items() for _ in range(count)]
        self._names = dict(enumerate(names))
        self.ids = range(config.n)
        router = self._open(commands.address_for(config))
        processes = self._processes = Processes()
        processes.start_controller(router.ticket.address)
        self._start_ranks(processes, router.ticket)
        from pgaslab.launch.ipp.client import connect_to_own

        self._await_wrappers()
        connection = partial(ipp.connection_info, processes.directory)
        self._await(connection, 120, lambda: "its controller did not start.")
        details = connection() or {}
        for peer in self._wrappers:
            router.tell(peer, details["engine"])
        client = self.client = connect_to_own(processes, config.n)

        def late() -> str:
            slow = self._hosts_of(pe for pe in self.ids if pe not in client.ids)
            return f"the engines on {slow} did not reach the controller."

        self._await(lambda: client.count_engines() == config.n, 120 + config.n, late)
        self._greet(STEP_SECONDS)
        self._make_pes(router, mpi=True)

    def _start_ranks(self, processes: Processes, ticket: link.Ticket) -> None:
        config, variables = self._config, environment()
        if config.way == "slurm":
            command = commands.srun(config, self._program)
        else:
            command = commands.mpiexec(config, self._program, ticket.address, variables)
        words = [
            self._program,
            "-n",
            str(config.n),
            *command.arguments,
            *commands.rank_program(config),
        ]
        variables |= command.variables | {link.TICKET: json.dumps(asdict(ticket))}
        processes.start_launcher(words, variables)

    def _await_wrappers(self) -> None:
        """Wait for every wrapper, for as long as a queue takes, and refuse a host that is amiss."""
        began = since = time.monotonic()
        checked, due, waiting = 0, 0.0, ""
        while checked < self._config.n:
            if (now := time.monotonic()) > due:
                # Asking is work for the scheduler, so the longer the wait, the less often.
                due = now + min(0.2 + (now - began) / 4, 30)
                waiting = self._queue()
            if waiting:
                since = now
                self._start.status = (
                    f"{waiting}, for {now - began:.0f} s. An interrupt gives it up."
                )
            elif now - since > _CALL_SECONDS + self._config.n / 8:
                raise start_failure(self._no_start(f" in {now - since:.0f} s"))
            elif now - since > 5:
                self._start.status = f"Waiting for {self._absent() or 'the PEs'} to answer."
            self._await(lambda: time.monotonic() > now + 0.02)
            for hello in list(self._wrappers.values())[checked:]:
                checked += 1
                host = self._names.setdefault(hello["rank"], hello["host"])
                require_alike(host, hello["versions"])
                if not hello["mpi4py"]:
                    raise start_failure(f"{host} has no mpi4py in {sys.executable}.")
        self._start.status = ""

    def _queue(self) -> str:
        said = self._log()
        if self._config.way != "slurm" or self._wrappers or _LEFT_THE_QUEUE.search(said):
            return ""
        if job := _QUEUED.search(said):
            waiting = f"Waiting in Slurm's queue as job {job[1]}"
            why = commands.queue_state(self._program, job[1])
            return f"{waiting} ({why})" if why else waiting
        step_is_held = "creation temporarily disabled" in said
        return "Waiting for Slurm to start a step" if step_is_held else ""

    def _fault(self) -> str:
        if len(self._wrappers) >= self._config.n or self._processes is None:
            return super()._fault()
        said, ended = self._log(), self._processes.deaths().keys() - {"controller"}
        if ended or _SSH_FAILED.search(said) or _RANK_FAILED.search(said):
            # Time for the sound hosts to call, and for the rest of the complaint.
            deadline = time.monotonic() + 3
            while not self._blamed() and self._config.shares and time.monotonic() < deadline:
                time.sleep(0.05)
            return self._no_start("")
        return super()._fault()

    def _absent(self) -> str:
        called = {hello["rank"] for hello in list(self._wrappers.values())}
        return self._hosts_of(pe for pe in self._names if pe not in called)

    def _blamed(self) -> str:
        """The hosts that have not called and that the launcher's complaint names."""
        words = set(re.findall(r"[\w.-]*\w", self.launcher_log()))
        return ", ".join(x for x in self._absent().split(", ") if x.rpartition("@")[2] in words)

    def _no_start(self, when: str) -> str:
        hosts = self._blamed() or self._absent()
        launcher = self._program.rpartition("/")[2]
        what = f"no PE started on {hosts}{when}" if hosts else f"{launcher} failed{when}"
        said = self.launcher_log()
        cure = ""
        if hosts and (_SSH_FAILED.search(self._log()) or not said):
            cure = f"`ssh {hosts.partition(',')[0]} true` must work here, and ask nothing."
        return lines(f"{what}. {launcher} said:" if said else f"{what}.", said, cure)

    def _on_message(self, peer: bytes, kind: str, *details: Any) -> None:
        if kind == "wrapper":
            self._wrappers[peer] = details[0]
        elif kind == "died" and not self.job_map.bindings:
            self._engine_log = self._engine_log or details[2]
        super()._on_message(peer, kind, *details)
