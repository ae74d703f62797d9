import pytest

import pgaslab


def test_a_stopped_pe_shows_the_users_line_and_not_one_inside_a_library(labs):
    with pytest.raises(pgaslab.RunTimeoutError) as caught:
        labs(2).run("import threading\n\nthreading.Event().wait(60)", timeout=1.5)
    assert ", line 3" in str(caught.value)
    assert "threading.py" not in str(caught.value)
