"""Shows the race checker the plain reads and writes of symmetric memory.

An ndarray cannot be hooked, so for a checked run each function of the user's is given a *twin* of
its code (`twins`, `session`), compiled from rewritten source (`rewriter`). That calls the compiled
hooks in `core._hooks`, which go by `rules`: `elements` for indices, `callees` and the tables in
`numpy_calls` and `python_calls` for calls, and `jitted` for `@jit`.

Only a checked run imports this package. May import `compiler` and the layers below it.
"""

from pgaslab.core._hooks import callee
from pgaslab.observer.functions import adopt_all
from pgaslab.observer.session import module_code, observing
from pgaslab.observer.twins import compile_twin

__all__ = ["adopt_all", "callee", "compile_twin", "module_code", "observing"]
