"""Write the students' copy of a notebook: no solutions, no outputs, and sealed checks."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from pgaslab.exercises import notebooks
from pgaslab.storage.files import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: pgaslab handout week3.ipynb -o students/week3.ipynb"
    parser.add_argument("notebook", metavar="NOTEBOOK", help="yours, with cells tagged `solution`")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="the copy, or its folder (default: NAME-handout.ipynb)",
    )


def run(args: argparse.Namespace) -> int:
    master = Path(args.notebook).expanduser()
    try:
        content = master.read_bytes()
        book = notebooks.parse(content)
        checks = notebooks.checks_of(book)
    except (OSError, ValueError) as error:
        args.refuse(f"{args.notebook}: {getattr(error, 'strerror', None) or error}")
    copy = Path(args.output or master.with_stem(f"{master.stem}-handout")).expanduser()
    try:
        if copy.is_dir() or (args.output or "").endswith(os.sep):
            copy /= master.name
        if copy.exists() and copy.samefile(master):
            args.refuse(f"the copy would replace {args.notebook}. Name another with -o.")
        copy.parent.mkdir(parents=True, exist_ok=True)
        with replacing(copy) as file:
            file.write(notebooks.handout(content))
    except OSError as error:
        args.refuse(f"cannot write {copy}: {error}" if error.errno else str(error))
    removed = sum("solution" in notebooks.tags(cell) for cell in book["cells"])
    print(f"Wrote {copy}. Checks sealed: {len(checks)}. Solutions removed: {removed}.")
    if removed < len(checks):
        print("Only cells with the tag `solution` are removed. Read the copy before you send it.")
    return 0
