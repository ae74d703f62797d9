"""Run one of the kernels on several PEs, and verify its answer.

This module is also the program that the PEs run. They leave the report, or the reason why they
cannot make one, in a file for the launcher.
"""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import json
import os
import pickle
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from pgaslab import kernels
from pgaslab.cli import run as run_command
from pgaslab.errors import PgasError
from pgaslab.kernels import MODULES
from pgaslab.launch.guard import Guard

_JSON_FIRST = ("kernel", "size", "pes", "opt", "seconds", "result", "verified")
#: The options that only one kernel has.
_OWN = {"k": "-k", "canonical": "--canonical", "source": "--source"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=", ".join(MODULES))
    parser.add_argument("file", nargs="?", metavar="FILE", help="the same as --file")
    parser.add_argument("-n", type=int, default=4, metavar="N", help="PEs (default: 4)")
    parser.add_argument("--size", metavar="S", help="a number, or a NAS kernel's class: S, W or A")
    parser.add_argument(
        "--opt", type=int, choices=range(4), metavar="K", help="the optimiser's level, 0 to 3"
    )
    parser.add_argument(
        "--file",
        dest="input",
        metavar="FILE",
        help="an image for sobel, Matrix Market for spmv and bfs, FASTA or FASTQ for kmer",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="save sobel's edges as an image")
    parser.add_argument("-k", type=int, metavar="K", help="kmer: a word's length (default: 21)")
    parser.add_argument(
        "--canonical",
        action="store_true",
        default=None,
        help="kmer: count a word and its reverse complement as one",
    )
    parser.add_argument(
        "--source", type=int, metavar="V", help="bfs: the vertex to start from (default: 1)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(refuse_unknown=parser.refuse_unknown, extra=[])  # type: ignore[attr-defined]


def run(args: argparse.Namespace) -> int:
    modules = MODULES | {module: module for module in MODULES.values()}
    if args.name.lower() not in modules:
        args.refuse_unknown("kernel", args.name, MODULES)
    run_command.limit_blas_threads()
    # Importing here, before the fork, spares every PE the time.
    kernel = getattr(kernels, modules[args.name.lower()])
    options = _options(args, inspect.signature(kernel.run).parameters)
    from pgaslab.host import limits, machine

    try:
        limits.require_disk()
    except PgasError as error:
        args.refuse(str(error))
    with closing(Guard(tempfile.gettempdir())) as guard:
        path = Path(guard.directory, "outcome")
        words = [kernel.__name__, json.dumps(options), str(path)]
        if status := run_command.run(_as_run(args, words)):
            return status
        outcome = pickle.loads(path.read_bytes())
    if isinstance(outcome, str):
        args.refuse(outcome)
    report = dataclasses.replace(outcome, notes=(*outcome.notes, *machine.caveats(args.n)))
    print(_as_json(report) if args.json else report)
    return 0 if report.verified else 1


def _as_run(args: argparse.Namespace, words: list[str]) -> argparse.Namespace:
    """The arguments of the `pgaslab run` that does the work."""
    parser = argparse.ArgumentParser()
    run_command.add_arguments(parser)
    parser.set_defaults(refuse=args.refuse)
    return parser.parse_args([f"-n={args.n}", "-m", __name__, *words])


def _options(args: argparse.Namespace, accepted: Any) -> dict[str, Any]:
    """Turn the flags into the arguments of the kernel's `run`."""
    # argparse finds a FILE only straight after NAME.
    for word in args.extra:
        if word.startswith("-"):
            args.refuse_unknown(
                "argument", word, ["--size", "--opt", "--file", "--json", *_OWN.values()]
            )
    files = [file for file in (args.file, args.input, *args.extra) if file is not None]
    size = None if args.size is None else _size(args.size)
    if isinstance(size, str) and "file" in accepted and os.path.exists(args.size):
        files, size = [*files, args.size], None
    if files and "file" not in accepted:
        args.refuse(f"{args.name} reads no file, so what is {files[0]!r}? For a size, use --size.")
    if len(files) + (size is not None) > 1:
        args.refuse("give one file or one size: a file brings its own size")
    if args.output is not None and "output" not in accepted:
        args.refuse(f"{args.name} writes no file. To keep its report, redirect the output.")
    given = {"size": size, "opt": args.opt, "file": next(iter(files), None), "output": args.output}
    for name, flag in _OWN.items():
        given[name] = getattr(args, name)
        if given[name] is not None and name not in accepted:
            args.refuse(f"{args.name} takes no {flag}")
    if args.opt is not None and "opt" not in accepted:
        print(f"pgaslab kernel: {args.name} compiles nothing, so --opt is unused", file=sys.stderr)
    return {key: value for key, value in given.items() if value is not None and key in accepted}


def _size(text: str) -> int | str:
    """Read `4096`, `1e6` or `64K` as a number. The kernel judges that, and any other text."""
    from pgaslab.units import parse_size

    for read in (int, float, parse_size):
        try:
            if (number := read(text)) == int(number):
                return int(number)
            return text
        except (ValueError, OverflowError):
            continue
    return text.upper() if len(text) == 1 else text


def _as_json(report: Any) -> str:
    fields = dict.fromkeys(_JSON_FIRST) | dataclasses.asdict(report) | {"rate": report.rate}
    # A wrong answer may be NaN, which JSON cannot hold.
    plain = json.loads(json.dumps(fields), parse_constant=lambda _: None)
    return json.dumps(plain)


def _serve(module: str, options: str, path: str) -> None:
    """Be one PE of the kernel."""
    from pgaslab import shmem
    from pgaslab.kernels.report import InputError

    def leave(outcome: object) -> None:
        draft = Path(f"{path}.{shmem.my_pe()}")
        draft.write_bytes(pickle.dumps(outcome))
        draft.replace(path)

    try:
        leave(import_module(module).run(**json.loads(options)))
    except (InputError, ImportError) as error:
        leave(str(error))
    except MemoryError as error:
        leave(" ".join(["there is not enough memory for this size.", *str(error).split()]))
        shmem.global_exit(0)  # The other PEs may have had enough, and wait for this one.


if __name__ == "__main__":
    _serve(*sys.argv[1:])
