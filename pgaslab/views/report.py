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

from pgaslab.lab.feed import sources_of, trace_of
from pgaslab.results.run import Run
from pgaslab.storage.files import check_writable, replacing
from pgaslab.telemetry import name_pes
from pgaslab.views import widget
from pgaslab.views.catalogue import DASHBOARD
from pgaslab.views.charts.replay import CHART as REPLAY
from pgaslab.views.focus import Focus
from pgaslab.views.markup import tables_of
from pgaslab.views.picture import Panel, thumbnail
from pgaslab.views.sources import Source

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


def write(run: Run, path: str | os.PathLike[str]) -> None:
    """Do `Run.report`."""
    check_writable(path)
    page = _page(run).encode(errors="replace")
    with replacing(path) as file:
        file.write(page)


def _page(run: Run) -> str:
    # No kernel will add the arrows when the reader zooms in.
    tables = Source(run).tables(Focus(window=(0.0, max(run.seconds, 1e-9) * 1.0125)))
    charts = sorted((*DASHBOARD, REPLAY), key=lambda chart: chart.name != "profile")
    panels = [(chart, chart.frame(tables, None)) for chart in charts]
    # An empty view, and the menu of arrays, tell how to go on in a notebook.
    panels = [(chart, replace(frame, choices=())) for chart, frame in panels if frame.layers]
    messages = {
        "bokeh": widget.bokehjs(),
        "figures": widget.blueprints([chart for chart, _ in panels]),
        "frames": widget.pack(panels, "", Focus()),
    }
    sent = {
        "state": {**widget.CONSTANTS, "slot": "report", "fixed": True},
        "messages": {kind: _encoded(data) for kind, data in messages.items()},
    }
    sources = "".join(_folded(name, text) for name, text in sources_of(run).items())
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pgaslab: {escape(repr(run)[1:-1])}</title>
<style>{_STYLE}{widget.STYLE}</style></head>
<body><h1>{escape(repr(run)[1:-1])}</h1>
{_check(run)}<div class="report">{"".join(map(_still, panels))}</div>
<h2>Output</h2>{_output(run) or "<p>Nothing was printed.</p>"}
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
    return f"<section>{picture}{tables_of(frame.sheets)}</section>"


def _folded(heading: str, text: str, unfolded: bool = False) -> str:
    summary = f"<summary>{escape(heading)}</summary>"
    return f"<details{' open' * unfolded}>{summary}<pre>\n{escape(text)}</pre></details>"


def _check(run: Run) -> str:
    check = trace_of(run).check
    if check is None:
        return ""
    return f'<h2>Checker</h2><pre style="white-space: pre-wrap">{escape(str(check))}</pre>'


def _output(run: Run) -> str:
    """What was printed, once for all the PEs that printed the same."""
    said: dict[tuple[str, str], list[int]] = {}
    for stream, texts in (("", run.stdout), (" (stderr)", run.stderr)):
        for pe, text in enumerate(texts):
            if text:
                said.setdefault((stream, _TERMINAL_CODES.sub("", text)), []).append(pe)
    return "".join(
        _folded(name_pes(pes) + stream, text, len(text) < 2000)
        for (stream, text), pes in said.items()
    )
