"""Marks each line of pgaslab that a process runs. `.ci/run coverage` has every process import this.

A lab ends its PEs with SIGKILL, so coverage.py, which saves at exit, would miss them. Here a line
is on disk when it first runs: byte N of a source file's copy in MARKS stands for line N.
"""

import os
import sys
from contextlib import suppress
from types import CodeType

ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
MARKS = os.path.join(ROOT, ".ci", "envs", "marks")
SOURCES = (f"{ROOT}/pgaslab/", f"{ROOT}/kernels/")


def mark(code: CodeType, line: int) -> object:
    if code.co_filename.startswith(SOURCES):
        # Some tests run as another account, or with no file descriptor to spare.
        with suppress(OSError):
            marks = os.open(MARKS + code.co_filename.removeprefix(ROOT), os.O_WRONLY)
            os.pwrite(marks, b"\1", line)
            os.close(marks)
    return sys.monitoring.DISABLE


sys.monitoring.use_tool_id(sys.monitoring.COVERAGE_ID, "coverage")
sys.monitoring.register_callback(sys.monitoring.COVERAGE_ID, sys.monitoring.events.LINE, mark)
sys.monitoring.set_events(sys.monitoring.COVERAGE_ID, sys.monitoring.events.LINE)
