import pytest
from bokeh.embed import json_item

from pgaslab.views.figure import standalone
from pgaslab.views.picture import thumbnail
from pgaslab.views.widget import pack

from .browser import Notebook, chromium, find_chromium, jupyterlab


@pytest.fixture
def drawn():
    """`drawn(chart, tables)` is the frame, once Bokeh, Matplotlib and the widget have taken it."""

    def draw(chart, tables):
        frame = chart.draw(tables, tables.focus.variable)
        for layer in chart.layers:
            assert len({len(column) for column in frame.columns(layer).values()}) == 1
        json_item(standalone(chart, frame))
        thumbnail([(chart, frame)], 50_000)
        pack([(chart, frame)], "", tables.focus)
        frame.table()
        return frame

    return draw


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    """`open_notebook(name)` opens a notebook in JupyterLab, making it if there is none."""
    if find_chromium() is None:
        pytest.skip("Chromium is not installed")
    folder = tmp_path_factory.mktemp("jupyterlab")
    with jupyterlab(folder) as url_of, chromium() as browser:

        def open_notebook(name, **options):
            path = folder / name
            return Notebook(
                browser, url_of, path if path.exists() else Notebook.write(path), **options
            )

        yield open_notebook
