"""The energy that this machine's processors and memory use, from Linux's RAPL counters."""

from __future__ import annotations

import math
import re
from pathlib import Path

POWERCAP = Path("/sys/class/powercap")
#: A counter may go round in about a minute, and two rounds between looks would pass for one.
LOOK_SECONDS = 5.0


def _zones() -> list[Path]:
    """The packages and their memory. Other zones are parts of those, or count them again."""
    zones = [zone for zone in POWERCAP.glob("*") if re.fullmatch(r"intel-rapl(:\d+)+", zone.name)]
    return [z for z in sorted(zones) if (z / "name").read_text().startswith(("package", "dram"))]


class Meter:
    """Adds up the joules from when it was made. `trouble` says why it cannot, if it has counters.

    Call `joules` at least every `LOOK_SECONDS`.
    """

    def __init__(self) -> None:
        self.trouble = ""
        self._microjoules = 0
        self._ranges: dict[Path, int] = {}
        self._last: dict[Path, int] = {}
        try:
            self._ranges = {z: int((z / "max_energy_range_uj").read_text()) for z in _zones()}
            self._last = self._read()
        except (OSError, ValueError) as error:
            self._give_up(error)

    def joules(self) -> float:
        """Give the joules so far, or NaN if there are no readable counters."""
        try:
            now = self._read()
            for zone, before in self._last.items():
                wrapped = self._ranges[zone] if now[zone] < before else 0
                self._microjoules += now[zone] - before + wrapped
            self._last = now
        except (OSError, ValueError) as error:
            self._give_up(error)
        return self._microjoules / 1e6 if self._last else math.nan

    def _read(self) -> dict[Path, int]:
        return {zone: int((zone / "energy_uj").read_text()) for zone in self._ranges}

    def _give_up(self, error: Exception) -> None:
        self._ranges, self._last = {}, {}
        why = "only root may read them" if isinstance(error, PermissionError) else error
        self.trouble = f"No joules: the RAPL counters in {POWERCAP} cannot be read ({why})."
