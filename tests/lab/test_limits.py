"""Under a login node's limits a job starts, or the limit is named at once."""

import os
import shutil
import subprocess
import sys

import pytest

import pgaslab
from pgaslab.host import limits, machine

SCRIPT = "from pgaslab import shmem; print(shmem.g(shmem.full(1, 7), 0))"
LAB = f"""
import pgaslab
with pgaslab.Lab(2) as lab:
    lab.run({SCRIPT!r})
    lab.restart()
    lab.restart()
    print(*lab.run({SCRIPT!r}).stdout)
"""
JOBS = ["script", pytest.param("lab", marks=pytest.mark.slow)]


def start(job, shell_line, tmp_path):
    (program := tmp_path / "prog.py").write_text(LAB if job == "lab" else SCRIPT)
    words = [program] if job == "lab" else ["-m", "pgaslab", "run", "-n", "2", program]
    command = ["bash", "-c", f'{shell_line} && exec "$@"', "bash", sys.executable, *words]
    # On a machine with many cores, BLAS alone would take more addresses than these tests allow.
    environment = os.environ | dict.fromkeys(machine.BLAS_VARIABLES, "1")
    return subprocess.run(command, capture_output=True, text=True, timeout=100, env=environment)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces all of these limits")
@pytest.mark.parametrize("job", JOBS)
class TestUlimit:
    @pytest.mark.parametrize("limit", ["-v 3000000", "-S -n 32", "-n 128", "-f 500000"])
    def test_a_job_starts_under_a_limit_that_leaves_room(self, job, limit, tmp_path):
        done = start(job, f"ulimit {limit}", tmp_path)
        assert (done.returncode, done.stdout.split()[-2:]) == (0, ["7", "7"]), done.stderr

    @pytest.mark.parametrize("limit", ["-v 600000", "-n 20", "-f 10000", "-d 100000"])
    def test_a_limit_that_is_too_low_is_named(self, job, limit, tmp_path):
        done = start(job, f"ulimit {limit}", tmp_path)
        assert done.returncode
        assert f"`ulimit {limit[:2]}` is" in done.stderr.splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_control_groups_limit_on_processes_is_named(tmp_path, monkeypatch):
    (tmp_path / "pids.max").write_text("100\n")
    (tmp_path / "pids.current").write_text("90\n")
    monkeypatch.setattr(machine, "_cgroups", lambda controller: [tmp_path])
    with pytest.raises(pgaslab.PgasError, match=r"pids\.max leaves room for 10 "):
        pgaslab.Lab(2)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere threads do not count")
def test_the_users_limit_on_processes_is_named():
    program = """if True:
        import os, resource, psutil, pgaslab.lab
        if os.getuid() == 0:  # The limit does not apply to root.
            os.setuid(54321)
        resource.setrlimit(resource.RLIMIT_NPROC, (12, 12))
        pgaslab.Lab(2)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "PgasError: `ulimit -u` is 12," in done.stderr


def test_a_disk_that_cannot_be_written_is_named_with_the_cure(tmp_path):
    assert limits.disk_fault(str(tmp_path)) == ""
    assert not list(tmp_path.iterdir())
    assert f"{tmp_path}/gone" in (fault := limits.disk_fault(f"{tmp_path}/gone"))
    assert "TMPDIR" in fault


@pytest.mark.slow
def test_a_full_temporary_disk_is_named_at_the_start_and_in_a_run(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    private = ["unshare", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=1m tmpfs {disk}"
    if not shutil.which("unshare") or subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("needs a mount namespace of its own")
    program = """if True:
        import os, pgaslab, pytest
        def fill(spare):
            room = os.statvfs(".")
            with open("filler", "wb") as file:
                file.write(bytes(room.f_bavail * room.f_frsize - spare))
        os.chdir(os.environ["TMPDIR"])
        full = "temporary disk .* is full.*TMPDIR"
        fill(spare=4096)
        with pytest.raises(pgaslab.PgasError, match=full):
            pgaslab.Lab(1)
        os.remove("filler")
        with pgaslab.Lab(1) as lab:
            fill(spare=0)
            with pytest.raises(pgaslab.PEError, match=full):
                lab.run("print('lost')")
            assert "is full" in lab.run("import os; os.system('echo lost 2>&-')").stderr[0]
            os.remove("filler")
            run = lab.run("print('kept')")
            assert run.stdout[0].endswith("kept\\n") and run.stderr == [""]
    """
    command = [*private, f'{mount} && TMPDIR={disk} exec "$0" -c "$1"', sys.executable, program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
