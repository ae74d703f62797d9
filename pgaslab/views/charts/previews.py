"""The sliders of an affinity map, and the layouts that they preview."""

from __future__ import annotations

from dataclasses import replace

from pgaslab import layouts
from pgaslab.layouts import Layout
from pgaslab.views.chart import Slider


def _block_stops(layout: Layout) -> tuple[str, ...]:
    sizes = layout.block if isinstance(layout.block, tuple) else (layout.block,)
    longest = max(layout.shape) if layout.grid else layout.size
    steps = {*range(1, 17), *(1 << k for k in range(62)), *layout.shape[-1:]}
    stops = {(k,) * len(sizes) for k in steps if k <= longest} | {sizes}
    words = [" x ".join(map(str, stop)) for stop in sorted(stops) if any(stop)]
    return (*words, "*") if layout.grid else (*words, "*", "0")


def layout_sliders(layout: Layout, chosen: dict[str, str]) -> tuple[Slider, ...]:
    counts = sorted({*range(1, 17), 24, 32, 48, 64, layout.threads})
    sizes = layout.block if isinstance(layout.block, tuple) else (layout.block,)
    sliders = (
        Slider("threads", tuple(map(str, counts)), str(layout.threads)),
        Slider("block", _block_stops(layout), " x ".join(map(str, sizes))),
    )
    return tuple(
        replace(s, at=chosen[s.name]) if chosen.get(s.name) in s.stops else s for s in sliders
    )


def previewed(layout: Layout, threads: int, block: str) -> Layout:
    """Give the layout that the sliders ask for."""
    if layout.grid is None:
        length = -(-layout.size // threads) if block == "*" else int(block)
        owner = layout.owner if length == 0 and layout.owner < threads else 0
        return Layout(layout.shape, threads, length, None, owner)
    axes = len(layout.shape)
    grid = layout.grid if threads == layout.threads else layouts.squarest_grid(threads, axes)
    whole = [-(-n // places) for n, places in zip(layout.shape, grid, strict=True)]
    tile = whole if block == "*" else map(int, block.split(" x "))
    return Layout(layout.shape, threads, tuple(tile), grid)
