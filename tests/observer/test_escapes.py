"""A run of which a part went on out of the checker's sight is not complete."""

import pytest

SETUP = """
import ctypes, multiprocessing, threading, _thread, time
x = shmem.zeros(4)
"""


@pytest.fixture
def lab(labs):
    labs(2, clean=True).run(SETUP)
    return labs(2)


def unseen(lab, code, **options):
    run = lab.run(code, check=True, timeout=60, **options)
    assert run.complete == (not run.unseen)
    return " ".join(run.unseen)


@pytest.mark.parametrize(
    "code",
    [
        "t = threading.Thread(target=int); t.start(); t.join()",
        "t = threading.Timer(0, int); t.start(); t.join()",
        "from concurrent.futures import ThreadPoolExecutor as P\nwith P(1) as p: p.submit(int)",
        "over = threading.Event(); _thread.start_new_thread(over.set, ()); over.wait()",
    ],
)
def test_a_thread_that_starts_and_ends_in_the_run(lab, code):
    assert "a second thread" in unseen(lab, code)


def test_a_thread_of_an_earlier_run_for_as_long_as_it_lives(lab):
    lab.run("over = threading.Event(); t = threading.Thread(target=over.wait); t.start()")
    assert "a second thread" in unseen(lab, "x[0]")
    assert "a second thread" in unseen(lab, "over.set(); t.join()")
    assert unseen(lab, "x[0]") == ""


def test_the_shakers_thread_is_not_the_users(lab):
    assert unseen(lab, "shmem.p(x[:1], 1.0, 1 - me); shmem.barrier_all()", shake=1) == ""


def test_a_forked_child_whose_accesses_are_not_taken_for_its_parents(lab):
    code = """
        child = multiprocessing.get_context("fork").Process(target=lambda: x.fill(1))
        child.start(); child.join()
        shmem.g(x[:1], 1 - me)
    """
    run = lab.run(code, check=True, timeout=60)
    assert run.findings == []
    assert len(run.unseen) == 1 and "a process is forked here" in run.unseen[0]


@pytest.mark.parametrize("use", ["row + 1", "row[0]", "row.first", "-row", "sorted([row, row])"])
def test_a_method_without_source_that_nothing_calls_by_name(lab, use):
    text = """class Row:
        __add__ = __getitem__ = __lt__ = lambda self, other: x[0]
        __neg__ = lambda self: x[0]
        first = property(lambda self: x[0])
    """
    lab.run(f"exec({text!r}); row = Row()")
    assert "the source of <lambda>() is missing" in unseen(lab, use)
    assert unseen(lab, "x[0]") == ""


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("pairs = zip(range(4), (x[k] for k in range(4)))", "next(pairs)"),
        ("values = enumerate(x)", "next(values)"),
        ("async def read(): return x[0]\npending = read()", "list(pending.__await__())"),
    ],
)
def test_what_goes_on_from_an_earlier_run_inside_another_object(lab, earlier, later):
    lab.run(earlier)
    assert unseen(lab, "x[0]") == ""
    assert "was started before this run" in unseen(lab, later)


def test_native_code_while_there_are_arrays_whose_addresses_it_could_have_kept(lab):
    call = "ctypes.CDLL(None).getpid()"
    assert "may have kept the address" in unseen(lab, call)
    assert unseen(lab, "p = np.ones(1); ctypes.memset(p.ctypes.data, 0, 8)") == ""


@pytest.mark.parametrize("write", [("put", "x", 1.0), ("atomic", "set", "x", 1.0)])
def test_a_write_by_the_notebook_during_the_run(lab, write):
    future = lab.submit("x[1] = 1\nwhile not x[0]: time.sleep(0.001)", check=True)
    for pe in (0, 1):
        while not lab.get("x", pe)[1]:
            assert not future.done()
        getattr(lab, write[0])(*write[1:], pe=pe, index=0)
    run = future.result(60)
    assert not run.complete and "The notebook wrote" in run.unseen[0]
