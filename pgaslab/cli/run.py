"""Run a Python or C program, or a notebook's cells, on several PEs of this machine."""

from __future__ import annotations

import argparse
import math
import os
import sys
import traceback
import warnings
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING

from pgaslab import seeds
from pgaslab.errors import CompileError, PgasError
from pgaslab.exercises.notebooks import NOTEBOOK_NAME

if TYPE_CHECKING:
    from pgaslab.c.binary import Binary
    from pgaslab.engine.cells import ScriptCell

# `host.machine` has the same list, but importing it would load NumPy, which reads them only once.
_BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s -n N [options] (FILE | -m MODULE) [ARGS]"
    parser.add_argument("-n", "-np", type=_count, metavar="N", help="the number of PEs")
    parser.add_argument(
        "--heap", metavar="SIZE", help="each PE's heap, such as 512M (default: as memory allows)"
    )
    parser.add_argument(
        "--shmem4py", action="store_true", help="let `from shmem4py import shmem` give pgaslab's"
    )
    parser.add_argument(
        "--emulate",
        metavar="NETWORK",
        help="delay remote operations as a network would: latency=20us,bandwidth=1GB/s",
    )
    parser.add_argument(
        "--check", action="store_true", help="look for races; a finding gives exit status 1"
    )
    parser.add_argument("--timeout", type=_seconds, metavar="S", help="stop after S seconds")
    seeds.add_flag(parser)
    parser.add_argument("--trace", metavar="FILE", help="trace the run, and save it in FILE")
    parser.add_argument(
        "--events", type=_events, metavar="N", help="with --trace, keep N events (default: 2**20)"
    )
    parser.add_argument("--label", action="store_true", help="start each line with its PE's number")
    parser.add_argument("--cflags", metavar="FLAGS", help="for a C file: the compiler's flags")
    parser.add_argument("--skip", metavar="CELLS", help="for a notebook: leave out, say, 2,5-7")
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="FILE", help="the program, then its arguments"
    )


def prepare(parser: argparse.ArgumentParser, words: list[str]) -> list[str]:
    """Join `--cflags` to its value, which argparse would take for a flag of ours."""
    valued = {flag for flag, action in parser._option_string_actions.items() if action.nargs != 0}
    for k, word in enumerate(words[:-1]):
        if word == "--cflags":
            return [*words[:k], f"{word}={words[k + 1]}", *words[k + 2 :]]
        # From the program's name on, the words are the program's.
        if word in ("-m", "--") or not (word.startswith("-") or (k and words[k - 1] in valued)):
            break
    return words


def run(args: argparse.Namespace) -> int:
    is_notebook = args.module is None and NOTEBOOK_NAME.search("".join(args.words[:1]))
    if args.skip and not is_notebook:
        args.refuse("--skip is for a notebook")
    if args.n is None and not is_notebook:
        args.refuse("give the number of PEs before the program: pgaslab run -n 4 prog.py")
    if args.events and args.trace is None:
        args.refuse("--events needs --trace FILE")
    limit_blas_threads()
    _fill_closed_streams()
    from pgaslab.cli.job import Job
    from pgaslab.engine.script import Program
    from pgaslab.host import Host, parse_network

    try:
        name, *words = _words(args)
        binary = _build(name, args.cflags, args.check) if args.module is None else None
        if binary is None and args.cflags is not None:
            raise ValueError("--cflags is for a C source file")
        cells = _read_cells(name, args) if is_notebook else ()
        source = "" if cells else _read(name) if args.module is None and binary is None else None
        network = None if args.emulate is None else parse_network(args.emulate)
        host = Host(args.n, args.heap, network)
    except SyntaxError as error:
        sys.stderr.writelines(traceback.format_exception_only(error))
        return 1
    except CompileError as error:
        print(f"CompileError: {error}", file=sys.stderr)
        return 1
    except (ValueError, MemoryError) as error:
        args.refuse(str(error))
    if network is not None:
        print(f"Note: {network}.", file=sys.stderr)
    traced = args.trace is not None
    program = Program(
        name, tuple(words), source, args.shmem4py, traced, args.check, args.shake, binary, cells
    )
    seeds.announce(args.shake)
    tracing = None
    if traced:
        from pgaslab.cli.tracing import Tracing

        try:
            tracing = Tracing(host, program, args.trace, args.events, str(network or ""))
        except (OSError, ValueError) as error:
            args.refuse(str(error))
    try:
        return Job(host, program, timeout=args.timeout, label=args.label).run(tracing)
    except (OSError, PgasError) as error:
        print(f"pgaslab run: cannot run {args.n} PEs: {error}", file=sys.stderr)
        return 1
    finally:
        host.close()


def _fill_closed_streams() -> None:
    """After `>&-`, the heaps' descriptor would take stdout's number, and get its text."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _events(text: str) -> int:
    with suppress(ValueError, OverflowError):
        if (count := int(float(text))) > 0:
            return count
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of events above 0")


def _count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of PEs") from None


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds


def _words(args: argparse.Namespace) -> list[str]:
    """The program's name and then its arguments."""
    words = [*(args.module or ()), *args.words]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        raise ValueError("name the program to run: a FILE, or -m MODULE")
    return words


def _build(path: str, flags: str | None, observed: bool) -> Binary | None:
    """Compile a C file, or read what `pgaslab cc` has linked. Give None for anything else."""
    from pgaslab.c import binary, words

    language = words.language_of(path)
    try:
        # Not a pipe, which can be read only once.
        if language or os.path.isfile(path):
            with open(path, "rb") as file:
                is_linked = binary.is_elf(file.read(4))
        else:
            is_linked = False
    except OSError as error:
        raise ValueError(f"cannot read {path!r}: {error.strerror}") from None
    if not (language or is_linked):
        return None
    from pgaslab.c import building, driver

    if language:
        source = words.Source(os.path.join(os.curdir, path) if path[0] in "-@" else path, language)
        return building.from_file(source, words.split(flags or "", "--cflags"), observed)
    if flags is not None:
        raise ValueError(f"--cflags is for a C source file, and {path!r} is compiled already")
    return driver.read_program(path, observed)


def _read_cells(path: str, args: argparse.Namespace) -> tuple[ScriptCell, ...]:
    from pgaslab.cli import batch

    return batch.prepare(path, args)


def _read(path: str) -> str:
    """Read a script once for all PEs, since it may be a pipe, and check its syntax."""
    try:
        source = decode_source(Path(path).read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path!r}: {error.strerror}") from None
    except (SyntaxError, UnicodeError) as error:
        raise ValueError(
            f"Python cannot decode {path!r} ({error}); save it as UTF-8, not UTF-16 or Latin-1"
        ) from None
    with warnings.catch_warnings(action="ignore"):
        compile(source, os.path.abspath(path), "exec", dont_inherit=True)
    return source


def limit_blas_threads() -> None:
    """Give each PE one BLAS thread, unless the user has chosen. Call before NumPy is imported."""
    if not any(name in os.environ for name in _BLAS_VARIABLES):
        os.environ.update(dict.fromkeys(_BLAS_VARIABLES, "1"))
