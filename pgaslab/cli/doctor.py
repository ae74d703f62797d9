"""Say what this machine offers and how to mend what is missing, then test the installation."""

from __future__ import annotations

import argparse
import itertools

from pgaslab.cli.checks.findings import Level
from pgaslab.cli.checks.machine import survey
from pgaslab.cli.checks.trial import self_test


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if anything failed."


def run(args: argparse.Namespace) -> int:
    failures = 0
    for finding in itertools.chain(survey(), self_test()):
        print(f"{finding.level:<5} {finding.subject:<12} {finding.text}", flush=True)
        if finding.cure:
            print(f"{'':<19}{finding.cure}", flush=True)
        failures += finding.level == Level.FAIL
    print(f"\nChecks that failed: {failures}." if failures else "\npgaslab works on this machine.")
    return 1 if failures else 0
