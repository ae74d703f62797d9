"""Engines that the lab does not start itself: a client's, or those of a site's profile."""

from __future__ import annotations

import json
import os
import time
import warnings
from functools import partial
from pathlib import Path

from pgaslab.errors import lines
from pgaslab.lab.cluster import commands
from pgaslab.lab.cluster.engine_set import STEP_SECONDS, EngineSet, require_alike
from pgaslab.lab.options import ONLY_ONCE
from pgaslab.launch.engines import start_failure
from pgaslab.launch.processes import Processes
from pgaslab.launch.remote import joining

# Source text, since an engine's pgaslab may be missing or of another version.
_VERSIONS = """(lambda: (
    __import__("socket").gethostname(),
    __import__("importlib.util").util.find_spec("pgaslab")
    and getattr(__import__("pgaslab"), "__version__", "?"),
    "%d.%d" % __import__("sys").version_info[:2],
))()"""


class Borrowed(EngineSet):
    """The engines of the user's client, which go on running after the lab."""

    owned = False

    def start(self) -> None:
        self.client = self._config.client
        self._adopt()

    def _adopt(self) -> None:
        self.ids = list(self.client.ids)
        n = len(self.ids)
        self._greet(STEP_SECONDS)
        versions = self._on_each([partial(eval, _VERSIONS, {})] * n, "answer")
        for k, (host, ours, python) in enumerate(versions):
            self._names[k] = host
            package = f"pgaslab {ours}" if ours else "no pgaslab"
            require_alike(host, f"{package} on Python {python}")
        surveys = self._on_each([joining.survey] * n, "answer")
        hosts = list(dict.fromkeys(self._names.values()))
        # Where the launcher states no size, MPI is asked if the engines cannot do without it.
        sizes = (n, None) if len(hosts) > 1 else (n,)
        mpi = n > 1 and all(survey.ranks in sizes for survey in surveys)
        if any(survey.taken for survey in surveys):
            raise start_failure(ONLY_ONCE)
        if len(hosts) > 1 and not mpi:
            raise start_failure(
                f"the engines on {', '.join(hosts)} are not the {n} ranks of one MPI job, so they "
                'cannot reach each other. Start them with engines="mpi", or with srun.'
            )
        if hosts != [os.uname().nodename] and not self.client.curve_serverkey:
            warnings.warn(
                "this client's traffic to its controller is not encrypted. Start the cluster "
                "with IPP_ENABLE_CURVE=1 in the environment.",
                stacklevel=1,
            )
        self._make_pes(self._open(self._config.address or commands.address_towards(hosts)), mpi)


class FromProfile(Borrowed):
    """The cluster that a profile describes. It ends with the lab."""

    owned = True

    def launcher_log(self) -> str:
        log = self._processes.log() if self._processes else ""
        return "\n".join(f"  {line}" for line in log.splitlines()[-20:])

    def start(self) -> None:
        profile, began = str(self._config.profile), time.monotonic()
        name = os.path.basename(profile).removeprefix("profile_")
        processes = self._processes = Processes()
        path = Path(processes.directory, "client.json")
        processes.start_profile(f"profile {name}", profile, self._config.n, str(path))
        from pgaslab.launch.ipp.client import LabClient

        def waiting(ready: bool, what: str) -> bool:
            # A profile does not tell whether it is in a queue, so there is no time limit.
            if (waited := time.monotonic() - began) > 5:
                self._start.status = lines(
                    f"Waiting for {what} of profile {name}, for {waited:.0f} s.",
                    "It may be in a queue. An interrupt gives it up.",
                )
            return ready

        self._await(lambda: waiting(path.exists(), "the controller"))
        n, connection = json.loads(path.read_text())
        client = self.client = LabClient(connection, processes.directory)
        self._await(
            lambda: waiting(client.count_engines() >= n, f"{n - len(client.ids)} of {n} engines")
        )
        self._start.status = ""
        self._adopt()
