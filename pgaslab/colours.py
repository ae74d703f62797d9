"""One colour for each PE, shared by the output and the views."""

from __future__ import annotations

# The hues of the Okabe-Ito palette, which colour-blind readers can tell apart, moved to
# mid-tones so that each can be read as text on a light and on a dark background.
_PALETTE = ("#1f7fc4", "#d55e00", "#00946b", "#c4679b", "#ab8400", "#7d6fe0", "#2f9db5", "#858585")


def pe_colour(pe: int) -> str:
    """Give PE `pe`'s colour as "#rrggbb". The colours repeat after eight PEs."""
    return _PALETTE[pe % len(_PALETTE)]


def in_colour(text: str, pe: int) -> str:
    """Wrap `text` in the terminal codes for PE `pe`'s colour, which Jupyter reads too."""
    red, green, blue = bytes.fromhex(pe_colour(pe)[1:])
    return f"\x1b[38;2;{red};{green};{blue}m{text}\x1b[0m"
