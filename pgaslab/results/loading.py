"""`pgaslab.load`: the way back from every kind of saved file."""

from __future__ import annotations

import os

from pgaslab.results import saved, sweep
from pgaslab.results.experiment import EXPERIMENT, Experiment
from pgaslab.results.run import Run
from pgaslab.results.studies import Pairs, Roofline
from pgaslab.results.sweep import Sweep
from pgaslab.storage import archive

_STUDIES = {kind._chart: kind for kind in (Experiment, Pairs, Roofline)}


def load(path: str | os.PathLike[str]) -> Run | Sweep | Experiment:
    """Open a saved run, sweep or experiment, from this or any earlier version.

    Their `save` methods, `pgaslab run --trace` and `pgaslab bench -o` write them. No lab is
    needed, and nothing in the file is executed. A file that is truncated, damaged, oversized, from
    a newer pgaslab or not pgaslab's at all raises a ValueError that says which.
    """
    contents = archive.read(path, [saved.RUN, sweep.SWEEP, EXPERIMENT])
    try:
        if contents.kind == EXPERIMENT.name:
            return _STUDIES[contents.details["study"]]._restore(contents)
        return saved.restore(contents, Run) if contents.kind == "run" else sweep.restore(contents)
    except saved.UnknownOperation as error:
        raise ValueError(
            f"{path} was saved by a newer pgaslab: it records {error}(), which this one does not "
            "have. Upgrade pgaslab to open it."
        ) from None
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        kind = f"an {contents.kind}" if contents.kind == EXPERIMENT.name else f"a {contents.kind}"
        raise ValueError(f"{path} is damaged: it is not laid out as {kind} is ({error}).") from None
