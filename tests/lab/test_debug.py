"""Post-mortems of failed runs, from `Lab`."""

import pytest

from pgaslab import DeadlockError, PEError, RunTimeoutError, experiment

pytestmark = pytest.mark.slow

FAILS = """
x = shmem.full(4, 10 * me, "i8")
def edge(row, k):
    n = c = 2
    return row[k + me]
def step(rounds):
    held = shmem.zeros(1000)
    value = edge(x, 3)
    shmem.barrier_all()
step(7)
"""


@pytest.fixture
def lab(labs):
    return labs(2)


@pytest.fixture
def say(lab, capsys):
    def say(*commands, pe=None, **options):
        capsys.readouterr()
        lab.debug(pe, commands=commands, **options)
        return capsys.readouterr().out

    return say


def fail(lab, code=FAILS, error=PEError, **how):
    with pytest.raises(error):
        lab.run(code, **how)


@pytest.mark.parametrize("check", [False, True])
def test_it_opens_in_the_users_frame_on_the_pe_that_raised(lab, say, check):
    fail(lab, check=check)
    heading, place, *rest = say().splitlines()
    assert heading.startswith("PE 1 raised IndexError: index 4")
    assert place.endswith("line 5, in edge")
    assert rest[0] == "-> return row[k + me]"
    assert sorted(rest[1:]) == [
        "   c = 2",
        "   k = 3",
        "   n = 2",
        "   row = array([10, 10, 10, 10])",
    ]
    frames = say("w").removeprefix(say()).splitlines()[1::2]
    assert frames == ["-> step(7)", "-> value = edge(x, 3)", "-> return row[k + me]"]


def test_the_commands_are_pdbs(lab, say):
    fail(lab)
    opening = say()
    for commands, ending in {
        ("p k + me",): "4",
        ("n", "c + 1"): "2\n3",
        ("[k * j for j in range(n)]",): "[0, 3]",
        ("k = 9", "u", "d", "k"): "9",
        ("!k = 3", "up 2", "u"): "*** Oldest frame",
        ("u", "a"): "   rounds = 7",
        ("ll",): "   3    def edge(row, k):\n   4        n = c = 2\n   5 ->     return row[k + me]",
        ("l 7, 8",): "   8        value = edge(x, 3)",
        ("whatis k",): "<class 'int'>",
        ("int(shmem.g(x[:1], 0))",): "0",
        ("nothing",): "*** NameError: name 'nothing' is not defined",
        ("exit(3)",): "*** SystemExit: 3",
        ("s",): "cannot be stepped. `h` lists the commands.",
        ("pe 2",): "*** there is no PE 2: the PEs are 0 to 1.",
        ("pe 0", "value"): "np.int64(0)",
        ("all int(x[0])",): "[PE 0] 0\n[PE 1] 10",
        ("k", "q", "n"): opening + "3",
    }.items():
        assert say(*commands).endswith(ending + "\n"), commands
    assert say(pe=0).startswith("PE 0 was stopped here:")
    with pytest.raises(ValueError, match="no PE 5"):
        say(pe=5)


def test_a_deadlock_and_a_timeout_leave_frames(lab, say):
    fail(lab, "def f(turn):\n    if me: shmem.barrier_all()\nf(5)", DeadlockError)
    assert say(pe=1).endswith("in f\n-> if me: shmem.barrier_all()\n   turn = 5\n")
    assert say("me", pe=0).endswith("its variables can be looked at.\n0\n")
    # On a busy machine the PEs may not have got that far in the first of these.
    for timeout in (0.5, 5, 30):
        fail(lab, "count = 3\nwhile me: pass", RunTimeoutError, timeout=timeout)
        if say().startswith("PE 1 was stopped here:") and "-> while" in say():
            break
    assert say().startswith("PE 1 was stopped here:") and "count = 3" in say()


def test_deep_and_odd_frames_are_shown_briefly(lab, say):
    fail(lab, "def f(A, big, k):\n    f(A, big, k + 1)\nf(upc.shared(4), [0] * 10**6, 0)")
    text = say("w", "big")
    assert "A = shared, of shape (4,), with the local part array([0., 0.])" in text
    assert "frames left out" in text and "characters left out" in text and len(text) < 13_000
    fail(
        lab,
        "class Odd:\n    __repr__ = None\n    locals()[1] = size = 5\n    1 / 0",
    )
    assert "size = 5" in say()


def test_a_collective_or_an_endless_loop_costs_nothing(lab, say):
    fail(lab)
    for collective in ("shmem.barrier_all()", "shmem.zeros(3)", "upc.shared(4).sum()"):
        assert say(collective, "k").endswith("write `A[:]`.\n3\n")
    assert "Stopped after 1 s" in say("while True: pass", timeout=1)
    assert say("all shmem.allreduce(me + 1)", "k").endswith("[PEs 0, 1] 3\n3\n")
    assert lab.run("int(shmem.g(shmem.full(1, me), 1 - me))").values == [1, 0]


SCALE = 12


def test_a_function_keeps_the_globals_that_it_brought(lab, say):
    def broken(k):
        return SCALE // k

    with pytest.raises(PEError):
        lab.run(broken, 0)
    assert say("SCALE, k").endswith("(12, 0)\n")


@pytest.mark.parametrize("looked", [False, True])
def test_frames_hold_their_arrays_only_until_the_next_run(lab, say, looked):
    fail(lab, FAILS.replace("    value =", "    cycle = [held]; cycle.append(cycle)\n    value ="))
    if looked:
        assert say("u", "len(held)").endswith("1000\n")
    assert "held" in str(lab.heap())
    lab.run("pass")
    assert "held" not in str(lab.heap())
    assert say().startswith("There is no failure")


def test_after_a_c_program_it_says_what_is_left(lab, say):
    fail(
        lab,
        "#include <shmem.h>\nlong n = 4;\nint main() { shmem_init(); n++; return 3; }",
        lang="c",
    )
    assert "%shmem_get NAME" in say()
    assert lab.get("n", 1).item() == 5


AT_TWO = "def part(k):\n    return n // (k - me)\npart(n - 1)"


@pytest.mark.parametrize(
    ("vary", "is_run_again"),
    [
        ({"n": [2]}, False),
        ({"n": [2, 1]}, True),
        ({"n": [2, 5]}, True),
        ({"n": [2], "pes": [3]}, True),
    ],
)
def test_an_experiment_opens_at_its_first_failed_point(lab, say, vary, is_run_again):
    lab.run("n = 99")
    with pytest.warns(UserWarning, match="failed") if 5 in vary["n"] else pytest.raises(PEError):
        experiment(AT_TWO, vary, lab=lab, repeats=1, progress=False)
    said = say("n, k, npes", "u", "n = 7", "part(2)")
    assert ("runs again" in said) == is_run_again and "PE 1 raised ZeroDivisionError" in said
    assert f"\n(2, 1, {vary.get('pes', [2])[0]})\n" in said and said.endswith("\n7\n")
    assert lab.run("n").values == [99, 99]


def test_a_point_that_works_the_second_time_has_no_frames(lab, say):
    lab.run("spoilt = [1]")
    with pytest.warns(UserWarning, match="failed"):
        experiment("spoilt and 1 / 0", {"n": [1, 2]}, setup="spoilt *= n < 2", lab=lab, repeats=1)
    assert "This time it worked" in say() and "This time it worked" in say()
