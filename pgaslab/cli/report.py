"""Write the report of a saved run: one HTML page that works offline."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="from run.save() or `pgaslab run --trace`")
    parser.add_argument(
        "-o", "--output", metavar="PAGE", help="the page to write (default: FILE, ending in .html)"
    )


def run(args: argparse.Namespace) -> int:
    from pgaslab.results.loading import load
    from pgaslab.results.run import Run

    try:
        saved = load(args.file)
        if not isinstance(saved, Run):
            raise ValueError(f"{args.file} is a sweep. pgaslab.views.bandwidth() draws those.")
        page = Path(args.output or Path(args.file).with_suffix(".html")).expanduser()
        if page.exists() and page.samefile(Path(args.file).expanduser()):
            raise ValueError(f"the page would replace {args.file}. Name another with -o.")
        saved.report(page)
    except (OSError, ValueError, MemoryError) as error:
        args.refuse(str(error))
    print(f"Wrote {page}")
    return 0
