"""A lab, from the notebook's side.

`lab` is the public interface. A `scheduler` thread takes each `submission` in turn, and gives it an
`execution` on the engines, which the supervisor follows. `cluster` has labs on other hosts.

May import `measure`, `supervisor`, `launch` and the layers below them.
"""

from pgaslab.lab.lab import Lab, current, set_current
from pgaslab.lab.requests import NotebookCell

__all__ = ["Lab", "NotebookCell", "current", "set_current"]
