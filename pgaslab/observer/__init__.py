"""Shows the race checker and the affinity map the plain reads and writes of symmetric memory.

An ndarray cannot be hooked, so for a checked run (`session`) each function of the user's is given
instrumented code (`functions`, `instrumented`), compiled from rewritten source (`rewriter`). That
calls the compiled hooks in `core._hooks`, which hand uncommon cases to `rules`: `elements` for
indices, `callees` and the tables in `numpy_calls` and `python_calls` for calls, and `jitted` for
`@jit`. What cannot be seen is reported as a *miss*, which makes the run incomplete (`escapes`).

Only a checked or watched run imports this package. May import `compiler` and the layers below it.
"""

from pgaslab.core._hooks import callee
from pgaslab.observer.functions import instrument_all
from pgaslab.observer.instrumented import compile_instrumented
from pgaslab.observer.session import module_code, observing

__all__ = ["callee", "compile_instrumented", "instrument_all", "module_code", "observing"]
