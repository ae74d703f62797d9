"""`%%spmd --network`: show a cell's run as it would go on a network."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from IPython.core.error import UsageError

from pgaslab import models
from pgaslab.results.run import Run


def what_if(options: argparse.Namespace) -> Callable[[Run], None] | None:
    """Check the flags before the cell runs, and give what to do with its run afterwards."""
    given = {name: getattr(options, name) for name in ("latency", "bandwidth")}
    link = {name: value for name, value in given.items() if value is not None}
    if options.network is None:
        for name in link:
            raise UsageError(
                f"--{name} is for the model of --network SPEC. To slow the PEs' real transfers, "
                "restart the lab with --emulate."
            )
        return None
    if options.background:
        raise UsageError(
            "--network would have to wait for the run. Keep it with --out, and in a later cell "
            "give its result() to pgaslab.models.network(SPEC).replay."
        )
    from pgaslab.models.networks.replay import link_of

    try:
        network = models.network(options.network)
        if link:
            link_of(**link)
    except ValueError as error:
        raise UsageError(f"--network: {error}") from None
    return lambda run: network.replay(run, **link)._ipython_display_()
