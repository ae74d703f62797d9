"""Copy the course into a folder, never over a changed file, and open JupyterLab on it."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import sys
import sysconfig
from difflib import get_close_matches
from pathlib import Path

from pgaslab.cli import course

#: JupyterLab's common flags that take no value, so that a word after one is the folder.
_SWITCHES = ("--no-browser", "--allow-root", "--debug", "--autoreload", "-y")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [DIR] [--no-solutions] [--copy-only] [JupyterLab's options]"
    parser.epilog = "DIR is ./course unless given. Example: pgaslab lab my-course --port 8890"
    parser.add_argument(
        "--solutions",
        action=argparse.BooleanOptionalAction,
        help="copy the lessons with their solutions, or without (default: as DIR last had them)",
    )
    parser.add_argument(
        "--copy-only", action="store_true", help="start no JupyterLab, as on a hub, where one runs"
    )
    parser.set_defaults(extra=[])


def run(args: argparse.Namespace) -> int:
    if not args.copy_only and importlib.util.find_spec("jupyterlab") is None:
        args.refuse("JupyterLab is not installed. Run: pip install 'pgaslab[lab]'")
    name, options = _split(args.extra)
    folder = Path(name).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        args.refuse(f"{name!r} is a file; name a folder for the course")
    # JupyterLab would ignore a misspelt flag, and the solutions would go out.
    for word in options:
        if get_close_matches(word.partition("=")[0], ["--no-solutions"], cutoff=0.75):
            args.refuse(f"unknown argument {word!r}. Did you mean --no-solutions?")
    if args.copy_only and options:
        args.refuse(f"--copy-only starts no JupyterLab, so it has no use for {options[0]!r}")
    solutions = course.has_solutions(folder) if args.solutions is None else args.solutions
    earlier = set(folder.glob("*.ipynb")) if (folder / course.WELCOME).exists() else set()
    try:
        kept = course.install(course.source(), folder, solutions)
    except OSError as error:
        args.refuse(f"cannot copy the course into {name!r}: {error.strerror or error}")
    print(f"The course is in {folder}" + ("" if solutions else ", without solutions."))
    # A start page that the student has saved is kept, and does not list the lessons added since.
    if earlier and (added := sorted(set(folder.glob("*.ipynb")) - earlier)):
        print(f"Added {', '.join(path.name for path in added)}.")
    caveat = "" if solutions else ", with any solutions that it has"
    for path in kept:
        print(f"Kept your {path}{caveat}; delete or rename it to get the original again.")
    if args.copy_only:
        print(f"Open {course.WELCOME} there to begin.")
        return 0
    sys.stdout.flush()
    # Its terminals and `!` commands inherit this, and the environment need not have been activated.
    scripts = sysconfig.get_path("scripts")
    if shutil.which("pgaslab") != os.path.join(scripts, "pgaslab"):
        os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
    # Becoming JupyterLab, rather than its parent, leaves Ctrl-C and the exit status to it.
    os.execv(sys.executable, _jupyterlab(folder, options))


def _split(words: list[str]) -> tuple[str, list[str]]:
    """Tell the folder from JupyterLab's options and their values."""
    for position, word in enumerate(words):
        before = words[position - 1] if position else ""
        is_value = before.startswith("-") and "=" not in before and before not in _SWITCHES
        if not word.startswith("-") and not is_value:
            return word, words[:position] + words[position + 1 :]
    return "course", words


def _jupyterlab(folder: Path, options: list[str]) -> list[str]:
    command = [sys.executable, "-P", "-m", "jupyterlab", str(folder), *options]
    if not any("default_url" in option for option in options):
        command.append(f"--LabApp.default_url=/lab/tree/{course.WELCOME}")
    if not any("terminado_settings" in option for option in options):
        # Away from a terminal JupyterLab would open login shells, and those set PATH afresh.
        settings = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        command.append(f"--ServerApp.terminado_settings={settings!r}")
    # In a container root is often the only account.
    if os.geteuid() == 0 and "--allow-root" not in options:
        command.append("--allow-root")
    return command
