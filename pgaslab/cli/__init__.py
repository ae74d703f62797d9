"""The `pgaslab` command: the front door from a shell.

Each command is a module with `add_arguments(parser)` and `run(args) -> int`, imported only when it
is chosen. `args.refuse(text)` ends it with a one-line usage error. A command that sets the default
`extra=[]` finds there the arguments that it did not declare. May import any layer but `magics`.
"""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from pgaslab.version import VERSION

_COMMANDS = {
    "lab": "copy the course into a folder and open JupyterLab on it",
    "run": "run a program on several PEs",
    "cc": "compile and link an OpenSHMEM program in C, as oshcc does",
    "c++": "the same for C++",
    "kernel": "run and verify one of the kernels",
    "bench": "measure latency, bandwidth, atomics and collectives",
    "report": "write the HTML report of a saved run",
    "export": "write a saved run for Vampir, Perfetto or a spreadsheet",
    "handout": "write the students' copy of a notebook with exercises",
    "mark": "run handed-in notebooks, and list their marks",
    "doctor": "say what this machine offers, and test the installation",
}


class _Parser(argparse.ArgumentParser):
    """Refuses in one line, where argparse would print the whole usage first."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")

    def refuse_unknown(self, kind: str, word: str, known: Iterable[str]) -> NoReturn:
        from difflib import get_close_matches

        nearest = get_close_matches(word.partition("=")[0], list(known), n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"See `{self.prog} --help`."
        self.error(f"unknown {kind} {word!r}. {hint}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names (default: the process's own) and return its status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in _COMMANDS:
        return _introduce(words)
    try:
        return _dispatch(words[0], words[1:])
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _dispatch(name: str, words: list[str]) -> int:
    if name in ("cc", "c++"):
        from pgaslab.cli.cc import run_words

        return run_words(name, words)
    command = importlib.import_module(f"{__name__}.{name}")
    parser = _Parser(
        prog=f"pgaslab {name}",
        description=(command.__doc__ or "").partition("\n")[0],
        allow_abbrev=False,
    )
    parser.set_defaults(refuse=parser.error)
    command.add_arguments(parser)
    if hasattr(command, "prepare"):
        words = command.prepare(parser, words)
    args, unknown = parser.parse_known_args(words)
    if parser.get_default("extra") is not None:
        args.extra = unknown
    elif unknown:
        parser.refuse_unknown("argument", unknown[0], parser._option_string_actions)
    status: int = command.run(args)
    return status


def _introduce(words: list[str]) -> int:
    """Answer `--help`, `--version`, or a word that is no command."""
    listing = "\n".join(f"  {name:9}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog="pgaslab",
        usage="pgaslab COMMAND [ARGS]",
        description=f"A Jupyter lab for PGAS programming in Python.\n\ncommands:\n{listing}",
        epilog="`pgaslab COMMAND --help` describes a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    args, unknown = parser.parse_known_args(words[:1])
    if unknown:
        parser.refuse_unknown("command", unknown[0], [*_COMMANDS, "--help", "--version"])
    if args.version:
        print("pgaslab", VERSION)
    else:
        parser.print_help()
    return 0
