import json
import os
import signal
import statistics
import subprocess
import sys
import time

import psutil
import pytest

import pgaslab
from pgaslab.cli import main
from pgaslab.host.binding import JobMap
from pgaslab.measure.bench.plan import OPS, make_plan
from pgaslab.telemetry.tables import CpuBinding

BENCH = [sys.executable, "-m", "pgaslab", "bench"]


def test_quick_bench_measures_everything_and_saves_what_it_prints(tmp_path, capsys):
    assert main(["bench", "--quick", "--json", "-o", str(tmp_path / "a sweep")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["complete"] and printed["machine"]["pes"] == 2 and printed["notes"] == []
    results = {(r["op"], r["bytes"], r["loop"]): r for r in printed["results"]}
    assert {op for op, _, loop in results if loop == "python"} == set(OPS)
    compiled = {op for op, _, loop in results if loop == "compiled"}
    assert compiled == {"put", "get", "put_nbi", "copy", "pingpong", "fetch_add", "barrier"}

    assert {r["buffers"] for r in results.values() if r["op"] in ("put", "get")} == {"delivered"}

    saved = pgaslab.load(tmp_path / "a sweep")
    assert saved.machine == printed["machine"]
    samples = saved.data.groupby(["op", "bytes", "loop"]).seconds.agg(list).to_dict()
    assert samples == {key: result["samples"] for key, result in results.items()}
    put, copy = samples["put", 4096, "python"], samples["copy", 4096, "python"]
    assert results["put", 4096, "python"]["seconds"] == statistics.median(put)
    by_round = statistics.median(theirs / ours for ours, theirs in zip(put, copy, strict=True))
    assert results["put", 4096, "python"]["vs_copy"] == pytest.approx(by_round)


@pytest.mark.slow
def test_tables_have_a_row_for_each_size_and_kind_of_buffer(tmp_path, capsys):
    flags = "-n 3 --ops get,alltoall --sizes 8,64K --repeats 1 --loop python --pairs 2:0"
    flags += " --buffers all"
    assert main(["bench", *flags.split(), "-o", str(tmp_path / "out.json")]) == 0
    tables = {part.split(":")[0]: part for part in capsys.readouterr().out.split("\n\n")}
    assert [line.split()[:4] for line in tables["Get"].splitlines()[2:]] == [
        [*size.split(), buffers, "2:0"]
        for buffers in ("delivered", "hot", "cold")
        for size in ("8 B", "64 KiB")
    ]
    assert len(tables["All-to-all"].splitlines()) == 4
    assert json.loads((tmp_path / "out.json").read_text())["complete"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-n 0", "0"),
        ("--ops barier", "Did you mean 'barrier'"),
        ("--ops reduce --sizes 12", "multiple of 8"),
        ("--ops reduce --loop compiled", "needs --loop python"),
        ("--ops pingpong -n 1", "two different PEs"),
        ("--ops pingpong --sizes 8,16K,1M", "only 8 bytes"),
        ("--ops fetch_add --sizes 16K", "cannot move 16384 bytes"),
        ("--ops reduce --buffers cold", "cannot be cold"),
        ("--ops barrier --pairs 1:0", "pairs: barrier"),
        ("--ops barrier --routines memcpy", "only for put"),
        ("--sizes 100000G", "of memory"),
        ("-o nowhere/file", "no folder"),
        ("--peer nowhere", "nowhere is neither"),
    ],
)
def test_a_bad_request_is_refused_in_one_line(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", *flags.split()])
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_clusters_own_choice_of_pairs_is_no_option_to_refuse():
    job_map = JobMap(tuple(CpuBinding(host, (), ()) for host in "aab"))
    assert {case.op for case in make_plan(3, {"ops": "barrier"}, True, job_map).cases} == {
        "barrier"
    }
    gets = make_plan(3, {"ops": "get"}, True, job_map).cases
    assert {case.target for case in gets if case.op == "get"} == {1, 2}
    with pytest.raises(ValueError, match="across hosts"):
        make_plan(3, {"routines": "memcpy", "pairs": "0:2"}, True, job_map)


def busy_family(bench):
    """Wait until the bench's PEs are well into the work."""
    while bench.poll() is None:
        family = psutil.Process(bench.pid).children(recursive=True)
        # A PE is a grandchild, and sleeps once for each order.
        for process in family:
            if process.ppid() != bench.pid and process.num_ctx_switches().voluntary > 300:
                return family, process
        time.sleep(0.05)
    pytest.fail("The bench ended by itself.")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["interrupted", "loses a PE", "killed"])
def test_a_bench_that_is_cut_short_keeps_its_results_and_leaves_no_process(tmp_path, ending):
    sizes = ",".join(map(str, range(8, 4000, 8)))
    flags = ["--quick", "--ops", "put", "--sizes", sizes, "-o", tmp_path / "partial"]
    with subprocess.Popen([*BENCH, *flags], stdout=subprocess.PIPE, text=True) as bench:
        family, pe = busy_family(bench)
        folder = pe.cwd()
        if ending == "loses a PE":
            pe.kill()
        else:
            bench.send_signal(signal.SIGINT if ending == "interrupted" else signal.SIGKILL)
        printed = bench.communicate(timeout=60)[0]
    deadline = time.monotonic() + 30
    while any(map(lives, family)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not os.path.exists(folder)
    if ending != "killed":
        assert bench.returncode == (130 if ending == "interrupted" else 1)
        done, points = pgaslab.load(tmp_path / "partial").progress
        assert 0 < done < points
        assert "Put: latency" in printed
        assert ("Interrupted" if ending == "interrupted" else "SIGKILL") in printed


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
