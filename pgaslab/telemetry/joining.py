"""Joins what several hosts recorded. A host's traffic and samples have a row for each of its PEs.

Each host times events from its own first start. All start as they leave one barrier, so their
clocks agree to about the network's latency.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.telemetry.marks import join_marks
from pgaslab.telemetry.recorder import in_order
from pgaslab.telemetry.tables import Sample, Trace


def _rows(parts: Sequence[NDArray[Any]], hosts: Sequence[int]) -> NDArray[Any]:
    joined = np.empty((len(hosts), *parts[0].shape[1:]), parts[0].dtype)
    joined[np.argsort(hosts, kind="stable")] = np.concatenate(parts)
    return joined


def join_samples(parts: Sequence[Sample], hosts: Sequence[int]) -> Sample:
    """Join the hosts' samples of an allocation. PE `pe` is on host number `hosts[pe]`."""
    # An allocation that is being made or freed is on some hosts and not on others.
    if len({part.values.shape[1] for part in parts}) > 1:
        return Sample(1, np.empty((len(hosts), 0), parts[0].values.dtype))
    return Sample(parts[0].step, _rows([part.values for part in parts], hosts))


def join_traces(parts: Sequence[Trace], hosts: Sequence[int]) -> Trace:
    """Join the hosts' traces of a run."""
    files = tuple(dict.fromkeys(name for part in parts for name in part.files))
    regions = tuple(dict.fromkeys(name for part in parts for name in part.regions))

    def renumbered(part: Trace, name: str) -> NDArray[Any]:
        rows: NDArray[Any] = getattr(part, name).copy()
        rows["file"] = np.array([files.index(each) for each in part.files])[rows["file"]]
        if name in ("events", "totals"):
            numbers = np.array([regions.index(each) for each in part.regions])
            rows["region"] = numbers[rows["region"]]
        return rows

    def table(name: str) -> NDArray[Any]:
        tables = [renumbered(part, name) for part in parts]
        joined: NDArray[Any] = np.concatenate(tables, dtype=tables[0].dtype)
        return joined[np.argsort(joined["pe"], kind="stable")]

    sampled = [id for id in parts[0].samples if all(id in part.samples for part in parts)]
    marks = [part.marks for part in parts if part.marks is not None]
    delivered = [part.collective_traffic for part in parts if part.collective_traffic is not None]
    joined = join_marks(marks) if marks else None
    if joined and len(marks) < len(parts) and not any(part.running for part in parts):
        # A host was lost, and its PEs' marks with it.
        joined = replace(joined, incomplete_from=1)
    return Trace(
        run=parts[0].run,
        running=any(part.running for part in parts),
        traced=any(part.traced for part in parts),
        seconds=max(part.seconds for part in parts),
        traffic=_rows([part.traffic for part in parts], hosts),
        calls=_rows([part.calls for part in parts], hosts),
        phases=in_order(table("phases"), table("totals")),
        events=table("events"),
        totals=table("totals"),
        dropped=sum(part.dropped for part in parts),
        dropped_phases=sum(part.dropped_phases for part in parts),
        files=files,
        allocations={k: v for part in reversed(parts) for k, v in part.allocations.items()},
        samples={id: join_samples([part.samples[id] for part in parts], hosts) for id in sampled},
        regions=regions,
        spans={pe: span for part in parts for pe, span in part.spans.items()},
        setup=max(part.setup for part in parts),
        marks=joined,
        excerpts=np.concatenate([part.excerpts for part in parts]),
        collective_traffic=sum(delivered, np.zeros((len(hosts), len(hosts)), np.int64)),
        deliveries=table("deliveries"),
        dropped_deliveries=sum(part.dropped_deliveries for part in parts),
    )
