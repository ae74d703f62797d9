"""A login node and three test hosts, with real ssh and Slurm daemons. They need root."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from pathlib import Path

import pytest

from tests.hosts import FRONT, Hosts, why_not

SBIN = os.environ["PATH"] + ":/usr/sbin"
#: The silence after which these tests' labs give a host up.
LOST_SECONDS = 4

SSHD = """
HostKey {0}/host
AuthorizedKeysFile {0}/user.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
AddressFamily inet
"""
SSH = """
IdentityFile {0}/user
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {0}/known_hosts
StrictHostKeyChecking yes
"""
SLURM = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool-%n
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node[1-2] CPUs=2
PartitionName=one Nodes=node1 Default=YES
PartitionName=both Nodes=node[1-2]
PartitionName=closed Nodes=node1 State=DOWN
"""
NOTEBOOK = """
import pickle, sys, time
from multiprocessing.connection import Connection
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
line = Connection(int(sys.argv[1]))
shell = InteractiveShell.instance()
shell.showtraceback = lambda *_, **__: None
shell.run_cell("import pgaslab, numpy as np, os, time\\n%load_ext pgaslab")
for source in iter(line.recv, None):
    with capture_output() as shown:
        done = shell.run_cell(source, store_history=True)
    error = done.error_before_exec or done.error_in_exec
    error = error and (type(error).__name__, str(error), list(getattr(error, "pes", ())))
    line.send_bytes(pickle.dumps((done.result, shown.stdout + shown.stderr, error)))
"""


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@dataclass
class Outcome:
    value: object
    text: str
    kind: str = ""
    message: str = ""
    pes: tuple = ()


class Notebook:
    """An IPython shell on the login node, with pgaslab loaded."""

    def __init__(self, site, before=(), **variables):
        self._line, theirs = Pipe()
        words = [*site.hosts.on(), *before, sys.executable, "-c", NOTEBOOK, str(theirs.fileno())]
        self.process = subprocess.Popen(
            words, pass_fds=[theirs.fileno()], env=site.environment | variables
        )
        theirs.close()

    def send(self, source):
        self._line.send(source)

    def outcome(self):
        # A test's time limit does not cover its fixtures once it has expired.
        assert self._line.poll(300), "the cell never ended"
        value, text, error = pickle.loads(self._line.recv_bytes())
        return Outcome(value, text, *(error or ()))

    def attempt(self, source):
        self.send(source)
        return self.outcome()

    def __call__(self, source):
        """Run a cell that must succeed."""
        outcome = self.attempt(source)
        assert not outcome.kind, f"{outcome.kind}: {outcome.message}"
        return outcome

    def close(self):
        self.process.kill()
        self.process.wait()
        self._line.close()


class Site:
    """node1 and node2 run sshd, and node3 runs nothing. Each has a temporary folder of its own."""

    until = staticmethod(until)

    def __init__(self, hosts):
        self.hosts, self.folder = hosts, hosts.directory
        ours = {k: v for k, v in hosts.environment().items() if not k.startswith("HYDRA_")}
        self.environment = ours | {
            "TMPDIR": "/dev/shm",
            "IPYTHONDIR": str(self.folder / "ipython"),
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXTRA_ARGS": f"-F {self.folder}/ssh_config",
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "PGASLAB_LOST_SECONDS": str(LOST_SECONDS),
        }
        self._daemons = []

    def run(self, host, *words, **options):
        words = [*self.hosts.on(host), *map(str, words)]
        return subprocess.run(
            words, env=self.environment, capture_output=True, text=True, **options
        )

    def daemon(self, host, program, *arguments):
        words = [*self.hosts.on(host), needed(program), *map(str, arguments)]
        with open(self.folder / f"{program}-{host}.log", "w") as log:
            quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._daemons.append(subprocess.Popen(words, env=self.environment, **quiet))

    def start_sshd(self):
        for key in ("host", "user"):
            words = [needed("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(words, check=True)
        (self.folder / "known_hosts").write_text("* " + (self.folder / "host.pub").read_text())
        (self.folder / "sshd_config").write_text(SSHD.format(self.folder))
        (self.folder / "ssh_config").write_text(SSH.format(self.folder))
        for host in self.hosts.names[:2]:
            self.run(host, "sh", "-c", "mount -t tmpfs run /run && mkdir /run/sshd", check=True)
            self.daemon(host, "sshd", "-D", "-e", "-f", self.folder / "sshd_config")
        for host in self.hosts.names[:2]:
            ssh = ("ssh", "-F", self.folder / "ssh_config", host, "hostname")
            assert until(lambda: self.run(FRONT, *ssh).stdout.strip() == host)  # noqa: B023

    def start_slurm(self):
        folder = self.folder
        (folder / "slurm.conf").write_text(SLURM.format(folder))
        # No plug-in here uses control groups, and naming a kind spares slurmd the search for them.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").write_bytes(os.urandom(64))
        files = (f"--{k}-file={folder}/munge.{k}" for k in ("key", "pid", "seed"))
        self.daemon("node1", "munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        assert until((folder / "munge.socket").exists)
        self.daemon("node1", "slurmctld", "-D")
        for host in self.hosts.names[:2]:
            self.daemon(host, "slurmd", "-D", "-N", host)
        idle = ("sinfo", "--noheader", "--partition=both", "--format=%T %D")
        assert until(lambda: self.run(FRONT, *idle).stdout.split() == ["idle", "2"], 60)

    def jobs(self):
        return self.run(FRONT, "squeue", "--noheader", "--format=%j %T").stdout.splitlines()

    def leftovers(self):
        """The processes and temporary files that labs have left on any host."""
        found = []
        for host in (FRONT, *self.hosts.names):
            files = self.run(host, "ls", "/dev/shm").stdout.split()
            found += [f"{host}: {name}" for name in files if name.startswith("pgaslab")]
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                words = (entry / "cmdline").read_text().replace("\0", " ")
                ours = str(self.folder) in (entry / "environ").read_text(errors="replace")
            except OSError:
                continue
            # ssh hands on no variables, so Hydra's helpers are known by their host.
            if ours and any(x in words for x in ("pgaslab.", "ipyparallel", "mpiexec", "ssh -")):
                found.append(words[:200])
        for host in self.hosts.names:
            found += [x for x in self.hosts.processes(host).values() if "hydra" in x]
        return found

    def assert_clean(self):
        until(lambda: not self.leftovers())
        assert self.leftovers() == []

    def close(self):
        self.hosts.close()
        for daemon in self._daemons:
            daemon.wait(30)


def needed(program):
    return shutil.which(program, path=SBIN) or pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="session")
def site():
    if why := why_not():
        pytest.skip(why)
    site = Site(Hosts(3))
    try:
        site.start_sshd()
        yield site
    finally:
        site.close()


@pytest.fixture(scope="session")
def slurm(site):
    site.start_slurm()
    return site


@pytest.fixture(scope="session")
def open_notebook(site):
    return lambda *arguments, **variables: Notebook(site, *arguments, **variables)


@pytest.fixture
def notebook(open_notebook):
    notebook = open_notebook()
    yield notebook
    notebook.close()
