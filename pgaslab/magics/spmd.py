"""`%%spmd`: run a cell on every PE."""

from __future__ import annotations

import argparse
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class

from pgaslab import seeds
from pgaslab.errors import PgasError
from pgaslab.lab import NotebookCell
from pgaslab.lab.requests import LANGUAGES
from pgaslab.lab.screen import Screen
from pgaslab.magics import experiment, flags, inquiry, variables
from pgaslab.magics.background import follow
from pgaslab.magics.check import show_check
from pgaslab.magics.control import lab_for
from pgaslab.magics.network import what_if
from pgaslab.magics.values import ends_in_semicolon, format_values


def _parser() -> flags.Parser:
    parser = flags.Parser("%%spmd", "Run the cell on every PE.")
    parser.add_argument("-n", type=flags.count, help="the number of PEs, if no lab runs yet")
    parser.add_argument(
        "--lang", type=str.lower, choices=LANGUAGES, default="python", help="the cell's language"
    )
    words: dict[str, Any] = {"action": flags.Words, "default": [], "metavar": "..."}
    parser.add_argument("--cflags", **words, help="for C: the compiler's flags")
    parser.add_argument("--args", **words, help="for C: the arguments of main")
    variables.add_flags(parser)
    parser.add_argument(
        "--out", type=flags.name, metavar="NAME", help="keep the result, even if it fails"
    )
    parser.add_argument(
        "--no-trace", dest="trace", action="store_false", help="record no single transfers"
    )
    parser.add_argument("--check", action="store_true", help="look for races, and report them")
    parser.add_argument(
        "--watch", action="store_true", help="mark plain NumPy reads and writes in the affinity map"
    )
    seeds.add_flag(parser)
    parser.add_argument("--events", type=float, metavar="N", help="traced events to keep (2**20)")
    parser.add_argument("--timeout", type=flags.seconds, metavar="S", help="stop after S seconds")
    parser.add_argument(
        "--background", action="store_true", help="return at once; --out is then a future"
    )
    parser.add_argument("--step", action="store_true", help="hold the PEs after each barrier")
    parser.add_argument("--network", metavar="SPEC", help="model the run on, say, torus:4x4")
    parser.add_argument("--latency", metavar="T", help="of a hop of that network (1us)")
    parser.add_argument("--bandwidth", metavar="R", help="of one of its links (10GB/s)")
    experiment.add_flags(parser)
    return parser


PARSER = _parser()
_RUN_OPTIONS = ("trace", "check", "watch", "shake", "timeout", "events", "lang", "cflags")


@magics_class
class SpmdMagics(Magics):
    @cell_magic
    @flags.documented_with(PARSER.format_help().partition(":\n")[2])
    def spmd(self, line: str, cell: str) -> None:
        """Run the cell on every PE, starting a lab of 4 if none runs.

            %%spmd --out run
            x = shmem.zeros(8, "i8")
            shmem.put(x, np.full(8, me), (me + 1) % npes)
            shmem.barrier_all()
            x[0]

        `np`, `shmem`, `upc`, `jit`, `me` (this PE's number) and `npes` are defined. The PEs have
        names of their own, apart from the notebook's; these and the heap last from cell to cell.
        The cell's end completes all transfers. What the PEs print and the last expression's value
        are shown, once for all that agree. Tab completes the PEs' names, and a line such as
        `shmem?` or `shmem.put?` explains one.

        With `--lang c` the cell is an OpenSHMEM program in C, and every PE runs its `main`. If it
        has none, later cells can call its functions, with NumPy arrays for pointers.
        """
        with flags.plain_errors():
            options = PARSER.read(line)
            if options is None:
                return
            if options.lang != "python":
                self._run(options, cell)
                return
            if options.cflags or options.args:
                raise UsageError("--cflags and --args are for a C cell. Add --lang c.")
            cell, questions = inquiry.take_questions(cell)
            if cell.strip() or not questions:
                self._run(options, cell)
            for name, with_source in questions:
                print(inquiry.reply_to(name, with_source))

    def _run(self, options: argparse.Namespace, cell: str) -> None:
        shell: Any = self.shell
        names = shell.user_ns
        varied = experiment.is_asked_for(PARSER, options)
        options.background |= options.step
        variables.check(options, names)
        model = what_if(options)
        in_c = options.lang != "python"
        silent = in_c or ends_in_semicolon(cell)
        lab = lab_for(options.n)
        pushed = {name: names[name] for name in options.push}
        # A blank line stands for the magic's own, so that numbers match the notebook's margin.
        code = NotebookCell(shell.displayhook.prompt_count, "\n" + cell, pushed)
        if varied:
            experiment.run_cell(lab, code, options, names)
            return
        variables.send(lab, options, names)
        how = {name: getattr(options, name) for name in _RUN_OPTIONS}
        if options.background:
            future = lab.submit(code, *options.args, step=options.step, **how)
            seeds.announce(options.shake, in_cell=True)
            if options.out:
                names[options.out] = future
            follow(future, silent)
            return
        try:
            run = lab.run(code, *options.args, **how)
        except (PgasError, KeyboardInterrupt) as error:
            failed = getattr(error, "run", None)
            if failed is not None and options.out:
                names[options.out] = failed
            if failed is not None and failed.findings:
                show_check(failed)
            raise
        if options.out:
            names[options.out] = run
        if not silent:
            Screen().show(format_values(run.values))
        show_check(run)
        variables.fetch(lab, options, names)
        if model is not None:
            model(run)
