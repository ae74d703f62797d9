"""Write a saved run for another tool: Vampir, Perfetto or a spreadsheet."""

from __future__ import annotations

import argparse
import sys
import warnings
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="from run.save() or `pgaslab run --trace`")
    parser.add_argument("output", metavar="OUTPUT", help="a name that ends in .otf2, .json or .csv")
    parser.add_argument("--format", help="otf2, perfetto, csv or profile-csv, whatever the name")


def run(args: argparse.Namespace) -> int:
    from pgaslab.results.loading import load
    from pgaslab.results.run import Run

    try:
        saved, output = load(args.file), Path(args.output).expanduser()
        if not isinstance(saved, Run):
            raise ValueError(f"{args.file} is a sweep, and only a run can be exported.")
        if output.exists() and output.samefile(Path(args.file).expanduser()):
            raise ValueError(f"the export would replace {args.file}. Name another file.")
        with warnings.catch_warnings(record=True) as notes:
            saved.export(output, args.format)
    except (OSError, ValueError, MemoryError, ImportError) as error:
        args.refuse(str(error))
    for note in notes:
        print(note.message, file=sys.stderr)
    print(f"Wrote {output}")
    return 0
