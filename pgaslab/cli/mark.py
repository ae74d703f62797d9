"""Run handed-in notebooks with your notebook's checks, and list the marks."""

from __future__ import annotations

import argparse
import csv
import io
import os
import sys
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
    add("--feedback", metavar="DIR", help="write a page for each notebook into DIR")


def run(args: argparse.Namespace) -> int:
    from pgaslab.exercises import feedback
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
            if notebooks.NOTEBOOK_NAME.search(args.csv):
                raise ValueError(f"--csv would write over {args.csv}. Name a .csv file.")
            check_writable(args.csv)
        pages = _pages(answers, Path(args.feedback).expanduser()) if args.feedback else {}
    except (OSError, ValueError) as error:
        args.refuse(str(error))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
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
            points = [*(each.points for each in marks.results), marks.total]
            rows.append([name, *(f"{p:g}" for p in points), _printable(marks.summary())])
            _print_row(rows[-1], width)
            if pages:
                with replacing(pages[path]) as file:
                    file.write(feedback.page(_printable(path.name), marks).encode(errors="replace"))
    except (OSError, RuntimeError) as error:
        args.refuse(f"cannot go on, at {name}: {error}")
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
        files = [
            path
            for path in sorted(place.rglob("*"))
            if path.is_file() and not path.samefile(own)
            if not any(part.startswith((".", "__")) for part in path.relative_to(place).parts)
        ]
        books = [path for path in files if notebooks.NOTEBOOK_NAME.search(path.name)]
        found += books
        # Somebody who handed in a PDF or a zip file would otherwise just be missing from the table.
        if books and (others := sorted(set(files) - set(books))):
            more = f" and {len(others) - 5} more" if len(others) > 5 else ""
            listed = ", ".join(_printable(str(path)) for path in others[:5])
            print(f"Not notebooks, so not marked: {listed}{more}.", file=sys.stderr)
    if not found:
        raise FileNotFoundError(f"there is no notebook to mark in {', '.join(words)}")
    return list(dict.fromkeys(found))


def _pages(answers: list[Path], folder: Path) -> dict[Path, Path]:
    """Make `folder`, and name a page in it for each notebook, by the path that tells them apart."""
    places = [Path(os.path.abspath(path)) for path in answers]
    common = os.path.commonpath([place.parent for place in places])
    folder.mkdir(parents=True, exist_ok=True)
    pages, taken = {}, set()
    for path, place in zip(answers, places, strict=True):
        words = notebooks.NOTEBOOK_NAME.sub("", "-".join(place.relative_to(common).parts))
        name = stem = os.fsencode(words)[:200].decode(errors="ignore")
        count = 1
        # Some file systems do not tell capitals from small letters.
        while name.casefold() in taken:
            count += 1
            name = f"{stem}-{count}"
        taken.add(name.casefold())
        pages[path] = folder / f"{name}.html"
        check_writable(pages[path])
    return pages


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
        # Without the byte order mark, Excel reads UTF-8 as the system's code page.
        file.write(text.getvalue().encode("utf-8-sig", errors="replace"))
