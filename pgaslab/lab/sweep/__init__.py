"""Bandwidth sweeps: what to measure, measuring it on a lab, and keeping the samples.

May import the rest of `lab`, `probes`, `host` and what lies below them.
"""

from pgaslab.lab.sweep.measuring import measure
from pgaslab.lab.sweep.options import add_arguments, options_from
from pgaslab.lab.sweep.result import Sweep

__all__ = ["Sweep", "add_arguments", "measure", "options_from"]
