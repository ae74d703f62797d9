"""One colour for each PE, shared by the output and the views."""

from __future__ import annotations

# The first row has the hues of the Okabe-Ito palette, which colour-blind readers can tell apart,
# as mid-tones that can be read on a light and on a dark background. Each later colour is the
# mid-tone that lies farthest, in Oklab, from those before it and from the views' greys.
_PALETTE = """
    #1f7fc4 #d55e00 #00946b #c4679b #ab8400 #7d6fe0 #2f9db5 #96583c
    #0bd31b #830393 #bbb3fb #332bdb #fb9b83 #73d3b3 #fb63fb #236303
    #bb2bcb #9b0343 #2bc3fb #b3b303 #7b2bdb #53439b #934b83 #fb33a3
    #fb93d3 #bb83fb #0363fb #03ab23 #fb6373 #739bfb #6b7323 #73ab73
    #c30383 #e39303 #cbbb83 #bb93bb #bb2303 #038303 #cb8373 #635323
    #03639b #a34bfb #736ba3 #03735b #83d363 #d35bd3 #8b3303 #83abcb
    #fb2b03 #739313 #23bbb3 #a35bbb #c3535b #734353 #535bcb #3b83fb
    #9b6b7b #1bc36b #3b838b #838bc3 #fb732b #dbabc3 #6b53fb #fb6bbb
""".split()  # noqa: SIM905


def pe_colour(pe: int) -> str:
    """Give PE `pe`'s colour as "#rrggbb". The colours repeat after 64 PEs."""
    return _PALETTE[pe % len(_PALETTE)]


def in_colour(text: str, pe: int) -> str:
    """Wrap `text` in the terminal codes for PE `pe`'s colour, which Jupyter reads too."""
    red, green, blue = bytes.fromhex(pe_colour(pe)[1:])
    return f"\x1b[38;2;{red};{green};{blue}m{text}\x1b[0m"
