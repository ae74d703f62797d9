"""The marks of a legend on a page."""

from typing import get_args

import pytest

from pgaslab.views.chart import Marker
from pgaslab.views.widget import STYLE


@pytest.mark.parametrize("marker", get_args(Marker))
def test_each_marker_has_a_style_or_it_would_be_blank(marker):
    assert f".pgaslab-{marker} {{" in STYLE
