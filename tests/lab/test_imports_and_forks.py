"""A cancellation spares an import that is under way, and a forked child is no PE."""

import pytest

import pgaslab


@pytest.fixture
def package(lab, tmp_path, monkeypatch):
    """`package(text)` writes a package that imports its own submodule and then runs `text`."""
    monkeypatch.syspath_prepend(tmp_path)
    name = f"slow_{tmp_path.name}"

    def write(text):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "part.py").write_text("VALUE = 5")
        head = f"import os, time, __main__, {name}.part\n__main__.loads += 1\n"
        (tmp_path / name / "__init__.py").write_text(f"{head}{text}\nVALUE = {name}.part.VALUE")
        return name

    lab.run("import time; loads = 0; went_on = False; inside = shmem.zeros(1, 'i8')")
    return write


TELL = "__main__.shmem.atomic_inc(__main__.inside, 0)\n"
FAIL_ONCE_INSIDE = "if me == 0: shmem.wait_until(inside, '==', 2); 1 / 0\n"


def test_a_failure_elsewhere_lets_an_import_finish_and_nothing_after_it(lab, package):
    name = package(f"{TELL}time.sleep(1.0 * bool(__main__.me))")
    with pytest.raises(pgaslab.PEError, match="ZeroDivisionError"):
        lab.run(f"{FAIL_ONCE_INSIDE}import {name}; went_on = True")
    assert lab.run(f"import {name}\n{name}.VALUE, loads, went_on").values == [(5, 1, False)] * 3


def test_a_package_whose_import_waited_for_a_failed_pe_can_be_imported_again(lab, package):
    name = package("__main__.shmem.barrier_all()")
    with pytest.raises(pgaslab.PEError):
        lab.run(f"if me == 0: 1 / 0\nimport {name}")
    assert lab.run(f"import {name}\n{name}.VALUE").values == [5] * 3


@pytest.mark.parametrize(
    ("ending", "status", "complaint"),
    [
        ("sys.exit(0)", 0, ""),
        ("sys.exit(259)", 3, ""),
        ("sys.exit('no input')", 1, "no input\n"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os.kill(os.getpid(), 2); time.sleep(600)", 1, "KeyboardInterrupt"),
        ("pass", 0, ""),
    ],
)
@pytest.mark.parametrize("check", [False, True])
def test_a_forked_child_may_end_in_any_way(lab, tmp_path, ending, status, complaint, check):
    code = f"""
        import os, sys, time, warnings
        warnings.filterwarnings("ignore", ".* use of fork")  # Python 3.12 and later warn.
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        else:
            print("child", end="")
            left_open = open({str(tmp_path)!r} + f"/{{me}}", "w")
            left_open.write("kept")
            {ending}
    """
    run = lab.run(code, timeout=60, check=check)
    assert run.stdout == ["child"] * 3
    assert all(complaint in text and bool(text) == bool(complaint) for text in run.stderr)
    assert [(tmp_path / str(pe)).read_text() for pe in range(3)] == ["kept"] * 3
    assert lab.run("shmem.barrier_all(); me, status").values == [(pe, status) for pe in range(3)]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pe_may_use_a_pool_of_processes(labs, method):
    code = f"""
        import multiprocessing, operator
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            negatives = pool.map(operator.neg, [me, 7])
        negatives
    """
    run = labs(2).run(code, timeout=60)
    assert (run.values, run.stderr) == ([[0, -7], [-1, -7]], ["", ""])


@pytest.mark.slow
@pytest.mark.parametrize("hang", ["time.sleep(600)", "while True: pass", "os.system('sleep 600')"])
def test_an_import_that_hangs_is_stopped_and_can_be_tried_again(lab, package, hang):
    name = package(f"if __main__.me == __main__.loads == 1:\n    {hang}")
    with pytest.raises(pgaslab.RunTimeoutError, match="PE 1 will stop at the end of an import"):
        lab.run(f"import {name}", timeout=1)
    assert lab.run(f"import {name}\n{name}.VALUE", timeout=60).values == [5] * 3


@pytest.mark.slow
def test_numba_survives_cancellations_during_its_import_and_first_compilation():
    code = """
        @jit
        def total(values):
            return values.sum()
        total(np.arange(4))
    """
    with pgaslab.Lab(1) as lab:
        cancelled = 0
        for timeout in (0.2, 0.2, 0.2):
            try:
                lab.run(code, timeout=timeout)
            except pgaslab.RunTimeoutError as error:
                assert "did not stop" not in str(error)
                cancelled += 1
        assert cancelled
        assert lab.run(code).values == [6]


CALLS = """
import os, warnings
warnings.filterwarnings("ignore", ".* use of fork")  # Python 3.12 and later warn.
x, y, lock = shmem.zeros(1, "i8"), shmem.zeros(1, "i8"), shmem.new_lock()
A, one, other = upc.shared(2 * npes, "i8"), np.ones(1, "i8"), (me + 1) % npes
calls = '''
    shmem.put(x, one, other); shmem.get(one, x, other); shmem.put(x, [1], pe=other)
    shmem.atomic_fetch_add(x, 1, other); shmem.wait_until(x, "==", 5); shmem.set_lock(lock)
    shmem.quiet(); shmem.barrier_all(); shmem.sum_reduce(x, y); shmem.allreduce(1)
    shmem.zeros(1); shmem.free(y); A[other] = 1; A[:] = 1; A[[0, 1]]; A += 1
    upc.barrier(); upc.alloc(8); upc.all_broadcast(A, A.ptr(3), 8)
'''.strip().replace("\\n", ";").split(";")
if child := os.fork():
    os.waitpid(child, 0)
else:
    for call in calls:
        try:
            exec(call.strip())
            print(call)
        except RuntimeError as error:
            assert f"forked from PE {shmem.my_pe()} " in str(error) and "let the PE" in str(error)
    print("all refused", end="")
"""


@pytest.mark.parametrize("options", [{}, {"trace": False}, {"check": True}, {"shake": 1}])
def test_a_forked_child_is_refused_communication(lab, options):
    run = lab.run(CALLS, timeout=60, **options)
    assert (run.stdout, run.stderr) == (["all refused"] * 3, [""] * 3)
    assert not run.traffic.any()
    assert lab.run("int(x[0] + y[0] + A.sum())").values == [0] * 3
