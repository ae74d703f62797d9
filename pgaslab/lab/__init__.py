"""A lab, from the notebook's side.

`lab` is the public interface. A `conductor` thread takes its `job`s one at a time, and gives each
an `execution` on the engines, which the supervisor follows. `cluster` has labs on other hosts.

May import `measure`, `supervisor`, `launch` and the layers below them.
"""

from pgaslab.lab.lab import Lab, current, set_current
from pgaslab.lab.orders import NotebookCell

__all__ = ["Lab", "NotebookCell", "current", "set_current"]
