"""A program from `pgaslab cc` that was started by itself: as one PE, or as a rank of `mpiexec`.

`core/process/life.c` starts this, with the program's path and then its own arguments.
"""

from __future__ import annotations

import signal
import sys

from pgaslab import core, runtime
from pgaslab.c import driver, programs
from pgaslab.engine.tracebacks import format_user_traceback


def main(path: str, *argv: str) -> int:
    # Nobody is there to cancel the run, or to outlive the process.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        core.my_pe()
        programs.run(driver.read_program(path, observed=False), argv)
    except runtime.GlobalExit:
        raise
    except SystemExit as leaving:
        status = programs.status_of(leaving)
    except Exception as error:
        sys.stderr.write(format_user_traceback(error))
        status = programs.status_of(error)
    else:
        return 0
    # The other ranks would wait for this one.
    raise runtime.GlobalExit(status, f"ended with status {status}")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
