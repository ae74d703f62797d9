"""`%%spmd --vary`, and the `%pgas` commands that measure: each result stays in its own cell."""

from __future__ import annotations

import argparse
from typing import Any

from IPython.core.error import UsageError

from pgaslab.display import notebook_shell
from pgaslab.lab import Lab, NotebookCell
from pgaslab.magics import flags

STUDIES = ("pairs", "roofline")
#: The flags of `%%spmd` that an experiment has a use for, besides its own.
_SHARED = ("n", "push", "out", "timeout", "trace", "lang", "cflags", "args")
_OWN = ("vary", "repeats", "bytes", "setup", "label")


def add_flags(parser: flags.Parser) -> None:
    """Give `%%spmd` the flags of an experiment."""
    parser.add_argument(
        "--vary", nargs="+", action="extend", metavar="N=1K..1M", help="time the cell at each value"
    )
    parser.add_argument("--repeats", type=flags.count, metavar="R", help="samples of each (9)")
    parser.add_argument("--bytes", nargs="+", metavar="EXPR", help="what a run moves, for a rate")
    parser.add_argument("--setup", metavar="CODE", help="untimed, before each sample")
    parser.add_argument("--label", metavar="TEXT", help="the experiment's name in charts")


def add_study_flags(parser: flags.Parser, command: str) -> None:
    """Give `%pgas pairs` or `%pgas roofline` its flags."""
    pairs = command == "pairs"
    size = "of the large transfer (1M)" if pairs else "of each array (4 times the caches)"
    parser.add_argument("--size", help=f"the bytes {size}")
    parser.add_argument(
        "--pes",
        type=lambda text: [flags.count(word) for word in text.split(",")],
        metavar="A,B",
        help="only these PEs" if pairs else "only these numbers of PEs",
    )
    parser.add_argument("--repeats", type=flags.count, metavar="R", help="samples of each (9)")
    parser.add_argument("--label", metavar="TEXT", help="its name in charts")
    add_out_flag(parser)


def add_out_flag(parser: flags.Parser) -> None:
    parser.add_argument("--out", type=flags.name, metavar="NAME", help="keep the result")


def is_asked_for(parser: flags.Parser, options: argparse.Namespace) -> bool:
    """Tell whether a cell is an experiment, and refuse the flags that would be ignored."""
    given = {
        action.dest: flag
        for flag, action in parser.flags.items()
        if getattr(options, action.dest, action.default) != action.default
    }
    if options.vary is None:
        for name in (name for name in _OWN if name in given):
            raise UsageError(f"{given[name]} is for an experiment. Add --vary, as in --vary n=1,2.")
        return False
    for name in (name for name in given if name not in (*_SHARED, *_OWN)):
        raise UsageError(f"{given[name]} cannot go with --vary, which only times the cell.")
    return True


def run_cell(
    lab: Lab, code: NotebookCell, options: argparse.Namespace, names: dict[str, Any]
) -> None:
    """Time a cell. `names` are the notebook's."""
    from pgaslab.lab.experiment import REPEATS, InC, prepare
    from pgaslab.measure.varying import from_words

    result, measure = prepare(
        NotebookCell(code.number, code.text, {}),
        from_words(options.vary),
        setup=options.setup,
        repeats=REPEATS if options.repeats is None else options.repeats,
        nbytes=options.bytes and " ".join(options.bytes),
        lab=lab,
        label=options.label or "",
        push=code.variables,
        timeout=options.timeout,
        progress=True,
        lab_options={},
        in_c=None if options.lang == "python" else InC(options.lang, options.cflags, options.args),
    )
    try:
        measure()
    finally:
        # An attempt that gave nothing must not replace an earlier result.
        if options.out and not result.data.empty:
            names[options.out] = result
    for message in list(result.errors.values())[:1]:
        print(message)
    _print_outside_a_notebook(result)


def run_study(lab: Lab, command: str, options: argparse.Namespace, names: dict[str, Any]) -> None:
    given = {k: value for k, value in vars(options).items() if value is not None and k != "out"}
    result = getattr(lab, command)(**given)
    if options.out:
        names[options.out] = result
    _print_outside_a_notebook(result)


def run_sweep(lab: Lab, wanted: dict[str, Any], out: str | None, names: dict[str, Any]) -> None:
    from pgaslab import views

    started = []

    def show(sweep: Any) -> None:
        started.append(sweep)
        views.bandwidth(sweep)

    try:
        # In a notebook the view has a progress bar of its own.
        lab.bandwidth(**wanted, progress=notebook_shell() is None, on_start=show)
    finally:
        if out and started and started[0].progress[0]:
            names[out] = started[0]
    _print_outside_a_notebook(started[0])


def _print_outside_a_notebook(result: object) -> None:
    if notebook_shell() is None:
        print(result)
