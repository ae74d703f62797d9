"""Engines that the lab does not start itself: a client's, or those of a site's profile."""

from __future__ import annotations

import json
import math
import os
import sys
import time
import warnings
from pathlib import Path

from pgaslab.engine import member
from pgaslab.lab import reports
from pgaslab.lab.cluster import commands
from pgaslab.lab.cluster.crew import Crew, failure
from pgaslab.lab.cluster.span import Span
from pgaslab.lab.engines import Deaths, Start
from pgaslab.lab.forkserver import ForkServer, environment
from pgaslab.lab.options import ONLY_ONCE, Plan


class Borrowed(Crew):
    """The engines of the user's client, which go on running after the lab."""

    owned = False

    def _muster(self) -> None:
        self.client = self._plan.client
        self._adopt()

    def _adopt(self) -> None:
        self.ids = list(self.client.ids)
        n = len(self.ids)
        self._greet()
        surveys = self._on_each([member.survey] * n, "answer")
        hosts = list(dict.fromkeys(survey.host for survey in surveys))
        mpi = n > 1 and all(survey.ranks == n for survey in surveys)
        if any(survey.taken for survey in surveys):
            raise failure(ONLY_ONCE)
        if len(hosts) > 1 and not mpi:
            raise failure(
                f"the engines on {', '.join(hosts)} are not the {n} ranks of one MPI job, so they "
                'cannot reach each other. Start them with engines="mpi", or with srun.'
            )
        if hosts != [os.uname().nodename] and not self.client.curve_serverkey:
            warnings.warn(
                "this client's traffic to its controller is not encrypted. Start the cluster "
                "with IPP_ENABLE_CURVE=1 in the environment.",
                stacklevel=1,
            )
        self._enlist(self._open(self._plan.address or commands.address_towards(hosts)), mpi)


class FromProfile(Borrowed):
    """The cluster that a profile describes. It ends with the lab."""

    owned = True

    def __init__(self, span: Span, plan: Plan, start: Start) -> None:
        self._server = ForkServer()
        super().__init__(span, plan, start)

    @property
    def deaths(self) -> Deaths:
        return {**self._deaths, **self._server.deaths}

    def epitaph(self) -> str:
        return "\n".join(f"  {line}" for line in self._server.log().splitlines()[-20:])

    def stop(self) -> None:
        if self.client is not None:
            self.client.close(linger=0)
        super().stop()
        self._server.stop()

    def _muster(self) -> None:
        from pgaslab.lab.launchers import LabClient

        profile, began = str(self._plan.profile), time.monotonic()
        name = os.path.basename(profile).removeprefix("profile_")
        path = Path(self._server.directory, "client.json")
        program = [sys.executable, "-P", "-m", "pgaslab.engine.site_cluster"]
        words = [*program, profile, str(self._plan.n), str(path)]
        self._server.launch(f"profile {name}", words, environment(), linger=0, patience=30)

        def waiting(ready: bool, what: str) -> bool:
            # A profile does not tell whether it is in a queue, so there is no time limit.
            if (waited := time.monotonic() - began) > 5:
                self._start.say(
                    reports.lines(
                        f"Waiting for {what} of profile {name}, for {waited:.0f} s.",
                        "It may be in a queue. An interrupt gives it up.",
                    )
                )
            return ready

        self._await(lambda: waiting(path.exists(), "the controller"), math.inf, str)
        n, connection = json.loads(path.read_text())
        directory = self._server.directory
        client = self.client = LabClient(
            connection, profile_dir=directory, ipython_dir=directory, timeout=60
        )
        self._await(
            lambda: waiting(len(client.ids) >= n, f"{n - len(client.ids)} of the {n} engines"),
            math.inf,
            str,
        )
        self._start.say("")
        self._adopt()
