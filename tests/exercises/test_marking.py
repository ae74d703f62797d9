"""A mark depends on the answer alone."""

import contextlib
import json
from pathlib import Path

import pytest

from pgaslab.cli import course
from pgaslab.exercises import kernel, marking
from pgaslab.exercises.answers import Script
from pgaslab.exercises.checks import Check
from pgaslab.exercises.notebooks import handout, parse, tags
from pgaslab.exercises.verdict import judge

pytestmark = pytest.mark.timeout(400)

GIVEN, TEXT = "data = [3, 1, 2]", "## Now count them"
S1, R1, W1 = "ordered = ...", "ordered = sorted(data)", "ordered = data"
S2, R2, W2 = "count = ...", "count = len(data)", "count = 0"
C1 = "%%exercise Sort\nassert ordered == [1, 2, 3], 'Not in order.'"
C2 = "%%exercise Count --points 2\nassert count == 3, 'Count again.'"
MASTER = [GIVEN, (S1, "exercise"), (R1, "solution"), C1, TEXT, (S2, "exercise"), C2]


def book(cells):
    """A notebook with no ids. A cell is its source, or that and its tags."""
    made = []
    for cell in cells:
        source, *tags = [cell] if isinstance(cell, str) else cell
        kind = "markdown" if source.startswith("##") else "code"
        made.append({"cell_type": kind, "metadata": {"tags": tags}, "source": source})
    return {"cells": made, "metadata": {}}


@pytest.fixture
def mark(tmp_path):
    def mark(cells, master=MASTER, cell_seconds=120):
        path = tmp_path / "answer.ipynb"
        path.write_bytes(cells if isinstance(cells, bytes) else json.dumps(book(cells)).encode())
        terms = marking.Terms(parse(json.dumps(book(master)).encode()), 300, cell_seconds, [])
        marks = marking.mark(path, terms)
        return [result.points for result in marks.results], marks.summary()

    return mark


@pytest.fixture
def kernels(monkeypatch):
    """Runs plain Python in this process, where a kernel takes a second. Lists each one's names."""
    started = []

    class InProcess:
        def run(self, source, seconds, cell_id):
            if check := Check.of_cell(source):
                return kernel.Outcome(verdict=judge(check, started[-1]))
            try:
                exec(source, started[-1])
            except SystemExit:
                return kernel.Outcome(died=True)
            except Exception as error:
                return kernel.Outcome(error=(type(error).__name__, str(error)))
            return kernel.Outcome()

    def start(files):
        started.append({"__name__": "__main__"})
        return contextlib.nullcontext(InProcess())

    monkeypatch.setattr(kernel, "started", start)
    return started


DIES = "raise SystemExit"
#: Each is tried with right answers and with wrong ones, in place of 1 and 2.
LAYOUTS = {
    "as handed out": [GIVEN, 1, C1, TEXT, 2, C2],
    "no checks": [GIVEN, 1, TEXT, 2],
    "retitled": [GIVEN, 1, C1.replace("Sort", "Mine"), TEXT, 2, C2.replace("Count", "Sort")],
    "checks on top": [C2, C1, GIVEN, 1, TEXT, 2],
    "checks at the end": [GIVEN, 1, TEXT, 2, C2, C1],
    "checks twice": [GIVEN, C1, 1, C1, TEXT, 2, C2, C2],
    "checks edited": [GIVEN, 1, "%%exercise Sort\npass", TEXT, 2, "# mine\n%%exercise --points x"],
    "below the starters": [GIVEN, S1, 1, C1, TEXT, S2, 2, C2],
    "above the starters": [GIVEN, 1, S1, C1, TEXT, 2, S2, C2],
    "below the checks": [GIVEN, S1, C1, 1, TEXT, S2, C2, 2],
    "all at the end": [GIVEN, S1, C1, TEXT, S2, C2, 2, 1],
    "all at the top": [GIVEN, 1, 2, S1, C1, TEXT, S2, C2],
    "exercises swapped": [GIVEN, TEXT, 2, C2, 1, C1],
    "the answers alone": [2, 1],
    "a given cell broken": [GIVEN + " + oops", 1, C1, TEXT, 2, C2],
    "a dying cell": [GIVEN, DIES, 1, C1, DIES + "(1)", TEXT, 2, C2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_does_not_count(kernels, mark, layout):
    for first, second in ((R1, R2), (R1, W2), (W1, R2), (W1, W2)):
        points, notes = mark([{1: first, 2: second}.get(cell, cell) for cell in LAYOUTS[layout]])
        assert points == [first == R1, 2 * (second == R2)]
        assert ("Sort: Not in order" in notes) == (first == W1)
        assert ("Count: Count again" in notes) == (second == W2)


@pytest.mark.parametrize(
    ("cells", "points", "notes"),
    [
        ([GIVEN, S1, C1, TEXT, f"{R1}\n{R2}", C2], [1, 2], ""),
        ([GIVEN, S1, C1, TEXT, R2, C2, "f = sorted", "ordered = f(data)"], [1, 2], ""),
        ([GIVEN, f"{W1}\n{DIES}", C1, TEXT, R2, C2], [0, 2], "Sort: the kernel died in cell 2"),
        ([GIVEN, R1, "count = 1 / 0"], [1, 0], "Count: cell 3 raised ZeroDivisionError: division"),
        ([GIVEN, R1, C1, TEXT, S2, C2], [1, 0], "Count: not answered. Replace the `...`"),
        ([], [0, 0], "Sort: not answered."),
    ],
)
def test_each_lost_point_has_its_reason(kernels, mark, cells, points, notes):
    got, said = mark(cells)
    assert got == points and said.startswith(notes) and bool(said) == bool(notes)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("between", [[], ["## Check it"]])
@pytest.mark.parametrize("rivals", [(R1, W1), (W1, R1), (W1, "ordered = []")])
def test_the_best_of_rival_answers_counts_wherever_the_check_is(kernels, mark, rivals, between):
    master = [GIVEN, (S1, "exercise"), (R1, "solution"), *between, C1, TEXT]
    one, other = rivals
    for cells in (
        [GIVEN, one, other, *between, TEXT],
        [GIVEN, one, *between, other, TEXT],
        [GIVEN, one, *between, TEXT, other],
        [GIVEN, S1, *between, TEXT, one, other],
        [GIVEN, one, S1, other, *between, TEXT],
    ):
        for at in range(len(cells) + 2):
            moved = [*cells[:at], C1, *cells[at:]] if at <= len(cells) else cells
            points, notes = mark(moved, master)
            best = f"cell {moved.index(R1) + 1} is right" if R1 in rivals else "none is right"
            numbers = f"cells {moved.index(one) + 1} and {moved.index(other) + 1}"
            assert points == [R1 in rivals], moved
            assert notes.endswith(f"{numbers} each answer 'Sort', and the best counts: {best}")


def test_a_right_answer_that_is_changed_in_place_later_counts(kernels, mark):
    cells = [GIVEN, "ordered = list(data)", "ordered.sort()", "ordered.clear()", C1]
    assert mark(cells, MASTER[:4]) == ([1], "")
    assert mark([GIVEN, S1, C1, TEXT, R2, C2, *cells[1:3]]) == ([1, 2], "")


@pytest.mark.slow
def test_a_rival_that_kills_the_check_leaves_it_to_the_other(mark):
    master = [("def f(): ...", "exercise"), "%%exercise One\nassert f() == 1"]
    cells = ["def f(): __import__('os')._exit(1)", master[1], "def f(): return 1"]
    points, notes = mark(cells, master)
    assert points == [1] and notes.startswith("the kernel died in cell 1; cells 1 and 3")


BY_DATA = "%%exercise Sort\nassert ordered == sorted(data), 'Not in order.'"
MORE = "data = [5, 4]"


@pytest.mark.parametrize(
    ("cells", "points", "note"),
    [
        (["data = [1, 2, 3]", W1], 0, "cell 1 is given, so it ran as it was handed out"),
        ([f"{GIVEN}\ndata.sort()", W1], 0, "cell 1 is given"),
        ([GIVEN, "data = [1]", W1], 0, "cell 2 changes `data`, which is given"),
        ([GIVEN, f"data = [1]\n{W1}"], 0, "cell 2 changes `data`"),
        ([f"data = [1]\n{W1}"], 0, "cell 1 changes `data`"),
        ([MORE, R1], 1, ""),
        ([GIVEN, MORE, R1], 1, ""),
        ([GIVEN, "data = set(data)", "ordered = sorted(data | data)"], 1, ""),
        ([f"import heapq\n{MORE}\nk = len(data)", "ordered = heapq.nsmallest(k, data)"], 1, ""),
        ([f"{GIVEN}\n{R1}", S1], 1, ""),
    ],
)
def test_a_changed_input_neither_earns_nor_costs_points(kernels, mark, cells, points, note):
    got, said = mark([*cells, BY_DATA], [*MASTER[:3], BY_DATA])
    assert got == [points] and note in said and bool(said) == bool(note)


def test_a_given_cell_between_the_answer_and_its_check_runs_as_given(kernels, mark):
    start, solution, call = "def f(x): ...", "def f(x): return sorted(x)", "ordered = f(data)"
    master = [GIVEN, (start, "exercise"), (solution, "solution"), call, C1]
    assert mark([GIVEN, start, "ordered = [1, 2, 3]", C1], master)[0] == [0]
    assert mark([GIVEN, solution, C1], master)[0] == [1]


def test_an_answer_may_change_what_the_solution_changes(kernels, mark):
    both = "data = sorted(data)\nordered = True"
    check = "%%exercise Sort\nassert ordered and data == [1, 2, 3]"
    master = [GIVEN, (S1, "exercise"), (both, "solution"), check]
    assert mark([GIVEN, both, check], master) == ([1], "")


def test_a_plain_wrong_answer_runs_once(kernels, mark):
    mark([GIVEN, W1, C1, "print", TEXT, W2, C2])
    assert len(kernels) == 1


def test_exercises_that_share_a_name_keep_their_own_answers(kernels, mark):
    odd, three = "%%exercise Odd\nassert x % 2", "%%exercise Three\nassert x == 3"
    master = ["x = ...", odd, TEXT, "x = ...", three]
    assert mark(["x = ...", TEXT, "x = 3"], master)[0] == [0, 1]
    assert mark(["x = 3", TEXT, "x = ..."], master)[0] == [1, 0]
    assert mark([odd, three, "x = 1", "x = 3"], master)[0] == [1, 1]


@pytest.mark.parametrize(
    "master", [[GIVEN, (S1, "exercise"), R1, C1], [GIVEN, S1, R1, C1], [GIVEN, R1, "print", C1]]
)
def test_a_solution_that_lacks_its_tag_earns_nobody_points(kernels, mark, master):
    assert mark([GIVEN, S1, C1], master)[0] == mark([], master)[0] == [0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_from_another_editor(kernels, mark, encoding):
    saved = book([GIVEN, f"{R1}  # \ud83d", f"# @title\n{C1}", TEXT, R2, C2])
    for cell in saved["cells"]:
        cell["source"] = cell["source"].replace("\n", "\r\n").splitlines(keepends=True)
        cell["metadata"] = {"id": "x9T2", "tags": None}
    del saved["cells"][0]["metadata"]
    assert mark(json.dumps(saved, indent=1).replace("\n", "\r\n").encode(encoding)) == ([1, 2], "")


def test_a_cell_of_an_unknown_kind_is_not_taken_for_text(mark):
    damaged = json.dumps(book([GIVEN, R1, C1])).replace('"code"', '"Code"')
    assert mark(damaged.encode()) == ([0, 0], "not a Jupyter notebook")


def test_a_handout_of_version_1_checks_and_is_marked(kernels, tmp_path):
    saved = (Path(__file__).parent / "saved/handout-1.ipynb").read_bytes()
    check = Check.of_cell(parse(saved)["cells"][-1]["source"])
    assert check == Check("Carré", 2, 'assert square(3) == 9, "What is 3 times 3?"\n"Très bien."')
    for body, points in ((b"return x * x", 2), (b"return x + x", 0)):
        (tmp_path / "a.ipynb").write_bytes(saved.replace(b"raise NotImplementedError", body))
        terms = marking.Terms(parse(saved), 300, 60, [])
        assert marking.mark(tmp_path / "a.ipynb", terms).total == points


ON_PES = [
    "%load_ext pgaslab\n%pgas start -n 2",
    "%%spmd\nbase = 10",
    ("%%spmd --out first\n0", "exercise"),
    "%%exercise First\nassert first.values == [0, 1], 'No.'",
    ("%%spmd --out second\nbase", "exercise"),
    "%%exercise Second\nassert second.values == [10, 11], 'No.'",
    "%pgas stop",
]
SECOND = "%%spmd --out second\nbase + me"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("%%spmd --out first\nimport ctypes; ctypes.string_at(0)", "cell 3 crashed a PE"),
        ("first = 1\n%pgas stop", "cell 3 stopped the lab"),
        ("first = 1\nimport os; os._exit(1)", "the kernel died in cell 3"),
        ("first = input()", "cell 3 waits for input"),
        ("%%spmd --step --out first\nshmem.barrier_all()", "cell 3 left the lab busy"),
    ],
)
def test_an_earlier_answer_cannot_spoil_a_later_one(mark, answer, reason):
    points, notes = mark([*ON_PES[:2], answer, ON_PES[3], SECOND, *ON_PES[5:]], ON_PES)
    assert points == [0, 1] and notes.startswith(f"First: {reason}")


EVERY_PE = [
    "ten = 10",
    "%pgas start -n 2",
    ("%%spmd --out run\n0", "exercise"),
    "%%exercise Own\nassert run.values == list(range(lab.n)) and ten, 'No.'",
]
WRONG = "%%spmd --out run\n0 * me"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "points", "notes"),
    [
        (
            ["%pgas start -n 1", WRONG],
            0,
            "Own: No; cell 1 is given, so it ran as it was handed out",
        ),
        (["%pgas start -n 1", "%%spmd\n0 + me"], 1, ""),
        ([*EVERY_PE[:2], "%pgas restart -n 1", WRONG], 0, "Own: No; cell 3 started a lab of 1 PE"),
    ],
)
def test_the_lab_and_the_results_name_are_the_instructors(mark, cells, points, notes):
    got, said = mark([*cells, EVERY_PE[-1]], EVERY_PE)
    assert got == [points] and said.startswith(notes) and bool(said) == bool(notes)


@pytest.mark.slow
def test_an_answer_below_the_labs_end_is_found_and_has_the_given_names(mark):
    assert mark([*ON_PES[:2], "%%spmd\nbase = 5", *ON_PES[2:], SECOND], ON_PES) == (
        [0, 1],
        "First: not answered. No",
    )


@pytest.mark.slow
def test_a_cell_that_ignores_the_interrupt_costs_only_its_own_points(mark, monkeypatch):
    monkeypatch.setattr(kernel, "_GRACE_SECONDS", 1)
    deaf = f"{W1}\nimport signal\nsignal.signal(2, signal.SIG_IGN)\nsignal.pause()"
    marks = mark([GIVEN, deaf, C1, TEXT, R2, C2], cell_seconds=3)
    assert marks == ([0, 2], "Sort: cell 2 was interrupted after 3 s")


@pytest.mark.slow
def test_time_without_a_core_is_not_held_against_an_answer(mark):
    pause = "f'kill -STOP {os.getpid()}; sleep 4; kill -CONT {os.getpid()}'"
    starved = f"import os\nos.system({pause})\n{R1}"
    assert mark([GIVEN, starved, C1], MASTER[:4], cell_seconds=2) == ([1], "")


@pytest.mark.parametrize(
    "lesson", sorted(course.source().glob("*.ipynb")), ids=lambda p: p.name[:2]
)
@pytest.mark.sampled(2)
def test_a_lessons_answers_are_found_with_no_tags_or_ids(lesson):
    master, cells = parse(lesson.read_bytes()), parse(handout(lesson.read_bytes()))["cells"]
    places = [k for k, cell in enumerate(cells, 1) if "exercise" in tags(cell)]
    bare = [{**cell, "id": None, "metadata": {}} for cell in cells]
    for place in places:
        bare[place - 1]["source"] += "\n# changed"
    script = Script(master, bare)
    assert [step.number for each in script.exercises for step in each.answers] == places
    assert script.mended((), ()) == script.steps()
