"""`pgaslab.scaling`, on real labs."""

import math
import os
import sys
from dataclasses import replace

import pytest
from pytest import approx

import pgaslab
from pgaslab.host import energy, machine
from pgaslab.host.binding import JobMap
from pgaslab.lab import lab as labs_module
from pgaslab.measure import cores, scaling
from pgaslab.models import laws
from pgaslab.telemetry.tables import CpuBinding
from pgaslab.views import drawables
from pgaslab.views.chart import Alert
from tests.powercap import RANGE, powercap

SETUP = """
from pgaslab.kernels.report import Report
calls = 0
"""
# A kernel's report carries its own time, so these times are exact. The warm-up's is absurd.
KERNEL = """
calls += 1
print("call", calls)
if me == 0:
    counter.write_text(str((int(counter.read_text()) + 30_000_000 * npes) % round_at))
Report("made-up", 1, (0.2 + 0.8 / npes) * [1000, 3, 1, 2][calls - 1], None, True, 1, "op")
"""


@pytest.mark.slow
def test_a_strong_study_has_its_table_fits_joules_and_chart(labs, tmp_path, monkeypatch, capsys):
    (counter,) = powercap(tmp_path)
    monkeypatch.setattr(energy, "POWERCAP", tmp_path)
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(cores, "cores_of", lambda job_map, pes: 2)
    theirs = labs(2)
    monkeypatch.setattr(labs_module, "_current", theirs)
    last = theirs.last_run

    names = {"counter": counter, "round_at": RANGE}
    study = pgaslab.scaling(KERNEL, pes=[3, 1, 2], setup=SETUP, push=names, baseline=1, heap="8M")

    table = study.data.set_index("pes")
    assert table.loc[2].to_dict() == approx(
        {"seconds": 1.2, "fastest": 0.6, "slowest": 1.8, "speedup": 1 / 1.2, "efficiency": 1 / 2.4}
        | {"cost": 2.4, "serial_fraction": 1.4, "oversubscribed": False, "joules": 60}
    )
    assert table["oversubscribed"].tolist() == [False, False, True]
    assert table["joules"].tolist() == [30, 60, 90]
    assert study.amdahl.pes == (1, 2)
    assert (study.amdahl.serial_fraction, study.amdahl.limit) == approx((0.2, 2.5))
    assert "serial fraction of 20.0%" in repr(study) and "With 3 PEs there are more" in repr(study)
    slower = repr(replace(study, amdahl=laws.fit("Amdahl", [1, 2], [1, 0.88])))
    assert "More PEs gained nothing" in slower and "stays under" not in slower
    assert study.runs[3].stdout == ["call 4\n"] * 3 and capsys.readouterr() == ("", "")
    assert pgaslab.current() is theirs and theirs.last_run is last

    speedups = study.figure.select_one({"name": "speedup"})
    assert list(speedups.select_one({"name": "oversubscribed"}).data["x"]) == [3]
    assert list(speedups.select_one({"name": "points"}).data["y"]) == approx([0.5, 1 / 1.2])
    notes = drawables._view(study)._panels()[0][1].notes
    assert [note[:10] for note in notes if isinstance(note, Alert)][:1] == ["With 3 PEs"]
    assert not any(
        isinstance(note, Alert) for note in notes if note.startswith(("Joules", "Times"))
    )
    study.save(tmp_path / "study.svg")
    assert "more PEs than cores" in (tmp_path / "study.svg").read_text()


def test_a_weak_study_times_whole_runs_against_a_serial_program(tmp_path, monkeypatch):
    monkeypatch.setattr(energy, "POWERCAP", tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "each", 7, raising=False)
    study = pgaslab.scaling(
        lambda: each * npes,  # noqa: F821
        pes=2,
        repeats=1,
        push="each",
        weak=True,
        baseline="assert (each, npes) == (7, 1)",
    )
    (point,) = study.data.to_dict("records")
    assert study.runs[2].values == [14, 14] and point["seconds"] == study.runs[2].seconds
    assert point["speedup"] == approx(2 * study.baseline / point["seconds"])
    assert "joules" not in point and study.gustafson is None


@pytest.mark.slow
def test_every_run_finds_the_data_as_the_setup_left_it():
    code = "first = int(x[0]); x.sort(); first"
    study = pgaslab.scaling(code, pes=1, repeats=2, setup="x = np.array([2, 1])")
    assert study.runs[1].values == [2] and "put back" in repr(study)


def test_a_failure_names_the_size_and_does_not_hang():
    with pytest.raises(pgaslab.DeadlockError) as caught:
        pgaslab.scaling("shmem.wait_until(shmem.zeros(1, 'i8'), shmem.CMP.EQ, 1)", pes=[1, 2])
    assert "for 1 PE" in str(caught.value) and "as they were" not in str(caught.value)


def test_each_host_is_judged_by_its_own_cores():
    def job_map(*bindings):
        return JobMap(tuple(CpuBinding(host, cpus, ()) for host, *cpus in bindings))

    assert not cores.oversubscribed(job_map(("a", 0), ("a", 1), ("b", 0, 1), ("b", 0, 1)))
    assert cores.oversubscribed(job_map(("a", 0, 1, 2), ("b", 0), ("b", 0)))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"pes": []}, ValueError, "pes is empty"),
        ({"pes": [1, 0]}, ValueError, "each of pes must be a whole number from 1, not 0"),
        ({"pes": [1, 10**4]}, ValueError, "number of PEs"),
        ({"repeats": 0.5}, ValueError, "repeats"),
        ({"baseline": math.nan}, ValueError, "baseline is a serial program"),
        ({"push": "no_such_name"}, NameError, "no_such_name"),
        ({"setup": 3}, TypeError, "source text or a callable"),
        ({"n": 4}, TypeError, "pes="),
        ({"hepa": "1M"}, TypeError, "Did you mean 'heap'"),
        ({"client": object()}, ValueError, "a lab of each size"),
    ],
)
def test_bad_options_are_refused_before_any_lab_starts(options, error, words, monkeypatch):
    monkeypatch.delattr("pgaslab.lab.fleet.Lab")
    with pytest.raises(error, match=words):
        pgaslab.scaling("1", **options)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="It pins the PEs.")
def test_a_study_says_when_its_pes_waited_for_cores_that_they_should_have_had(monkeypatch):
    monkeypatch.setattr(scaling, "oversubscribed", lambda job_map: False)
    crowd = f"import os, time; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    work = "end = time.thread_time() + 0.05\nwhile time.thread_time() < end: pass"
    study = pgaslab.scaling(work, pes=2, setup=crowd, repeats=1, heap="8M")
    assert "The machine was busy" in repr(study) and "of their time on 2" in repr(study)
