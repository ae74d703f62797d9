"""The effort table of docs/performance.md: each kernel's lines and time, beside other versions'.

A line counts if it has code. The parallel programs run on 2 PEs or ranks, and all times are of the
part that NAS times.
"""

from __future__ import annotations

import argparse
import ast
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from pgaslab.cli.run import limit_blas_threads
from pgaslab.kernels import MODULES

HERE = Path(__file__).parent
PROGRAMS = ("ep", "cg", "is", "mg", "ft", "sobel")
SIDE = 2048


def lines_of(path: Path) -> int:
    """Count the lines of code: no blank, comment, docstring, import or table of NAS classes."""
    text = path.read_text()
    skipped = set()
    for node in ast.walk(ast.parse(text)):
        prose = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        table = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "CLASSES"
        if prose or table or isinstance(node, ast.Import | ast.ImportFrom):
            skipped.update(range(node.lineno, node.end_lineno + 1))
    lines = (line.strip() for k, line in enumerate(text.splitlines(), 1) if k not in skipped)
    return sum(bool(line) and not line.startswith("#") for line in lines)


def line_counts(name: str) -> list[int | None]:
    """The serial program's lines, the kernel's, and those of the mpi4py version, if any."""
    file = f"{MODULES[name]}.py"
    folders = (HERE / "serial", HERE.parent / "kernels", HERE / "with_mpi")
    serial, ours, mpi = (lines_of(p) if (p := f / file).exists() else None for f in folders)
    return [serial, ours, None if mpi is None else mpi + _borrowed(file)]


def _borrowed(file: str) -> int:
    """The lines of the serial program's set-up, which its MPI version imports."""
    tree = ast.parse((HERE / "serial" / file).read_text())
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    text = (HERE / "serial" / file).read_text().splitlines()
    kept = (f for f in functions if f.name not in ("run", "solve"))
    return sum(bool(line.strip()) for f in kept for line in text[f.lineno - 1 : f.end_lineno])


def run_mpi(peer: object, module: str, size: object) -> tuple[float, float]:
    """Give the result and the seconds of a program in `with_mpi`, on 2 ranks of a peer."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*peer.command(2)[:-1], f"with_mpi.{module}", str(size)]
        variables = peer.environment(Path(folder), 0)
        done = subprocess.run(command, cwd=HERE, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"with_mpi.{module} failed (CG needs SciPy):\n{done.stderr}")
    result, seconds = map(float, done.stdout.split())
    return result, seconds


def _medians(timers: list[Callable[[], float]], rounds: int) -> list[float]:
    samples = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def main() -> None:
    limit_blas_threads()
    import pgaslab
    from pgaslab.measure.bench.peers import find_peers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--size", choices="SWA", default="W", help="the NAS class")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", action="append", default=[], metavar="ENV")
    parser.add_argument("--peers-may-listen", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.programs) - set(PROGRAMS):
        parser.error(f"no program is called {unknown.pop()!r}")
    mpi = [p for p in find_peers(args.peer, args.peers_may_listen) if p.name == "mpi4py"]

    print("| Program | Serial lines | pgaslab | Effort | mpi4py | Effort ", end="")
    print("| Serial s | pgaslab s | mpi4py s |\n" + "|---" * 9 + "|")
    with pgaslab.Lab(2) as lab:
        for name in args.programs or PROGRAMS:
            module, size = MODULES[name], SIDE if name == "sobel" else args.size
            serial, *parallel = line_counts(name)
            alone = partial(import_module(f"serial.{module}").run, size)
            kernel = partial(lab.run, import_module(f"pgaslab.kernels.{module}").run, size)
            timers = [lambda: alone()[1], lambda: kernel(trace=False).values[0].seconds]  # noqa: B023
            if mpi and parallel[1]:
                timers.append(lambda: run_mpi(mpi[0], module, size)[1])  # noqa: B023
            cells = [f"`{name}`", str(serial)]
            for lines in parallel:
                cells += [str(lines), f"{lines / serial - 1:.0%}"] if lines else ["", ""]
            cells += [f"{seconds:.3g}" for seconds in _medians(timers, args.rounds)]
            print("| " + " | ".join(cells + [""] * (9 - len(cells))) + " |", flush=True)


if __name__ == "__main__":
    main()
