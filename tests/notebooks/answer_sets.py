"""Answers to the lessons' exercises, each with the verdict that it deserves (model-labelled).

`answers/NN.toml` has those of lesson NN, as tables named `["TITLE".right."what it is"]` or
`["TITLE".wrong."what it is"]`, where TITLE is the check's. An answer is either a whole cell, as
`code`, or the printed solution with some pairs of texts to `replace`. A wrong one has a piece of
the `hint` that it must get, so that it fails for its own fault and not for a slip in writing it.
"""

import tomllib
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("answers")


class Answer(NamedTuple):
    what: str
    right: bool
    code: str
    hint: str = ""


def answers_to(lesson, title, solution):
    """Give the answers to one exercise of the notebook at `lesson`."""
    path = FOLDER / f"{lesson.name[:2]}.toml"
    kinds = tomllib.loads(path.read_text("utf-8")).get(title, {}) if path.exists() else {}
    assert kinds.keys() <= {"right", "wrong"}, title
    return [
        _answer(what, kind == "right", solution, **fields)
        for kind, answers in kinds.items()
        for what, fields in answers.items()
    ]


def _answer(what, right, solution, code=None, replace=(), hint=""):
    assert right or hint, f"{what}: say which hint it gets."
    assert code or replace, f"{what}: give `code` or `replace`."
    code = code or solution
    for old, new in replace:
        assert code.count(old) == 1, f"{what}: {old!r} is not in the solution just once."
        code = code.replace(old, new)
    return Answer(what, right, code, hint)
