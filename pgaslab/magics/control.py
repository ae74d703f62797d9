"""`%pgas`: starting, stopping and looking at the lab that the magics use."""

from __future__ import annotations

import argparse
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class

from pgaslab.errors import did_you_mean, lines
from pgaslab.lab import Lab, current, set_current
from pgaslab.lab import flags as lab_flags
from pgaslab.lab.options import config_of, updated, way_of
from pgaslab.lab.stepping import SteppedRun
from pgaslab.magics import debugging, experiment, flags
from pgaslab.units import parse_size

COMMANDS = {
    "start": "start a lab; harmless if the same one runs",
    "restart": "replace the PEs with fresh ones; their variables are lost",
    "stop": "end the lab",
    "status": "say what the lab is doing",
    "debug": "look at a PE's frames and variables, after a cell has failed",
    "affinity": "show an array's copies, and who reads and writes them",
    "phases": "show each PE's work and wait at each barrier",
    "bandwidth": "measure puts and gets, and plot them",
    "pairs": "measure the latency and the rate between every two PEs",
    "roofline": "measure the limits of memory (STREAM) and of arithmetic",
    "traffic": "show the bytes between each two PEs",
    "profile": "show the time and bytes of each line, and advice",
    "heap": "show the allocations, and how a remote address is found",
    "replay": "go through the last run transfer by transfer",
    "dashboard": "show the views together",
    "step": "take a `%%spmd --step` cell to its next barrier",
    "continue": "let it run to its end",
    "help": "show this",
}

_COMMAND_LIST = "\n".join(f"%pgas {command:<10} {job}" for command, job in COMMANDS.items())

OTHER_MAGICS = """
%%spmd [-n N] [--push A,B] [--pull A,B] [--out NAME] [--no-trace] [--events N] [--timeout S]
       [--share A,B [--block B] [--grid G]] [--scatter A,B] [--gather A,B]
       [--check] [--watch] [--shake SEED] [--background | --step]
       [--lang c [--cflags ...] [--args ...]]
       [--network SPEC [--latency T] [--bandwidth R]]
    Run the cell on every PE, where np, shmem, upc, jit, me and npes are defined.
%%spmd --vary n=1K..1M block=1,8 [--repeats R] [--bytes EXPR] [--setup CODE] [--label TEXT]
    Time the cell at every combination, and plot it. pes, bind and emulate vary the lab.
%%exercise TITLE [--points N]
    Check a student's answer with the cell's asserts, whose messages are the hints.
%shmem_put x[2:5], [7, 8, 9], pe=2             write to a PE's copy of a symmetric array
%shmem_get x, pe=2                             read it; without pe, read every PE's
%shmem_get A[2:, 0]                            read a shared array, by its global index
%shmem_atomic fetch_add, counter[0], 1, pe=0   change one element atomically
%shmem_heap                                    list the allocations

Add --help to %%spmd or to a %pgas command for its flags, or ? to any magic."""


_IDLED = "was idle for too long (PGASLAB_IDLE_MINUTES)"
_HOW_TO_START = "`%pgas start` or a %%spmd cell starts one."
_FILTERED_VIEWS = ("traffic", "profile", "replay", "dashboard")
_VIEWS = ("affinity", "phases", "heap", *_FILTERED_VIEWS)
#: The lab that `%pgas stop` ended. Run All ends with that, and the student then goes back.
_stopped: Lab | None = None


def running_lab() -> Lab:
    """The magics' lab, or a refusal that says how to start one."""
    lab = current()
    if lab is None:
        raise UsageError(f"no lab is running. {_HOW_TO_START}")
    return lab


def lab_for(n: int | None, **options: Any) -> Lab:
    """The magics' lab, started if need be. A lab that differs is never discarded unasked."""
    lab = current()
    if lab is None and _stopped is not None and n in (None, _stopped.n) and not options:
        lab = _stopped
        _refuse_if_not_ours_to_start(lab)
    if lab is None:
        lab = _new_lab(n, options)
    elif lab.status.state == "stopped":
        why = _IDLED if lab.status.idled else "had been stopped"
        lab.restart(n, **options)
        _adopt(lab)
        print(f"The last lab {why}, so its variables are gone. Started {lab.status.summary}.")
    elif not lab.matches(n, **options):
        raise UsageError(
            f"{lab.status.summary} is running. "
            f"`%pgas restart {lab_flags.spell({'n': n, **options})}` replaces it, "
            "and its variables are lost."
        )
    return lab


def lab_for_check() -> Lab | None:
    """The magics' lab, brought back if it has stopped. A check starts no other."""
    return None if current() is None and _stopped is None else lab_for(None)


def _adopt(lab: Lab) -> None:
    global _stopped
    _stopped = None
    set_current(lab)


def _end(lab: Lab) -> None:
    global _stopped
    lab.stop()
    _stopped = lab
    set_current(None)


def _new_lab(n: int | None, options: dict[str, Any]) -> Lab:
    lab = Lab(n, **options)
    _adopt(lab)
    print(f"Started {lab.status.summary}.")
    return lab


def _refuse_if_not_ours_to_start(lab: Lab) -> None:
    """A batch job is charged for, so one that was ended on purpose is never queued unasked."""
    way = way_of(lab.options)
    if way in ("slurm", "ipp_profile", "client"):
        again = "" if way == "client" else "`%pgas restart` asks the cluster for it again, and "
        raise UsageError(
            f"the last lab was stopped. {again}`%pgas start` starts one on this machine."
        )


def _unasked(lab: Lab, asked: dict[str, Any]) -> dict[str, Any]:
    """The lab's options that a `%pgas start` has left out, but for those that mean "none"."""
    rest = {k: v for k, v in lab.options.items() if k not in ("n", "client", *asked)}
    return {k: v for k, v in rest.items() if str(v).lower() not in ("none", "off", "local")}


def parser_of(command: str) -> flags.Parser:
    parser = flags.Parser(f"%pgas {command}", COMMANDS[command].capitalize() + ".")
    if command in ("start", "restart"):
        parser.add_argument("-n", type=flags.count, help="the number of PEs (at first, 4)")
        parser.add_argument(
            "--heap", nargs="+", metavar="SIZE", help="the most that a PE may allocate, as 512M"
        )
        if command == "start":
            parser.add_argument(
                "--fresh", action="store_true", help="first end any lab, and lose its variables"
            )
        lab_flags.add_arguments(parser)
    elif command == "debug":
        parser.add_argument("pe", nargs="?", type=flags.count, help="by default, one at fault")
        parser.add_argument(
            "--timeout", type=flags.seconds, default=10, metavar="S", help="for one command (10)"
        )
    elif command == "affinity":
        parser.add_argument("name", nargs="?", help="a symmetric array")
    elif command in _FILTERED_VIEWS:
        parser.add_argument("--variable", metavar="NAME", help="only calls on this array")
        parser.add_argument("--op", help="only put, get or atomic, or the call of this name")
        parser.add_argument("--phase", type=flags.count, metavar="K", help="only this phase")
        parser.add_argument("--pe", type=flags.count, metavar="P", help="only this PE's calls")
    elif command == "bandwidth":
        from pgaslab.measure import options

        options.add_arguments(parser)
        options.add_lab_arguments(parser)
        experiment.add_out_flag(parser)
    elif command in experiment.STUDIES:
        experiment.add_study_flags(parser, command)
    return parser


@magics_class
class ControlMagics(Magics):
    @line_magic
    @flags.documented_with(_COMMAND_LIST)
    def pgas(self, line: str) -> None:
        """Start, stop and look at the lab. `%pgas COMMAND --help` explains a command's flags.

        A view stays live, so open it before the cell that you want to watch. Traffic, profile,
        replay and dashboard take the filters --variable NAME, --op OP, --phase K and --pe P.
        """
        command, *rest = line.split(None, 1) or ["help"]
        command = "help" if command in ("-h", "--help") else command
        if command not in COMMANDS:
            hint = did_you_mean(command, COMMANDS) or f" There are: {', '.join(COMMANDS)}."
            raise UsageError(f"%pgas has no command {command!r}.{hint}")
        with flags.plain_errors():
            options = parser_of(command).read("".join(rest))
            if options is None:
                return
            if command in _VIEWS:
                _open_view(command, **vars(options))
            elif command in experiment.STUDIES:
                experiment.run_study(lab_for(None), command, options, self._names)
            else:
                getattr(self, f"_{command}")(options)

    @property
    def _names(self) -> dict[str, Any]:
        shell: Any = self.shell
        names: dict[str, Any] = shell.user_ns
        return names

    def _start(self, options: argparse.Namespace) -> None:
        lab, asked = current(), _lab_options(options)
        if options.fresh and lab is not None:
            # A mistyped flag must not cost the lab.
            config_of(updated({}, {"n": options.n, **asked}))
            if "heap" in asked:
                parse_size(asked["heap"])
            if lab.status.state != "stopped":
                print("Stopped the last lab, so its variables are gone.")
            _end(lab)
            lab = None
        unasked = {} if lab is None else _unasked(lab, asked)
        stopped = lab is not None and lab.status.state == "stopped"
        if lab is None or (stopped and unasked and (options.n or asked)):
            _new_lab(options.n, asked)
            return
        lab_for(options.n, **asked)
        if not stopped:
            note = (
                f"It has `{lab_flags.spell(unasked)}`, which this line does not ask for. "
                "To be rid of that, and of its variables, add `--fresh`."
            )
            running = f"Already running {lab.status.summary}."
            print(lines(running, note if unasked else "", lab.status.trouble))

    def _restart(self, options: argparse.Namespace) -> None:
        lab = current() or _stopped
        if lab is None:
            _new_lab(options.n, _lab_options(options))
        else:
            lab.restart(options.n, **_lab_options(options))
            _adopt(lab)
            print(f"Restarted as {lab.status.summary}.")

    def _stop(self, options: argparse.Namespace) -> None:
        lab = current()
        if lab is not None:
            _end(lab)
        print("No lab is running." if lab is None else "Stopped the lab.")

    def _status(self, options: argparse.Namespace) -> None:
        lab = current()
        if lab is not None and lab.status.state != "stopped":
            print(lab.status)
        else:
            why = f": it {_IDLED}" if lab is not None and lab.status.idled else ""
            print(f"No lab is running{why}. {_HOW_TO_START}")

    def _debug(self, options: argparse.Namespace) -> None:
        debugging.debug(current(), options.pe, timeout=options.timeout)

    def _help(self, options: argparse.Namespace) -> None:
        print(_COMMAND_LIST, OTHER_MAGICS, sep="\n")

    def _step(self, options: argparse.Namespace) -> None:
        print(running_lab().status.where() if _stepped_run().step() else "The run has ended.")

    def _continue(self, options: argparse.Namespace) -> None:
        future = _stepped_run()
        future.resume()
        future.wait()
        print("The run has ended.")

    def _bandwidth(self, options: argparse.Namespace) -> None:
        from pgaslab.measure.options import check_options, options_from

        wanted = options_from(options)
        lab = lab_for(None)
        check_options(lab.n, wanted)
        experiment.run_sweep(lab, wanted, options.out, self._names)


def _stepped_run() -> SteppedRun:
    future = running_lab().status.stepped_run
    if future is None:
        raise UsageError("no cell is being stepped. `%%spmd --step` starts one.")
    return future


def _open_view(view: str, /, **arguments: Any) -> None:
    # Bokeh takes a second to import, so only a view pays for it.
    from pgaslab import views

    getattr(views, view)(lab_for(None), **arguments)


def _lab_options(options: argparse.Namespace) -> dict[str, Any]:
    heap = {} if options.heap is None else {"heap": " ".join(options.heap)}
    return heap | lab_flags.options_from(options)
