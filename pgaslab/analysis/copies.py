"""A cause that costs memory as well as time: whole shared arrays copied for NumPy functions."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from pgaslab.analysis.constructs import is_op
from pgaslab.analysis.traffic import Traffic
from pgaslab.analysis.wording import Advice, advice, name_places, name_variable, places_of, quoted
from pgaslab.records import Op
from pgaslab.telemetry.tables import name_pes
from pgaslab.units import format_size

_LARGE = 1 << 20
_SITE = ["allocation", "file", "line"]


def private_copies(traffic: Traffic) -> Iterator[Advice]:
    """Find the lines that give a large shared array to a function that is not collective."""
    trace, reads = traffic.trace, traffic.totals
    copies = pd.DataFrame(trace.totals[is_op(trace.totals["op"], Op.PRIVATE_COPY)])
    copies = copies[copies["nbytes"] >= _LARGE * copies["count"]]
    for _, rows in copies.groupby(_SITE):
        allocation, file, line = site = rows[_SITE].iloc[0].tolist()
        name, places = name_variable(trace, allocation), places_of(trace, [(file, line)])
        count, pes = int(rows["count"].sum()), rows["pe"].unique().tolist()
        made = "a private copy" if count == 1 else f"{count:,} private copies"
        problem = (
            f"{name_pes(pes)} made {made} "
            f"of all {format_size(int(rows['nbytes'].sum()) // count)} of {quoted(name)}"
            f"{name_places(places)}, for a NumPy function that the owners cannot compute."
        )
        cure = (
            "Build it from whole-array operations, such as ufuncs, reductions, `np.sort` and `@`, "
            "or apply it to each thread's `.local`. If a copy is what you want, write `A[:]`."
        )
        # An untraced run has no times for the reads.
        seconds = traffic.cost(reads[(reads[_SITE] == site).all(axis=1)]) or min(
            rows["nbytes"].max() * traffic.link.byte_seconds, trace.seconds
        )
        yield advice("private-copy", seconds, pes, places, problem, cure, name)
