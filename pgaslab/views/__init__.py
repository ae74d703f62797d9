"""Live views of a lab, and the same views of a finished run.

Each function here displays itself and returns a `View`.

`charts/` holds what each view shows, as pure functions. The rest draws any chart: `figure` in
Bokeh and `picture` in Matplotlib. `focus` narrows a run to what has been picked.
May import: lab, analysis, models, host, telemetry, records, errors.
"""

from pgaslab.views.catalogue import (
    affinity,
    bandwidth,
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
    "dashboard",
    "heap",
    "network",
    "phases",
    "profile",
    "replay",
    "traffic",
]
