"""Run handed-in notebooks with your notebook's checks, and list the marks."""

from __future__ import annotations

import argparse
import csv
import io
from pathlib import Path

from pgaslab.cli.run import _seconds
from pgaslab.exercises import notebooks
from pgaslab.exercises.checks import Check
from pgaslab.storage.files import check_writable, inert, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The students' code runs with your rights, so use a container or a spare account. "
        "Example: pgaslab mark week3.ipynb handed-in --csv marks.csv"
    )
    add = parser.add_argument
    add("notebook", metavar="NOTEBOOK", help="yours, with its %%%%exercise cells")
    add("answers", metavar="ANSWERS", nargs="+", help="notebooks, or folders to search for them")
    for flag, default, does in (
        ("--timeout", 300, "give up on a notebook after S seconds"),
        ("--cell-timeout", 60, "interrupt a cell after S seconds, and go on"),
    ):
        add(flag, type=_seconds, default=default, metavar="S", help=f"{does} (default: {default})")
    add("--files", nargs="+", default=[], metavar="PATH", help="copy these beside each notebook")
    add("--csv", metavar="FILE", help="also write the marks to FILE")


def run(args: argparse.Namespace) -> int:
    from pgaslab.exercises.marking import Terms, mark

    own = Path(args.notebook).expanduser()
    try:
        master = notebooks.parse(own.read_bytes())
        checks = notebooks.checks_of(master)
        if not checks:
            raise ValueError("no cell begins with %%exercise, so there is nothing to mark by")
    except (OSError, ValueError) as error:
        args.refuse(f"{args.notebook}: {getattr(error, 'strerror', None) or error}")
    try:
        answers = _find(args.answers, own)
        terms = Terms(master, args.timeout, args.cell_timeout, list(map(_existing, args.files)))
        if args.csv:
            if args.csv.endswith(".ipynb"):
                raise ValueError(f"--csv would write over {args.csv}. Name a .csv file.")
            check_writable(args.csv)
    except (OSError, ValueError) as error:
        args.refuse(str(error))

    names = [_printable(str(path)) for path in answers]
    width = max(map(len, ["notebook", *names]))
    for number, check in enumerate(checks, 1):
        print(f"{number:>3}. {check.title} ({check.points:g})")
    print()
    _print_row(["notebook", *map(str, range(1, len(checks) + 1)), "total", "notes"], width)
    rows: list[list[str]] = []
    try:
        for name, path in zip(names, answers, strict=True):
            marks = mark(path, terms)
            points = [check.points if check.title in marks.right else 0 for check in checks]
            rows.append([name, *(f"{p:g}" for p in [*points, sum(points)]), "; ".join(marks.notes)])
            _print_row(rows[-1], width)
    except (OSError, RuntimeError) as error:
        args.refuse(f"cannot set up a kernel for {names[len(rows)]}: {error}")
    finally:
        # An interrupt keeps the marks so far.
        if args.csv and rows:
            blanks = [""] * (len(checks) + 1)
            rows += [
                [name, *blanks, "not marked: marking was cut short"] for name in names[len(rows) :]
            ]
            _write_csv(args.csv, checks, rows)
    return 0


def _existing(word: str) -> Path:
    path = Path(word).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no {word}")
    return path


def _find(words: list[str], own: Path) -> list[Path]:
    """The notebooks named, and those in the folders but for hidden ones and the instructor's."""
    found = []
    for place in map(_existing, words):
        if not place.is_dir():
            found.append(place)
            continue
        for path in sorted(place.rglob("*.ipynb")):
            hidden = any(part.startswith((".", "__")) for part in path.relative_to(place).parts)
            if path.is_file() and not hidden and not path.samefile(own):
                found.append(path)
    if not found:
        raise FileNotFoundError(f"there is no notebook to mark in {', '.join(words)}")
    return list(dict.fromkeys(found))


def _printable(name: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _print_row(row: list[str], width: int) -> None:
    name, *points, notes = row
    print(f"{name:{width}} {' '.join(f'{p:>5}' for p in points)}  {notes}".rstrip(), flush=True)


def _write_csv(path: str, checks: list[Check], rows: list[list[str]]) -> None:
    head = ["notebook", *(check.title for check in checks), "total", "notes"]
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in [head, *rows])
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="replace"))
