"""Values of any dtype as colours and as short text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.markup import shortened
from pgaslab.views.chart import GREY, Key, themed

_LEVELS = 32


def _ramp(*stops: str) -> list[str]:
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    return [
        "#" + bytes(round(np.interp(at, range(len(stops)), each)) for each in channels).hex()
        for at in np.linspace(0, len(stops) - 1, _LEVELS)
    ]


#: One family of hues leaves the others to the PEs. In either theme it leads away from the
#: background, so that the largest values stand out.
RAMP = tuple(
    map(
        themed,
        _ramp("#e2e0f4", "#aea8da", "#8068b8", "#54278f", "#26084a"),
        _ramp("#262238", "#4b3d80", "#7f66c0", "#b9a5ec", "#f1ebff"),
    )
)


@dataclass(frozen=True)
class Shades:
    """A colour for each value, and the legend that explains them."""

    colours: NDArray[np.str_]
    legend: tuple[Key, ...]


def shade(values: NDArray[Any]) -> Shades:
    """Colour numbers by size, complex numbers by magnitude, and records by their first field."""
    what = "value"
    while values.dtype.names:
        field = values.dtype.names[0]
        what = f"field {field!r}"
        values = values[field].reshape(*values.shape, -1)[..., 0]
    if values.dtype.kind not in "biufc":
        return Shades(np.full(values.shape, RAMP[0]), ())
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            values, what = np.abs(values), f"magnitude of {what}"
        # Halving keeps the distance between the largest floats finite.
        halves = values.astype(np.float64) / 2
    finite = np.isfinite(halves)
    levels = np.full(values.shape, _LEVELS)
    legend: list[Key] = []
    if finite.any():
        shown = halves[finite]
        low, span = shown.min(), np.ptp(shown)
        levels[finite] = np.rint((shown - low) / (span or 1) * (_LEVELS - 1))
        least, most = format_values(np.array([values[finite].min(), values[finite].max()]), 4)
        legend.append(
            Key(f"{what}: {least} to {most}", (*RAMP[::4], RAMP[-1]))
            if span
            else Key(f"{what}: {least}", RAMP[:1])
        )
    if not finite.all():
        legend.append(Key("NaN or infinite", (GREY,)))
    return Shades(np.array([*RAMP, GREY])[levels], tuple(legend))


def format_values(values: NDArray[Any], digits: int) -> list[str]:
    """Each value as text, with floating-point numbers cut to `digits` figures."""
    if values.dtype.kind in "fc":
        plain = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
        return [format(value, f".{digits}g") for value in plain.ravel().tolist()]
    return [shortened(str(_plain(value)), 60) for value in values.ravel().tolist()]


def _plain(value: Any) -> Any:
    """NumPy leaves an array in a record's tuple, where it would print with its dtype."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
