"""Live views of a lab, and the same views of a finished run.

Each function here displays itself and returns a `View`.

`charts/` holds what each view shows, as pure functions. The rest draws any chart: `figure` in
Bokeh and `picture` in Matplotlib. `narrowing` cuts a run down to what has been picked.
A lab or a run is known only as a `source.Source` of tables. May import `analysis`, `models`,
`storage` and what lies below them.
"""

from pgaslab.views.catalogue import (
    affinity,
    bandwidth,
    compare,
    dashboard,
    heap,
    network,
    phases,
    profile,
    replay,
    traffic,
)
from pgaslab.views.view import View

__all__ = [
    "View",
    "affinity",
    "bandwidth",
    "compare",
    "dashboard",
    "heap",
    "network",
    "phases",
    "profile",
    "replay",
    "traffic",
]
