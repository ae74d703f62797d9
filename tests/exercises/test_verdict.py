"""What a check says of an answer."""

import pytest

from pgaslab.exercises.checks import Check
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
    check = Check.of_cell(f"%%exercise Amdahl's  law --points 2.5\n{SQUARE}")
    assert check == Check("Amdahl's law", 2.5, SQUARE)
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
