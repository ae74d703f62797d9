"""What `pgaslab doctor` looks at.

It has to work in a broken installation, so each check imports what it needs itself.
"""

from pgaslab.cli.checks.findings import Level
from pgaslab.cli.checks.machine import survey
from pgaslab.cli.checks.trial import self_test

__all__ = ["Level", "self_test", "survey"]
