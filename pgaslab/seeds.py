"""The seed of a shaken run: its flag, its check and its notice. Loads no NumPy."""

from __future__ import annotations

import argparse
import sys
from numbers import Integral


def seed_of(shake: object) -> int:
    """Check a `shake=` argument."""
    if isinstance(shake, bool) or not isinstance(shake, Integral):
        raise TypeError(f"shake must be a seed, a whole number such as 1, not {shake!r}.")
    if not 0 <= int(shake) < 2**63:
        raise ValueError(f"shake must be from 0 to 2**63 - 1, not {shake}.")
    return int(shake)


def _seed(text: str) -> int:
    try:
        return seed_of(int(text))
    except ValueError:
        why = f"{text!r} is not a seed: give a whole number from 0 to 2**63 - 1, as in --shake 1"
        raise argparse.ArgumentTypeError(why) from None


def add_flag(parser: argparse.ArgumentParser) -> None:
    """Give a command `--shake SEED`."""
    text = "delay transfers and interleave the PEs, so that a missing fence or a lost update shows"
    parser.add_argument("--shake", type=_seed, metavar="SEED", help=text)


def announce(seed: int | None, *, in_cell: bool = False) -> None:
    """Say, before its output, that a run is shaken. A notebook paints stderr like an error."""
    if seed is not None:
        notice = f"Shaking with seed {seed}: transfers are late, and the PEs are interleaved."
        print(notice, file=sys.stdout if in_cell else sys.stderr, flush=True)
