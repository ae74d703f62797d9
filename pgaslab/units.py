"""Sizes, times and counts, as people write and read them."""

from __future__ import annotations

import re

_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])i?)?(?:b|bytes?)?", re.IGNORECASE)
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def parse_size(size: int | float | str) -> int:
    """Read bytes from a number or from text such as "512M" or "1.5 GiB". K is 1024."""
    match = _SIZE.fullmatch(str(size).strip().replace("e+", "e").replace("_", ""))
    if match is None or float(match[1]) > 1e30:
        raise ValueError(f"{size!r} is not a size: give bytes, or text such as 512M or 2GiB")
    number = int(match[1]) if match[1].isdigit() else float(match[1])
    return int(number * 1024 ** " kmgt".index((match[2] or " ").lower()))


def format_size(nbytes: float) -> str:
    """Write bytes as people read them: "8 B", "1.5 MiB"."""
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{round(nbytes / 1024**power, 2):g} {_UNITS[power]}"


def time_unit(seconds: float) -> tuple[float, str]:
    """Give the number of a suitable unit that make a second, and the unit's symbol."""
    for scale, unit in ((1.0, "s"), (1e3, "ms"), (1e6, "µs")):
        # What rounds to 1 in three figures is 1 of this unit, and not 1,000 of the next.
        if seconds * scale >= 0.9995:
            return scale, unit
    return 1e9, "ns"


def format_duration(seconds: float) -> str:
    """Write a time in three significant figures: "12.3 ms"."""
    scale, unit = time_unit(seconds)
    return f"{format_number(seconds * scale)} {unit}"


def format_number(number: float) -> str:
    """Write three significant figures, with no exponent for an everyday number."""
    return f"{number:,.0f}" if number >= 999.5 else f"{number:.3g}"


def format_rate(rate: float) -> str:
    """Write a rate that is given in GB/s: "7.01 MB/s"."""
    for scale, unit in ((1, "GB/s"), (1e3, "MB/s"), (1e6, "kB/s")):
        if rate * scale >= 1:
            return f"{format_number(rate * scale)} {unit}"
    return f"{format_number(rate * 1e9)} B/s"


def counted(count: int, noun: str) -> str:
    """Write "1 PE" or "1,024 PEs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
