"""The survey of cores, memory, limits, Jupyter's parts, MPI and Slurm."""

from __future__ import annotations

import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata

from pgaslab.cli.checks import cluster
from pgaslab.cli.checks.findings import Finding, Level, guarded
from pgaslab.units import format_size

_LIBRARIES = ("numpy", "ipyparallel", "ipykernel", "ipywidgets", "anywidget", "bokeh", "matplotlib")
_WIDGET_EXTENSIONS = {
    "@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets",
    "anywidget": "anywidget",
}


def survey() -> Iterator[Finding]:
    checks = {
        "pgaslab": _core,
        "cores": _cores,
        "memory": _memory,
        "limits": _limits,
        "libraries": _libraries,
        "JupyterLab": _jupyterlab,
        "kernel": _kernel,
        "C": _c,
        "MPI": cluster.mpi,
        "Slurm": cluster.slurm,
    }
    for subject, check in checks.items():
        yield from guarded(subject, check)


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _core() -> Iterator[Finding]:
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield Finding(Level.OK, "pgaslab", f"{_version('pgaslab')}, {python}")
    from pgaslab import shmem

    routines = ", ".join(shmem.copy_routines())
    yield Finding(Level.OK, "core", f"compiled; copy routines: {routines}")


def _cores() -> Iterator[Finding]:
    from pgaslab.host import machine

    text = f"{machine.usable_cores():g} usable of {os.cpu_count()}"
    if (quota := machine.cpu_quota()) is None:
        yield Finding(Level.OK, "cores", f"{text}; more PEs than that work, but take turns")
    else:
        cure = "The quota throttles measurements. To lift it, ask whoever runs this container."
        yield Finding(Level.NOTE, "cores", f"{text}, under a CPU quota of {quota:g}", cure)


def _memory() -> Iterator[Finding]:
    from pgaslab.host import machine

    text = f"{format_size(machine.available_memory())} available"
    if limit := machine.memory_limit():
        text += f", under a container limit of {format_size(limit)}"
    yield Finding(Level.OK, "memory", text)
    if machine.portable():
        yield Finding(Level.NOTE, "heaps", "portable path: POSIX shared memory and spawned PEs")
    else:
        yield Finding(Level.OK, "heaps", "anonymous shared memory, not bound by /dev/shm")


def _limits() -> Iterator[Finding]:
    from pgaslab.host import limits, machine

    cap = " (PGASLAB_MAX_PES)" if os.environ.get("PGASLAB_MAX_PES") else ""
    yield Finding(Level.OK, "limits", f"at most {machine.max_pes()} PEs{cap}")
    if named := limits.name_limits():
        cure = "The default heap shrinks to fit. For larger arrays, raise the limit."
        yield Finding(Level.NOTE, "limits", named, cure)
    limits.require_disk()


def _libraries() -> Iterator[Finding]:
    versions = {name: _version(name) for name in _LIBRARIES}
    if missing := " ".join(name for name, version in versions.items() if not version):
        yield Finding(Level.FAIL, "libraries", f"missing: {missing}", f"Run: pip install {missing}")
    else:
        listing = ", ".join(f"{name} {version}" for name, version in versions.items())
        yield Finding(Level.OK, "libraries", listing)


def _jupyterlab() -> Iterator[Finding]:
    if importlib.util.find_spec("jupyterlab") is None:
        cure = "For `pgaslab lab`, run: pip install 'pgaslab[lab]'"
        yield Finding(Level.NOTE, "JupyterLab", "not installed in this environment", cure)
        return
    from jupyter_core.paths import jupyter_path

    missing = " ".join(
        package
        for extension, package in _WIDGET_EXTENSIONS.items()
        if not any(map(os.path.isdir, jupyter_path("labextensions", extension)))
    )
    version = _version("jupyterlab")
    if missing:
        text = f"{version}, without the widget extensions, so views will be pictures"
        cure = f"Where the Jupyter server runs, run: pip install --force-reinstall {missing}"
        yield Finding(Level.NOTE, "JupyterLab", text, cure)
    else:
        yield Finding(Level.OK, "JupyterLab", f"{version}, with the widget extensions")


def _kernel() -> Iterator[Finding]:
    from jupyter_client.kernelspec import get_kernel_spec

    # Older ipykernels load their debugger to describe themselves, and it warns as it loads.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    python = get_kernel_spec("python3").argv[0]
    # Jupyter replaces a bare `python` by its own interpreter.
    if os.path.dirname(python) in ("", os.path.dirname(sys.executable)):
        yield Finding(Level.OK, "kernel", "notebooks run in this Python")
    else:
        cure = f"Run: {sys.executable} -m ipykernel install --user"
        yield Finding(Level.NOTE, "kernel", f"notebooks run in another Python, {python}", cure)


def _c() -> Iterator[Finding]:
    from pgaslab.c import building, compiler
    from pgaslab.errors import CompileError

    text = "#include <shmem.h>\nint main(void) { shmem_init(); shmem_finalize(); return 0; }\n"
    for subject in ("C", "C++"):
        try:
            found = compiler.find(cxx=subject == "C++")
            if subject == "C":
                building.from_text("<doctor>", text, "c", (), observed=False)
        except CompileError as error:
            first, _, rest = str(error).partition(". " if compiler.INSTALL in str(error) else "\n")
            yield Finding(Level.NOTE, subject, f"no programs in {subject} can run: {first}", rest)
        else:
            yield Finding(Level.OK, subject, found.version)
