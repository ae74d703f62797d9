import json

import pytest

from pgaslab import units
from pgaslab.engine.payloads import register_source
from pgaslab.engine.tracebacks import format_user_traceback


def traceback_of(text):
    register_source("<cell 900>", text)
    with pytest.raises(Exception) as caught:
        exec(compile(text, "<cell 900>", "exec"), {"json": json, "units": units})
    # The test's own frame is not part of the story.
    return format_user_traceback(caught.value.with_traceback(caught.tb.tb_next))


def test_our_frames_are_left_out():
    text = traceback_of("size = 'lots'\nunits.parse_size(size)")
    assert [line for line in text.splitlines() if "File" in line] == [
        '  File "<cell 900>", line 2, in <module>'
    ]
    assert "units.parse_size(size)" in text


def test_a_library_that_the_user_called_keeps_its_frames():
    assert "decoder.py" in traceback_of("json.loads('{')")


def test_the_users_own_chain_is_kept_and_pruned():
    text = traceback_of("try: units.parse_size('lots')\nexcept ValueError: raise KeyError(1)")
    assert "During handling" in text
    assert text.endswith("KeyError: 1\n")
    assert "units.py" not in text
