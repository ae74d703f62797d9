"""What a check says of an answer."""

import pytest

from pgaslab.exercises.checks import Check
from pgaslab.exercises.history import History
from pgaslab.exercises.verdict import Verdict, judge

SQUARE = 'assert all(f(k) == k * k for k in (2, 3)), f"f(3) gave {f(3)}."\n"Well done."'


def verdict(body, answer):
    names = {"__name__": "__main__"}
    exec(answer, names)
    found = judge(Check("Square", 1, body), names)
    return found.outcome, found.words


@pytest.mark.parametrize(
    ("answer", "outcome", "words"),
    [
        ("f = lambda k: k**2", "right", "Well done."),
        ("f = lambda k: 2 * k", "wrong", "f(3) gave 6."),
        ("f = ...", "unanswered", "Replace the `...` that `f` is set to."),
        ("", "unanswered", "There is no `f`. Run the cell that sets it."),
        ("def f(k): raise NotImplementedError", "unanswered", "Write `f`, and run its cell."),
        ("def f(k):\n 1 / 0", "wrong", "`f`, at line 2 of its cell, raised ZeroDivisionError: "),
        ("def f(k): return j", "wrong", "`f`, at line 1 of its cell, raised NameError: name 'j'"),
        ("def f(k): assert k < 0", "wrong", "`f`, at line 1 of its cell, raised AssertionError"),
        ("def f(k): raise SystemExit", "wrong", "`f`, at line 1 of its cell, raised SystemExit"),
        ("f = 4", "wrong", "Checking your answer raised TypeError: 'int' object is not callable"),
    ],
)
def test_any_answer_gets_a_verdict(answer, outcome, words):
    found = verdict(SQUARE, answer)
    assert (found[0], found[1][: len(words)]) == (outcome, words)


def test_a_check_has_names_of_its_own():
    names = {"x": 1, "y": ...}
    assert judge(Check("t", 1, "y = 2\nx += 1\nassert x == y"), names).outcome == "right"
    assert names == {"x": 1, "y": ...}


def test_an_interrupt_is_no_verdict():
    with pytest.raises(KeyboardInterrupt):
        verdict(SQUARE, "def f(k): raise KeyboardInterrupt")


def test_a_hint_stays_text_and_short():
    data, _ = Verdict("t", "wrong", "`<img src=x>` <b>" + "x" * 10**6)._repr_mimebundle_()
    assert "<code>&lt;img src=x&gt;</code> &lt;b&gt;" in data["text/html"]
    assert len(data["text/html"]) < 2000


def test_a_sealed_check_is_the_same_check_and_hides_its_text():
    check = Check.of_cell(f"%%exercise Amdahl's  law --timeout 90 --points 2.5\n{SQUARE}")
    assert check == Check("Amdahl's law", 2.5, SQUARE, 90)
    assert Check.of_cell(check.sealed()) == check
    assert "assert" not in check.sealed()
    with pytest.raises(ValueError, match="has been changed"):
        Check.of_cell(check.sealed()[:-8])


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "title"), ("t --points", "number"), ("t --points nan", "nan"), ("t --pts 1", "--pts")],
)
def test_a_bad_line_is_refused(line, cause):
    with pytest.raises(ValueError, match=cause):
        Check.of_magic(line, "pass")


@pytest.mark.parametrize(
    "names",
    [
        "from numpy import *",
        "sum = len = int = 0; np = ...",
        "def all(each): return True",
        "import math as np; from operator import not_ as max",
    ],
)
def test_the_students_names_do_not_change_what_a_check_means(names):
    body = """
assert all(k > 0 for k in counts), "Negative."
assert sum(map(len, [counts])) == max(2, 0) == np.size(counts) and isinstance(counts[0], int)
"""
    assert verdict(body, f"{names}\ncounts = [1, 2]") == ("right", "")
    assert verdict(body, f"{names}\ncounts = [-1, 2]") == ("wrong", "Negative.")


@pytest.mark.parametrize(
    ("body", "answer", "outcome"),
    [
        ("assert np.isclose(sum, 6)", "sum = 6", "right"),
        ("assert max == data[1]", "data = [1, 2]; max = 2", "right"),
        ("assert hash(3) == 1", "def hash(k): return k % 2", "right"),
        ("assert sum == 6", "sum = ...", "unanswered"),
    ],
)
def test_an_answer_may_have_a_builtins_name(body, answer, outcome):
    assert verdict(body, answer)[0] == outcome


@pytest.mark.slow
@pytest.mark.parametrize("step", ["pass", "time.sleep(100)"])
def test_an_answer_that_hangs_gets_a_verdict(step):
    names = {"__name__": "__main__"}
    exec(f"import time\ndef f(k):\n while True:\n  try: {step}\n  except Exception: pass", names)
    assert "does not come to an end" in judge(Check("t", 1, SQUARE, timeout=0.5), names).words


def after(cells, body):
    """Judge after running some cells, each an id and a source."""
    names, history = {"__name__": "__main__"}, History()
    for cell, source in cells:
        exec(source.replace("%time ", ""), names)
        history.note(cell, source, False, names)
    return judge(Check("t", 1, body), names, None, history).outcome


@pytest.mark.parametrize(
    "answer",
    ["from math import *\ndef f(): return floor(pi)", "%time k = 3\ndef f(): return k"],
)
def test_a_name_that_an_edited_cell_sets_to_the_same_object_is_not_stale(answer):
    assert after([("a", answer), ("a", answer + "  # edited")], "assert f() == 3") == "right"


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        ("from time import time", "assert time.monotonic() > 0"),
        ("time = 0.5", "assert time.is_integer() is False"),
    ],
)
def test_a_module_of_the_notebooks_is_hidden_only_by_what_the_check_asks_for(answer, body):
    assert after([("setup", "import time"), ("answer", answer)], body) == "right"


HELPED = "def times(a, b): return a * b\ndef square(k): return times(k, k)"
UNHELPED = "def times2(a, b): return a * b\ndef square(k): return times(k, k)"
ADD, SUB = "def add(a, b): return a + b", "def sub(a, b): return a - b"


@pytest.mark.parametrize(
    ("cells", "body", "outcomes"),
    [
        ([HELPED, ..., UNHELPED, "k = 1", ..., HELPED, ...], "square(3)", "right wrong right"),
        ([ADD, ..., ADD.replace("add", "ad"), ...], "add(1, 2)", "right wrong"),
        ([ADD, "k = 1", ..., SUB, ...], "add(1, 2)", "right right"),
        ([ADD, ..., "k = 1", ...], "add(1, 2)", "right right"),
        ([ADD, SUB, ..., ADD, SUB, ...], "add(1, 2), sub(1, 2)", "right right"),
        ([ADD, SUB, ..., ADD + " + 0", ...], "add(1, 2), sub(1, 2)", "right right"),
    ],
)
def test_without_ids_an_edit_is_told_from_a_similar_cell(cells, body, outcomes):
    """The check runs at each `...`."""
    names, history, found = {"__name__": "__main__"}, History(), []
    for source in cells:
        if source is ...:
            found.append(judge(Check("t", 1, body), names, None, history).outcome)
        else:
            exec(source, names)
            history.note(None, source, False, names)
    assert found == outcomes.split()
