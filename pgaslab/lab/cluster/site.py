"""What this machine's site offers: its programs, and the Slurm job that this process is in."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class JobSize:
    nodes: int
    tasks: int
    cpus: int


def find(program: str) -> str | None:
    """Prefer the program beside this Python: a kernel's PATH often lacks its own environment."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    return shutil.which(program, path=path)


def output_of(*words: str) -> str:
    """What a quick command prints, or nothing if it cannot be run."""
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (done.stdout + done.stderr).decode(errors="replace")


def allocation() -> str | None:
    """The Slurm job that this process is in."""
    return os.environ.get("SLURM_JOB_ID") or None


def allocation_size() -> JobSize | None:
    """Ask Slurm, since inside a step the variables describe only that step."""
    if (job := allocation()) is None:
        return None
    said = output_of(find("scontrol") or "scontrol", "show", "job", job)

    def count(field: str, variable: str) -> int:
        found = re.search(rf"\s{field}=(\d+)", said)
        return int(found[1] if found else os.environ.get(variable, 1))

    nodes = count("NumNodes", "SLURM_JOB_NUM_NODES")
    tasks = max(count("NumTasks", "SLURM_NTASKS"), nodes)
    return JobSize(nodes, tasks, count("NumCPUs", "SLURM_CPUS_ON_NODE"))
