"""A failed run keeps its error and its last phase."""

import json
import time
from html import escape

import numpy as np
import pytest

import pgaslab
from pgaslab import views
from pgaslab.runtime import runs, threads

START = "import os, time\nflag = shmem.zeros(1, int)\nshmem.barrier_all()\ntime.sleep(0.05)\n"
FAULTS = {
    "PEError": "if me: raise ValueError('<no' + 'good>')",
    "DeadlockError": "if me: shmem.wait_until(flag, shmem.CMP.EQ, 1)",
    "RunTimeoutError": "while me: pass",
    "PECrashError": "if me: os._exit(3)",
}


def failed(lab, kind):
    with pytest.raises(pgaslab.PgasError) as caught:
        lab.run(f"{START}{FAULTS[kind]}\nshmem.barrier_all()", timeout=1 if "Time" in kind else 60)
    assert caught.value.run.error == f"{kind}: {caught.value}"
    return caught.value.run


def check_last_phase(run):
    last = run.phases.query("phase == 1")
    assert last["pe"].tolist() == [0, 1] and run.phases["phase"].max() == 1
    assert (last["arrive"] - last["start"] >= 0.05).all() and last["leave"].max() <= run.seconds
    # PE 0 got to the barrier and waited there, and PE 1 never did.
    assert (last["leave"] > last["arrive"]).tolist() == [True, False]
    assert last["line"].iloc[0] == 6
    assert views.phases(run).data[list(run.phases)].equals(run.phases)
    assert np.allclose(run.profile().groupby("pe")["seconds"].sum(), run.seconds)


@pytest.mark.parametrize(
    "kind", ["PEError", *(pytest.param(kind, marks=pytest.mark.slow) for kind in [*FAULTS][1:])]
)
def test_a_failed_run_and_its_file_have_the_error_and_the_last_phase(labs, tmp_path, kind):
    lab = labs(2)
    run = failed(lab, kind)
    run.save(tmp_path / "a.pgas")
    assert lab._source().tables().error == run.error
    for each in (run, pgaslab.load(tmp_path / "a.pgas")):
        assert each.error == run.error and f"failed with {kind}: " in repr(each)
        check_last_phase(each)
    if kind == "DeadlockError":
        stuck = views.phases(run).data.iloc[-1]
        assert stuck["blocked"] > 0 and stuck["line"] == 5


@pytest.mark.slow
def test_an_interrupted_run_has_them_too(labs):
    lab = labs(2)
    future = lab.submit(f"{START}while me: pass\nshmem.barrier_all()", timeout=20)
    while not (trace := lab._source().tables().trace) or not (
        trace.running and len(trace.phases) == 4 and trace.phases["arrive"][2] < trace.seconds - 0.2
    ):
        time.sleep(0.02)
    future.cancel()
    lab.pull("me")
    assert lab.last_run.error.startswith("KeyboardInterrupt: the run was interrupted")
    check_last_phase(lab.last_run)


def test_the_repr_the_report_and_the_timeline_tell_of_the_failure(labs, tmp_path):
    run = failed(labs(2), "PEError")
    assert repr(run).endswith("PE 1 raised ValueError. ValueError: <nogood>>")
    run.report(tmp_path / "a.html")
    assert escape(run.error) in (tmp_path / "a.html").read_text()
    run.export(tmp_path / "a.json")
    records = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert sum(each["name"] == "work" and each["args"]["phase"] == 1 for each in records) == 2


def test_a_pe_that_had_finished_waits_on_no_line(labs):
    with pytest.raises(pgaslab.PEError) as caught:
        labs(2).run("shmem.barrier_all()\n1 / me")
    run = caught.value.run
    assert run.phases.query("phase == 1")["line"].tolist() == [2, 0]
    assert set(run.profile().query("op == 'end'")["line"]) == {0}


def test_the_next_run_has_no_error_and_no_phase_too_many(labs):
    lab = labs(2)
    failed(lab, "PEError")
    run = lab.run("shmem.barrier_all()")
    assert run.error is None and lab._source().tables().error is None
    assert len(run.phases) == 4 and "failed" not in repr(run)


@pytest.mark.parametrize("wait", ["wait_until(flag, '==', 1)", "sum_reduce(flag, flag)"])
def test_a_wait_that_was_cancelled_is_no_work_on_the_critical_path(labs, wait):
    with pytest.raises(pgaslab.PEError) as caught:
        labs(2).run(f"{START}if me: time.sleep(0.15); 1 / 0\nshmem.{wait}")
    assert caught.value.run.critical_path()["pe"].iloc[-1] == 1


def test_a_syntax_error_stops_the_pes_at_its_own_line(labs):
    with pytest.raises(pgaslab.PEError) as caught:
        labs(2).run("x = 1\nx = = 2")
    run = caught.value.run
    assert 2 in set(run.phases["line"]) <= {0, 2}
    assert all(file.startswith("<run") for file in run._trace.files[1:])


@pytest.mark.parametrize(
    ("stack", "shown"),
    [
        (["<string>", runs.__file__], None),
        ([json.__file__, runs.__file__], None),
        (["<string>", runs.__file__, "mine.py"], "mine.py"),
        (["<string>"], "<string>"),
        (["/site-packages/mine.py"], "/site-packages/mine.py"),
    ],
)
def test_the_clean_up_after_a_failure_is_not_sampled_as_a_line_of_the_users(stack, shown):
    assert threads._line_in([(file, 3) for file in stack]) == (shown and (shown, 3))
