"""Live views of a lab, and the same views of a finished run.

Each of `affinity`, `phases`, `bandwidth` and `dashboard` displays itself and returns a `View`.

`charts/` holds what each view shows, as pure functions. The rest draws any chart: `figure` in
Bokeh and `picture` in Matplotlib. May import: lab, host, telemetry, records, errors.
"""

from pgaslab.views.catalogue import affinity, bandwidth, dashboard, phases
from pgaslab.views.view import View

__all__ = ["View", "affinity", "bandwidth", "dashboard", "phases"]
