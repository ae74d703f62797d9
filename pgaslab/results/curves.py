"""The curves of a sweep: what tells them apart, their names, and their headline figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

#: The columns that tell one curve from another, and one point from another.
CURVE = ["library", "op", "routine", "origin", "target", "buffers", "loop", "stride", "pairs"]
CURVE += ["window", "both_ways"]
POINT = [*CURVE, "bytes"]

_ARROWS = {"put": "→", "put_nbi": "→", "put_only": "→", "get": "←", "pingpong": "↔"}
_ARROWS |= dict.fromkeys(["fetch_add", "compare_swap"], "→")


def names(points: pd.DataFrame, machine: dict[str, Any]) -> list[str]:
    """Name each point's curve by its operation and method, and by whatever else differs."""
    remote = points[points["op"] != "copy"]
    differs = {column for column in CURVE if remote[column].nunique() > 1}
    copies = points[points["op"] == "copy"]
    differs_in_copies = {column for column in CURVE if copies[column].nunique() > 1}
    shared = points.groupby(CURVE, sort=False)["shared_core"].transform("mean") > 0.5
    found = []
    for point, on_one_core in zip(points[CURVE].to_dict("records"), shared, strict=True):
        copy = point["op"] == "copy"
        varied = differs_in_copies if copy else differs
        words = ["local copy" if copy else point["op"], *_where(point, machine, varied)]
        words.append(point["buffers"])
        if on_one_core:
            words.append("shared core")
        usual = {"library": "pgaslab", "loop": "python", "routine": "auto"}
        words += [point[key] for key in usual if key in varied or point[key] != usual[key]]
        if point["stride"] > 1 or "stride" in varied:
            words.append(f"stride {point['stride']}")
        if point["window"]:
            words.append(f"window {point['window']}")
        found.append(", ".join(words))
    return found


def _where(point: dict[Any, Any], machine: dict[str, Any], varied: set[str]) -> list[str]:
    origin, target = point["origin"], point["target"]
    emulated = ["emulated"] if "emulated" in machine else []
    if point["op"] == "copy":
        if point["pairs"] > 1:
            return [f"{point['pairs']} PEs at once"]
        return [f"on PE {origin}"] if "origin" in varied else []
    if point["op"] not in _ARROWS:
        return emulated
    if origin < 0:
        return [f"{point['pairs']} pairs at once", *emulated]
    words = [f"PE {origin} {_ARROWS[point['op']]} {target}"]
    if point["both_ways"]:
        words = [f"PE {origin} ↔ {target}", "both ways"]
    hosts = dict(enumerate(machine.get("hosts", ())))
    if len(set(hosts.values())) > 1:
        words.append("within a host" if hosts.get(origin) == hosts.get(target) else "across hosts")
    return words + emulated


def headlines(points: pd.DataFrame) -> pd.DataFrame:
    """Give each curve's time at its smallest size, and its rate at its largest."""
    curves = points.sort_values("bytes", kind="stable").groupby([*CURVE, "curve"], sort=False)
    table = curves.agg(
        smallest=("bytes", "first"),
        latency=("seconds", "first"),
        largest=("bytes", "last"),
        rate=("rate", "last"),
    )
    table = table.reset_index()
    # Each of several pairs waits for its own operation, and not for a share of it.
    return table.assign(latency=table["latency"] * table["pairs"])
