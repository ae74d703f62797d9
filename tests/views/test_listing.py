"""Which of the source a view lists."""

from pgaslab.markup import Row
from pgaslab.telemetry.tables import Place
from pgaslab.views.charts.listing import listings


def test_a_module_with_a_minor_part_is_listed_by_its_costly_lines_alone():
    texts = dict.fromkeys(["main.py", "solver.py", "imported.py", "<cell 2>"], "a\nb\nc\n")
    beside = {Place(file, 2): Row(("1 s",)) for file in list(texts)[1:]}
    sheets = listings(texts, ("time",), beside)
    assert [len(sheet.rows) for sheet in sheets] == [3, 3, 1, 3]
