"""`pgaslab.load`: the way back from every kind of saved file."""

from __future__ import annotations

import os

from pgaslab.lab import archive
from pgaslab.lab.sweep.result import SWEEP, Sweep, restore


def load(path: str | os.PathLike[str]) -> Sweep:
    """Open a file that `Sweep.save` or `pgaslab bench -o` wrote, in this or any earlier version.

    No lab is needed, and nothing in the file is executed. A file that is truncated, damaged,
    oversized, from a newer pgaslab or not pgaslab's at all raises a ValueError that says which.
    """
    contents = archive.read(path, [SWEEP])
    try:
        return restore(contents)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged: it is not laid out as a {contents.kind} is ({error})."
        ) from None
