"""What a launcher's variables say of this process. Only MPI knows the size of every job."""

from __future__ import annotations

import os

#: Where launchers put the rank. One that runs inside another's job comes before it.
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE")
#: These differ from one launch to the next.
_JOB = ("PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PALS_APID", "ALPS_APP_ID", "SLURM_STEP_ID")
#: Tells a PE's children, which inherit the launcher's variables, that they are no ranks.
_TAKEN = "_PGASLAB_RANK_TAKEN"


def _number(*names: str) -> int | None:
    texts = (os.environ.get(name, "") for name in names)
    return next((int(text) for text in texts if text.isdecimal()), None)


def _job() -> str:
    return ",".join(os.environ.get(name, "") for name in _JOB)


def rank() -> int:
    return _number(*_RANKS, "SLURM_PROCID") or 0


def stated_size() -> int | None:
    """Give the job's size: 1 if nothing launched this process, None if no variable says."""
    variables = os.environ.keys()
    if os.environ.get(_TAKEN) == _job():
        return 1
    sizes = []
    if "OMPI_COMM_WORLD_SIZE" in variables:
        sizes.append(_number("OMPI_COMM_WORLD_SIZE"))
    elif "PMIX_RANK" in variables:
        by_slurm = os.environ.get("PMIX_NAMESPACE", "").startswith("slurm")
        sizes.append(_number("SLURM_STEP_NUM_TASKS") if by_slurm else None)
    if variables & {"PMI_SIZE", "PMI_RANK", "PMI_FD"}:
        sizes.append(_number("PMI_SIZE"))
    if variables & {"PMI_PORT", "PALS_RANKID", "ALPS_APP_PE"}:
        sizes.append(None)
    # `srun --pty` gives its terminal to one task, and what is typed there runs alone.
    if not sizes and "SLURM_PTY_PORT" not in variables:
        sizes.append(_number("SLURM_STEP_NUM_TASKS") or 1)
    # A launcher that was started by a job of one inherits that job's variables.
    return next((size for size in sizes if size != 1), 1)


def has_company() -> bool:
    """Tell whether the variables prove that the launcher started other processes too."""
    here = _number("MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
    return max(stated_size() or 1, here or 1, (_number(*_RANKS) or 0) + 1) > 1


def take_rank() -> None:
    """Once MPI has started, leave the rank to this process. A child may still launch a new job."""
    # The next mpiexec may well choose the same number.
    os.environ.pop("PMI_FD", None)
    os.environ[_TAKEN] = _job()
