"""Where a run's time went, and why: pure functions of a `Trace`.

May import `host` and what lies below it.

`constructs` says what each recorded operation is, and `factors` makes the profile of them.
`timeline` finds who waited for whom, and `traffic` what each line's transfers cost. `waits`,
`transfers` and `layouts` each look for some causes, which `advice` ranks.
`tables` lays out the events and the heap for users.
"""

from pgaslab.analysis.advice import advise
from pgaslab.analysis.constructs import FACTORS
from pgaslab.analysis.factors import profile
from pgaslab.analysis.timeline import critical_path
from pgaslab.analysis.wording import Advice

__all__ = ["FACTORS", "Advice", "advise", "critical_path", "profile"]
