"""What timed code changes is put back."""

import pandas as pd
import pytest

from pgaslab.engine.inputs import Inputs


@pytest.mark.parametrize(
    ("table", "change"),
    [
        (pd.DataFrame({"a": [3, 1, 2]}), lambda t: t.sort_values("a", inplace=True)),
        (pd.DataFrame({"a": [3, 1, 2]}), lambda t: t.insert(1, "b", 0)),
        (pd.Series([3.0, None, 2.0], name="a"), lambda t: t.fillna(0, inplace=True)),
    ],
)
def test_a_table_that_is_changed_in_place_is_put_back(table, change):
    before = table.copy()
    inputs = Inputs(None, None, {"table": table}, 1 << 20)
    for _ in range(2):
        change(table)
        assert inputs.narrow()
        inputs.restore()
        assert table.equals(before) and repr(table) == repr(before)
    assert not inputs.narrow()
