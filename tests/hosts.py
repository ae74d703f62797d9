"""Test hosts: namespaces of this machine, joined only to each other. They need root.

Each host has its own network, host name, /dev/shm and PID namespace, so that nothing can cheat
through shared memory or /proc. The `FRONT` is their login node: it holds the bridge, and shares
the tests' PID namespace so that it can enter the others. Nothing has a name or an address outside
the namespaces, so any number of sets can exist at once. Each namespace lasts only as long as a
pipe from the process that made it, however that process ends.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

FRONT = "front"
#: The prefix of an MPI to test with, in place of the MPICH that is installed beside Python.
OTHER_MPI = os.environ.get("PGASLAB_TEST_MPI")
MPIEXEC = Path(OTHER_MPI or sys.prefix, "bin", "mpiexec")
_SET_UP = """
set -e
hostname "$1"
mount -t tmpfs shm /dev/shm
mount -t sysfs sys /sys
mount --bind "$2/hosts" /etc/hosts
ip link set lo up
echo ready
read -r _
"""
# Stands in for ssh, from the front: enter [-OPTIONS] HOST COMMAND...
_ENTER = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
case $host in
{cases}
*) echo "not a test host: $host" >&2; exit 255;;
esac
# Hosts have the same PIDs, by which Open MPI names its folders.
export TMPDIR=/dev/shm
exec nsenter -t $pid -n -u -m -p --wd="$PWD" sh -c "$*"
"""


def mpi_environment():
    """Give an environment in which `MPIEXEC` and its library are the MPI."""
    library = {"MPI4PY_LIBMPI": f"{OTHER_MPI}/lib/libmpi.so"} if OTHER_MPI else {}
    return {
        **os.environ,
        **library,
        "PATH": os.pathsep.join([str(MPIEXEC.parent), os.environ["PATH"]]),
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


def local_mpiexec(places, *command, env=(), **options):
    """Like `Hosts.mpiexec`, for any account: the ranks are on this machine, and MPI between them
    goes through its memory. Each takes a host's name in `pretend_host`, which it must call first.
    """
    variables = {
        "PGASLAB_TEST_PLACES": " ".join(map(str, places)),
        "UCX_TLS": "sm,self",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    words = [MPIEXEC, "-n", str(len(places)), sys.executable, *command]
    return subprocess.Popen(words, env=mpi_environment() | variables | dict(env), **options)


def pretend_host():
    """Make a rank of `local_mpiexec` take itself to be on its host, which pgaslab knows by name."""
    if places := os.environ.get("PGASLAB_TEST_PLACES"):
        rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
        socket.gethostname = lambda: f"node{int(places.split()[rank]) + 1}"


def why_not():
    """Say why test hosts cannot be made here, or give None."""
    if missing := [tool for tool in ("ip", "unshare", "nsenter") if not shutil.which(tool)]:
        return f"test hosts need {', '.join(missing)}"
    probe = subprocess.run(["unshare", "-numpf", "--mount-proc", "true"], capture_output=True)
    return "test hosts need root, to make namespaces" if probe.returncode else None


class Hosts:
    """`count` hosts, `names[0]`, `names[1]`, ..., until `close()` or the end of a `with`."""

    def __init__(self, count=2):
        self.names = [f"node{k + 1}" for k in range(count)]
        self.addresses = {name: f"10.77.0.{k + 1}" for k, name in enumerate(self.names)}
        self.addresses[FRONT] = "10.77.0.254"
        self.directory = Path(tempfile.mkdtemp(prefix="pgaslab-hosts-"))
        self.enter = self.directory / "enter"
        self._holders, self._pids = [], {}
        try:
            self._build()
        except BaseException:
            self.close()
            raise

    def _build(self):
        lines = [f"{address} {name}\n" for name, address in self.addresses.items()]
        (self.directory / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        for name in self.addresses:
            self._hold(name)
        # A bridge with no address of its own borrows a port's, and would lose it in a `cut`.
        links = ["link add eth0 address 02:77:00:00:00:fe type bridge", *self._bring_up(FRONT)]
        for name in self.names:
            links.append(f"link add {name} type veth peer name eth0 netns {self._pids[name]}")
            links.append(f"link set {name} master eth0 up")
        self._ip(FRONT, links)
        for name in self.names:
            self._ip(name, self._bring_up(name))
        cases = [f"{n}|{self.addresses[n]}) pid={self._pids[n]};;" for n in self.names]
        self.enter.write_text(_ENTER.format(cases="\n".join(cases)))
        self.enter.chmod(0o700)

    def _hold(self, name):
        own_pids = [] if name == FRONT else ["--pid", "--fork", "--mount-proc", "--kill-child"]
        set_up = ["bash", "-c", _SET_UP, "host", name, self.directory]
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", *own_pids, *set_up],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._holders.append(holder)
        assert holder.stdout.readline() == b"ready\n", f"{name} did not start"
        self._pids[name] = holder.pid if name == FRONT else _children(holder.pid)[0]

    def _bring_up(self, name):
        address = f"address add {self.addresses[name]}/24 dev eth0"
        return ["link set eth0 addrgenmode none", address, "link set eth0 up"]

    def _ip(self, name, commands):
        subprocess.run(
            [*self.on(name), "ip", "-batch", "-"], input="\n".join(commands).encode(), check=True
        )

    def on(self, name=FRONT):
        """Give the words that go before a command to run it on a host."""
        spaces = ["-n", "-u", "-m"] + ["-p"] * (name != FRONT)
        return ["nsenter", "-t", str(self._pids[name]), *spaces, f"--wd={os.getcwd()}"]

    def environment(self):
        """Give an environment in which MPI uses the links, and starts ranks through `enter`."""
        return mpi_environment() | {
            # Left alone, UCX sees that the hosts share a kernel, and goes round the links.
            "UCX_TLS": "tcp,self",
            "UCX_NET_DEVICES": "eth0",
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": str(self.enter),
            "HYDRA_IFACE": "eth0",
            "PRTE_MCA_plm_ssh_agent": str(self.enter),
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "OMPI_MCA_plm_rsh_agent": str(self.enter),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        }

    def mpiexec(self, places, *command, env=(), **options):
        """Start Python with `command` from the front, with rank k on host number `places[k]`."""
        hosts = ",".join(self.names[place] for place in places)
        words = [MPIEXEC, "-n", str(len(places)), "-host", hosts, sys.executable, *command]
        return subprocess.Popen([*self.on(), *words], env=self.environment() | dict(env), **options)

    def traffic(self, name):
        """Count the bytes that a host has (received, sent) over its link."""
        table = Path(f"/proc/{self._pids[name]}/net/dev").read_text()
        fields = table.partition("eth0:")[2].split()
        return int(fields[0]), int(fields[8])

    def cut(self, name):
        """Drop all that goes to or from a host, without telling either end."""
        self._ip(FRONT, [f"link set {name} nomaster"])

    def mend(self, name):
        self._ip(FRONT, [f"link set {name} master eth0"])

    def processes(self, name):
        """Give the command lines of a host's live processes, by the PIDs that they have here."""
        space, found = os.readlink(f"/proc/{self._pids[name]}/ns/pid"), {}
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(entry / "ns/pid") == space and int(entry.name) != self._pids[name]:
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
            except OSError:
                continue
        return {pid: words for pid, words in found.items() if words}

    def close(self):
        """End the hosts, and with them every process on them but the front's."""
        for holder in self._holders:
            holder.stdin.close()
        for holder in self._holders:
            holder.wait(30)
            holder.stdout.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


def _children(pid):
    import psutil

    return [child.pid for child in psutil.Process(pid).children()]
