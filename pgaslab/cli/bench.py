"""Measure latency, bandwidth, message rate, atomics and collectives, beside the installed peers."""

from __future__ import annotations

import argparse
import signal
import sys
from contextlib import ExitStack

from pgaslab.errors import PgasError
from pgaslab.host import Host
from pgaslab.lab import Lab, flags, options
from pgaslab.measure import options as sweep_options
from pgaslab.measure.bench import report
from pgaslab.measure.bench.comparison import Comparison
from pgaslab.measure.bench.job import LibraryError
from pgaslab.measure.bench.peers import Peer, find_peers
from pgaslab.measure.bench.plan import FULL, OPS, make_plan
from pgaslab.results.sweep import Sweep
from pgaslab.storage.files import check_writable, replacing

_USUAL_PES = 2
_NO_PEERS = (
    "No peer was found. Install mpi4py or shmem4py here, or name an environment that has one "
    "with --peer or PGASLAB_PEERS."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, help="the number of PEs (default: 2, or a launcher's own)")
    parser.add_argument("--quick", action="store_true", help="three sizes, and three short rounds")
    sweep_options.add_arguments(parser, FULL, OPS)
    parser.add_argument(
        "--peers", action="store_true", help="take turns with mpi4py and shmem4py, where found"
    )
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="ENV",
        help="an environment, or its python, that has a peer; repeatable; implies --peers",
    )
    parser.add_argument(
        "--peers-may-listen",
        action="store_true",
        help="start peers outside a private network, though their launchers then open ports",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        help="save every sample for pgaslab.load, or the JSON if FILE ends in .json",
    )
    flags.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        # A batch system's time limit should cost no more than Ctrl-C does.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous)
        try:
            comparison = _prepare(args, stack)
        except PgasError as error:
            print(f"pgaslab bench: {error}", file=sys.stderr)
            return 1
        return _compare(comparison, args)


def _compare(comparison: Comparison, args: argparse.Namespace) -> int:
    status = 0
    try:
        comparison.run(progress=sys.stderr.isatty())
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except LibraryError:
        status = 1
    sweep = comparison.sweep
    # Saved before it is printed, since stdout may be a pipe that has closed.
    if args.output is not None and sweep.progress[0] and not _save(sweep, args.output):
        status = status or 1
    text = report.as_json(sweep) if args.json else report.as_text(sweep)
    # The tables have "µ" and "±", which a batch job's encoding may lack.
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    if status and sweep.notes:
        print(f"pgaslab bench: {sweep.notes[-1]}", file=sys.stderr)
    return status


def _prepare(args: argparse.Namespace, stack: ExitStack) -> Comparison:
    """Refuse now whatever would otherwise fail after a minute's work."""
    wanted = args.peers or args.peer
    try:
        if args.output is not None:
            check_writable(args.output)
        if flags.options_from(args):
            return _prepare_in_a_lab(args, stack)
        n = _USUAL_PES if args.n is None else args.n
        Host(n).close()
        plan = make_plan(n, sweep_options.options_from(args), args.quick)
        peers: list[Peer] = find_peers(args.peer, args.peers_may_listen) if wanted else []
        comparison = Comparison(plan, peers)
    except (ValueError, OSError, MemoryError) as error:
        args.refuse(str(error))
    if wanted and not peers:
        comparison.sweep.notes.append(_NO_PEERS)
    return comparison


def _prepare_in_a_lab(args: argparse.Namespace, stack: ExitStack) -> Comparison:
    if args.peers or args.peer:
        raise ValueError("peers run on this machine alone: leave out --peers, or the lab's flags.")
    where = options.updated({}, {"n": args.n, **flags.options_from(args)})
    given = sweep_options.options_from(args)
    if (asked := options.config_of(where)).way == "local":
        where.setdefault("n", _USUAL_PES)
    # Once beforehand, since the lab may take hours to get through a queue.
    make_plan(asked.n or 2, given if asked.n else given | {"pairs": None}, args.quick)
    runner = stack.enter_context(Lab(**where))._runner()
    return Comparison(make_plan(runner.n, given, args.quick, runner.job_map), runner=runner)


def _save(result: Sweep, path: str) -> bool:
    try:
        if path.lower().endswith(".json"):
            with replacing(path) as file:
                file.write(report.as_json(result).encode() + b"\n")
        else:
            result.save(path)
    except (OSError, ValueError) as error:
        print(f"pgaslab bench: cannot save {path}: {error}", file=sys.stderr)
        return False
    return True
