"""The settings of an emulated network."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

_NUMBER = r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*"
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_RATE = re.compile(_NUMBER + r"(?:([kKMGT])(i)?)?(B/s|Bps|b/s|bit/s|bps)")
_EXAMPLE = "latency=20us,bandwidth=1GB/s"
_LONGEST_LATENCY, _LEAST_BANDWIDTH = 10.0, 1000.0


@dataclass(frozen=True)
class Network:
    """A remote operation on `n` bytes takes `latency + n / bandwidth` seconds."""

    latency: float = 0.0
    bandwidth: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.latency <= _LONGEST_LATENCY:
            raise ValueError(f"emulate: latency must be from 0 to 10 s, not {self.latency:g} s")
        if not self.bandwidth >= _LEAST_BANDWIDTH:
            raise ValueError(f"emulate: bandwidth must be 1kB/s or more, not {self.bandwidth:g}B/s")

    def __str__(self) -> str:
        """The label that figures carry."""
        return f"emulated network: {self.figures}"

    @property
    def figures(self) -> str:
        unit = next((unit for unit in ("s", "ms") if self.latency >= _SECONDS[unit]), "µs")
        text = f"latency {self.latency / _SECONDS[unit]:g} {unit}"
        if self.bandwidth == math.inf:
            return text
        power = min(int(math.log10(self.bandwidth)) // 3, 4)
        return f"{text}, bandwidth {self.bandwidth / 1000**power:g} {' kMGT'[power]}B/s"


def parse_network(settings: str | Mapping[str, str | float] | Network) -> Network:
    """Read "latency=20us,bandwidth=1GB/s", or a mapping, whose numbers are seconds and bytes/s."""
    if isinstance(settings, Network):
        return settings
    if isinstance(settings, str):
        pairs: list[tuple[str, str | float]] = [
            (part.partition("=")[0].strip(), part.partition("=")[2]) for part in settings.split(",")
        ]
    else:
        pairs = list(settings.items()) if isinstance(settings, Mapping) else []
    readers = {"latency": _seconds, "bandwidth": _rate}
    if not pairs or len(dict(pairs)) < len(pairs) or dict(pairs).keys() - readers.keys():
        raise ValueError(
            f"emulate takes latency, bandwidth or both, as in {_EXAMPLE}, not {settings!r}"
        )
    return Network(
        **{
            key: float(value)
            if isinstance(value, int | float)
            else readers[key](str(value).strip())
            for key, value in pairs
        }
    )


def _seconds(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"(\w*)", text)
    if match is None or (match[2] not in _SECONDS and (match[2] or float(match[1]))):
        raise ValueError(f"emulate: {text!r} is not a latency: give a time such as 20us or 1.5ms")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def _rate(text: str) -> float:
    match = _RATE.fullmatch(text)
    if match is None:
        raise ValueError(
            f"emulate: {text!r} is not a bandwidth: give a rate such as 1GB/s or 10Gbit/s"
        )
    scale: int = (1024 if match[3] else 1000) ** " KMGT".index((match[2] or " ").upper())
    return float(match[1]) * scale / (1 if match[4][0] == "B" else 8)
