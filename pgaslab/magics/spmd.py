"""`%%spmd`: run a cell on every PE."""

from __future__ import annotations

import argparse
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class

from pgaslab import seeds
from pgaslab.display import notebook_shell
from pgaslab.engine.messages import Cell
from pgaslab.errors import PgasError
from pgaslab.lab import orders, sources
from pgaslab.lab.reports import nearest
from pgaslab.lab.stepping import SteppedRun
from pgaslab.magics import flags, inquiry
from pgaslab.magics.background import follow
from pgaslab.magics.check import show_check
from pgaslab.magics.control import lab_for
from pgaslab.magics.network import what_if
from pgaslab.magics.values import ends_in_semicolon, show_values


def _parser() -> flags.Parser:
    parser = flags.Parser("%%spmd", "Run the cell on every PE.")
    names: dict[str, Any] = {"action": flags.Names, "nargs": "+", "default": [], "metavar": "A,B"}
    parser.add_argument("-n", type=flags.count, help="the number of PEs, if no lab runs yet")
    parser.add_argument("--push", **names, help="send the notebook's variables and functions in")
    parser.add_argument("--pull", **names, help="bring variables out, as a list with one a PE")
    parser.add_argument("--out", type=flags.name, metavar="NAME", help="keep the Run under NAME")
    parser.add_argument("--no-trace", action="store_true", help="record no single transfers")
    parser.add_argument("--check", action="store_true", help="look for races, and report them")
    seeds.add_flag(parser)
    parser.add_argument("--events", type=float, metavar="N", help="keep up to N traced events")
    parser.add_argument("--timeout", type=flags.seconds, metavar="S", help="stop after S seconds")
    parser.add_argument(
        "--background", action="store_true", help="return at once; --out is then a future"
    )
    parser.add_argument("--step", action="store_true", help="hold the PEs after each barrier")
    parser.add_argument("--network", metavar="SPEC", help="model the run on, say, torus:4x4")
    parser.add_argument("--latency", metavar="T", help="of a hop of that network, such as 2us")
    parser.add_argument("--bandwidth", metavar="R", help="of one of its links, such as 1GB/s")
    return parser


_PARSER = _parser()


@magics_class
class SpmdMagics(Magics):
    @cell_magic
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

        -n N          the number of PEs, for a lab not yet started
        --push a,f    send the notebook's variables and functions in first
        --pull b      afterwards, set `b` in the notebook to a list with one entry a PE
        --out NAME    set NAME to the Run, even if it fails
        --no-trace    record no single transfers
        --check       look for races and other mistakes of synchronisation, and report them
        --shake SEED  delay and reorder transfers, so that a missing fence or quiet shows
        --events N    keep up to N traced events, in place of 2**20
        --timeout S   stop the PEs after S seconds
        --background  return at once; NAME is then a future of the Run
        --step        the same, and hold the PEs after each barrier, with Step and Continue buttons
        --network SPEC  then model the run on a network, such as torus:4x4, hypercube:3 or bus
        --latency T, --bandwidth R  those of its links, in place of 1us and 10GB/s
        """
        with flags.plain_errors():
            options = _PARSER.read(line)
            if options is None:
                return
            cell, questions = inquiry.take_questions(cell)
            if cell.strip() or not questions:
                self._run(options, cell)
            for name, with_source in questions:
                print(inquiry.reply_to(name, with_source))

    def _run(self, options: argparse.Namespace, cell: str) -> None:
        shell: Any = self.shell
        names = shell.user_ns
        for name in options.push:
            if name not in names:
                raise UsageError(f"--push: the notebook has no {name!r}.{nearest(name, names)}")
        options.background |= options.step
        if options.pull and options.background:
            raise UsageError("--pull would have to wait for the run. Pull in a later cell.")
        model = what_if(options)
        pushed = (
            orders.payload_of({k: names[k] for k in options.push}, names) if options.push else None
        )
        silent = ends_in_semicolon(cell)
        lab = lab_for(options.n)
        # A blank line stands for the magic's own, so that numbers match the notebook's margin.
        text = "\n" + cell
        code = Cell(sources.name_cell(shell.displayhook.prompt_count, text), text)
        how = {"pushed": pushed, "background": options.background, "events": options.events}
        how |= {"check": options.check, "shake": options.shake}
        order = orders.for_code(code, (), not options.no_trace, options.timeout, **how)
        seeds.announce(order.shake, in_cell=True)
        if options.background:
            if options.step:
                lab._conductor.refuse_if_stepping()
            future = lab._submit(order, options.step)
            if options.out:
                names[options.out] = future
            if isinstance(future, SteppedRun) and notebook_shell() is not None:
                future._show()
            follow(future._job, silent)
            return
        try:
            run = lab._perform(order).run
        except (PgasError, KeyboardInterrupt) as error:
            run = getattr(error, "run", None)
            if run is not None and options.out:
                names[options.out] = run
            if run is not None and run.findings:
                show_check(run)
            raise
        assert run is not None
        if options.out:
            names[options.out] = run
        if not silent:
            show_values(run.values)
        show_check(run)
        names.update({name: lab.pull(name) for name in options.pull})
        if model is not None:
            model(run)
