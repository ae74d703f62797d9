"""Values of any dtype as colours and as short text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.markup import shortened
from pgaslab.views.chart import GREY, Key

# One family of hues, from light to dark, leaves the others to the PEs.
_STOPS = np.array([[226, 224, 244], [174, 168, 218], [128, 104, 184], [84, 39, 143], [38, 8, 74]])
_LEVELS = 32
RAMP = tuple(
    "#" + bytes(round(np.interp(at, range(5), channel)) for channel in _STOPS.T).hex()
    for at in np.linspace(0, 4, _LEVELS)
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
    return [shortened(str(value), 60) for value in values.ravel().tolist()]
