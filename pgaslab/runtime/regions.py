"""`pgaslab.region`: a name for a stretch of the user's code."""

from __future__ import annotations

from contextlib import ContextDecorator

from pgaslab import core

#: The regions that this PE is in, outermost first: each one's full name and when it began.
_open: list[tuple[str, int]] = []


class region(ContextDecorator):
    """Name a stretch of code for the profile: `with pgaslab.region("halo"):`, or as a decorator.

    The time and the calls inside it get that name in the `region` column of `run.profile()`.
    One inside another is named "step/halo". A region belongs to the PE, not to one of its threads.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a region takes a name, as in region("halo"), not {name!r}')
        if not name or "\0" in name:
            raise ValueError(f"a region's name must be some text, not {name!r}")
        self._name = str(name)

    def __enter__(self) -> None:
        outer = _open[-1][0] if _open else ""
        name = f"{outer}/{self._name}" if outer else self._name
        # A recursive function stays in its one region.
        if f"/{outer}".endswith(f"/{self._name}"):
            name = outer
        _open.append((name, core.enter_region(name)))

    def __exit__(self, *_: object) -> None:
        if _open:
            core.leave_region(*_open.pop(), _open[-1][0] if _open else "")


def forget_regions() -> None:
    """Start a run outside any region, whatever the last one left open."""
    _open.clear()
