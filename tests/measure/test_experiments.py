"""Litmus trials and false sharing, on real PEs."""

import os
import platform
import re

import numpy as np
import pytest
from llvmlite import binding

from pgaslab.host import machine
from pgaslab.host.binding import JobMap
from pgaslab.measure import cores, sharing
from pgaslab.measure.litmus import plan_of
from pgaslab.models import litmus
from pgaslab.probes import ordering
from pgaslab.telemetry.tables import CpuBinding

X86 = platform.machine() in ("x86_64", "AMD64")


@pytest.mark.linux
@pytest.mark.alone
def test_the_cpu_reorders_a_store_and_a_load_unless_fenced(labs, tmp_path):
    lab = labs(2, clean=True)
    before = (lab.last_run, len(lab.heap()), [os.sched_getaffinity(pid) for pid in lab.pids])
    # On a busy machine the two PEs may seldom have a core each.
    for _ in range(30):
        result = lab.litmus("SB", trials=5000, seconds=2)
        assert result.count(fenced=True) == 0
        if result.count() or machine.usable_cores() < 2:
            break
    if machine.usable_cores() >= 2:
        assert result.count() > 0 and result.ruled_out == ["SC"]
        assert "So this CPU is not SC." in repr(result)
    assert before == (lab.last_run, len(lab.heap()), [os.sched_getaffinity(p) for p in lab.pids])
    counts = result.figure.select_one({"name": "bars"}).data["count"]
    assert counts[0] == f"{result.data['seen'][result.data['seen'] > 0].iloc[0]:,}"
    result.save(tmp_path / "trials.svg")
    assert "r0=0 r1=0" in (tmp_path / "trials.svg").read_text()


def test_every_trial_is_counted_and_starts_from_zero(labs):
    program = litmus("r0 = x; x = -5; r1 = x; y = r1; store_fence; r2 = y", ask="y=-5")
    result = labs(2).litmus(program, trials=ordering.BATCH + 3, seconds=100)
    assert result.data.to_numpy().tolist() == [
        [0, -5, -5, -5, *[True] * 4, *[ordering.BATCH + 3] * 2]
    ]
    assert not result.notes and not result.ruled_out


@pytest.mark.slow
def test_more_pes_than_cores_end_in_time_with_allowed_outcomes(labs, monkeypatch):
    monkeypatch.setattr(cores, "cores_of", lambda job_map, pes: 1)
    result = labs(4).litmus("IRIW", trials=10**9, seconds=0.4)
    data = result.data
    assert data["seen"].sum() > 0 and data["SC"][data["seen_fenced"] > 0].all()
    assert not X86 or "TSO" not in result.ruled_out
    assert "4 PEs share 1 core," in result.notes[0] and "Time ran out" in result.notes[1]


@pytest.mark.skipif(not X86, reason="reads x86 assembly")
def test_the_machine_code_has_each_access_once_and_in_order():
    program = litmus("x = 71; x = 72; r0 = x; r1 = x; fence; y = 73")
    source = ordering.source_of(plan_of(program, cores.Participants((0,), (), 1)), 0)
    ordering.compiled(source)
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    lines = target.emit_assembly(binding.parse_assembly(source)).splitlines()
    code = [line.strip() for line in lines if "(" in line or "mfence" in line]
    code = code[next(k for k, line in enumerate(code) if "$71" in line) :]
    code = [line for line in code if not line.startswith("lea")]
    x = re.escape(code[0].partition(", ")[2])
    wanted = [rf"movq\s+\$72, {x}", *[rf"movq\s+{x}, %"] * 2, "mfence|lock", r"movq\s+\$73"]
    assert all(map(re.match, wanted, code[1:6])), code


def test_false_sharing_is_measured_beside_the_model(labs, tmp_path):
    result = labs(4).false_sharing([128, 8, 64], pes=3, updates=2000, repeats=2, line_bytes=128)
    data = result.data
    assert data["spacing"].tolist() == [8, 64, 128] and data["padding"].tolist() == [0, 56, 120]
    assert data["invalidations"].tolist() == pytest.approx([1, 2 / 3, 0], abs=0.01)
    assert ((data["fastest"] > 0) & (data["seconds"] <= data["slowest"])).all()
    points = result.figure.select_one({"name": "measured"}).select_one({"name": "points"})
    assert list(points.data["y"]) == pytest.approx(data["seconds"] * 1e9)
    result.save(tmp_path / "sharing.png")


def test_rounds_count_only_if_the_pes_ran_side_by_side():
    clean, late, preempted = (0, 1, 1), (5, 2, 2), (0, 9, 1)
    times = np.array(
        [[[clean, clean]] * 3, [[clean, late], [late, late], [preempted, late]]], float
    )
    rounds, together = sharing.clean_rounds(times)
    np.testing.assert_equal(rounds, [[1, 2], [np.nan, 2], [np.nan, 2]])
    assert not together and sharing.clean_rounds(times[:, :, :1])[1]


def test_what_cannot_be_measured_is_refused(labs):
    lab = labs(2)
    for call, words in [
        (lambda: lab.litmus("IRIW"), "needs 4 PEs on one host, and the lab has 2"),
        (lambda: lab.litmus("SB", trials=0), "trials must be"),
        (lambda: lab.litmus("SB", seconds="long"), "seconds must be"),
        (lambda: lab.litmus("seen = 1 | seen = 2"), "rename that variable"),
        (lambda: lab.false_sharing([12]), "multiple of 8"),
        (lambda: lab.false_sharing(pes=1), "from 2"),
        (lambda: lab.false_sharing(line_bytes=3), "power of two"),
        (lambda: cores.choose_pes(JobMap(emulated="emulated"), 2, "It"), "emulate='none'"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    hosts = JobMap(tuple(CpuBinding(host, (0, 1), ()) for host in "abab"))
    assert cores.choose_pes(hosts, 2, "It") == cores.Participants((0, 2), (), 2)
