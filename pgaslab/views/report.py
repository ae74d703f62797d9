"""A run as one HTML page, which needs no network, kernel or other file.

The page holds a picture and the tables of each view. Where scripts run, the notebook's own script
takes their place, fed once by a stand-in for the kernel.
"""

from __future__ import annotations

import base64
import json
import os
import re
from dataclasses import replace
from html import escape

from pgaslab.storage.files import check_writable, replacing
from pgaslab.telemetry.tables import group_pes, name_pes
from pgaslab.views import widget
from pgaslab.views.catalogue import DASHBOARD
from pgaslab.views.charts.replay import CHART as REPLAY
from pgaslab.views.focus import Focus
from pgaslab.views.picture import Panel, thumbnail
from pgaslab.views.source import Tables

#: Each PE's stdout, and each PE's stderr.
Output = tuple[list[str], list[str]]

_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline' 'unsafe-eval'"
)
_STYLE = """
:root { color-scheme: light dark; }
body { max-width: 1100px; margin: 24px auto; padding: 0 16px; font: 14px/1.45 sans-serif; }
img { max-width: 100%; }
details pre { overflow: auto; padding: 8px; background: #8c8c8c22; }
"""
_KERNEL = """
const sent = JSON.parse(document.getElementById("sent").textContent), listeners = {};
const on = (name, listener) => (listeners[name] = listener);
initialize({ model: { get: (name) => sent.state[name], on, send() {} } });
for (const [kind, text] of Object.entries(sent.messages))
  listeners["msg:custom"]({ kind }, [Uint8Array.from(atob(text), (c) => c.charCodeAt(0))]);
"""
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def write(path: str | os.PathLike[str], title: str, tables: Tables, output: Output) -> None:
    """Write the report of a finished run."""
    check_writable(path)
    page = _page(title, tables, output).encode(errors="replace")
    with replacing(path) as file:
        file.write(page)


def _page(title: str, tables: Tables, output: Output) -> str:
    trace = tables.trace
    assert trace is not None
    # A zoomed view has the arrows. No kernel will add them when the reader zooms in.
    tables = replace(tables, focus=Focus(window=(0.0, max(trace.seconds, 1e-9) * 1.0125)))
    charts = sorted((*DASHBOARD, REPLAY), key=lambda chart: chart.name != "profile")
    panels = [(chart, chart.frame(tables, None)) for chart in charts]
    # An empty view, the menu of arrays and the sliders all need a notebook.
    panels = [
        (chart, replace(frame, choices=(), sliders=())) for chart, frame in panels if frame.layers
    ]
    messages = {
        "bokeh": widget.bokehjs(),
        "figures": widget.empty_figures([chart for chart, _ in panels]),
        "frames": widget.pack(panels, "", Focus()),
    }
    sent = {
        "state": {**widget.CONSTANTS, "slot": "report", "front": [], "fixed": True},
        "messages": {kind: _encoded(data) for kind, data in messages.items()},
    }
    sources = "".join(_folded(name, text) for name, text in tables.texts.items())
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pgaslab: {escape(title)}</title>
<style>{_STYLE}{widget.STYLE}</style></head>
<body><h1>{escape(title)}</h1>
{_section("Error", trace.error)}{_section("Checker", trace.check)}
<div class="report">{"".join(map(_still, panels))}</div>
<h2>Output</h2>{_output(output) or "<p>Nothing was printed.</p>"}
<h2>Source</h2>{sources or "<p>The source was not found.</p>"}
<script type="application/json" id="sent">{json.dumps(sent)}</script>
<script type="module">{widget.SCRIPT}{_KERNEL}</script>
</body></html>
"""


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _still(panel: Panel) -> str:
    chart, frame = panel
    image = _encoded(thumbnail([(chart, replace(frame, sheets=()))], 200_000))
    words = escape(" ".join([f"{frame.title}.", frame.summary, *frame.notes]))
    picture = f'<img src="data:image/png;base64,{image}" alt="{words}">'
    sheets = "".join(sheet.html() for sheet in frame.sheets)
    return f"<section>{picture}{sheets}</section>"


def _folded(heading: str, text: str, unfolded: bool = False) -> str:
    summary = f"<summary>{escape(heading)}</summary>"
    return f"<details{' open' if unfolded else ''}>{summary}<pre>\n{escape(text)}</pre></details>"


def _section(heading: str, text: object) -> str:
    if text is None:
        return ""
    plain = _TERMINAL_CODES.sub("", str(text))
    return f'<h2>{heading}</h2><pre style="white-space: pre-wrap">{escape(plain)}</pre>'


def _output(output: Output) -> str:
    """What was printed, once for all the PEs that printed the same."""
    parts = []
    for suffix, texts in zip(("", " (stderr)"), output, strict=True):
        plain = {pe: _TERMINAL_CODES.sub("", text) for pe, text in enumerate(texts) if text}
        for text, pes in group_pes(plain).items():
            parts.append(_folded(name_pes(pes) + suffix, text, len(text) < 2000))
    return "".join(parts)
