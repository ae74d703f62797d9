"""A lab's options, pinning, and the labels of an emulated network."""

import os

import pytest

import pgaslab
from pgaslab.host import binding
from pgaslab.lab import options


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"launcher": "pbs"}, "one of local, mpi, slurm"),
        ({"bind": "numa"}, "one of core, socket, none"),
        ({"hosts": "a,b", "emulate": "latency=1us"}, "cannot go with a real launcher"),
        ({"hosts": "a", "partition": "p"}, "partition cannot go with launcher 'mpi'"),
        ({"hosts": "a", "hostfile": "f"}, "not both"),
        ({"hosts": "a:1,b:1", "n": 3}, "3 PEs do not fit in the 2 slots"),
        ({"hosts": "a:5000"}, "from 1 to 4096"),
        ({"hosts": "a", "heap": "lots"}, "heap"),
        ({"hostfile": "/no/such/file"}, "cannot read /no/such/file"),
        ({"nodes": 2, "pes_per_node": 2, "n": 5}, "5 PEs do not make 2 nodes of 2"),
        ({"time": "soon"}, "Slurm takes minutes"),
        ({"account": "a b"}, "one word"),
        ({"setup": "true"}, "it is for launcher 'mpi' or launcher 'slurm'"),
        ({"ipp_profile": "/no/such/profile"}, "no profile"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_starts(given, words):
    with pytest.raises(ValueError, match=words):
        options.config_of(given)


def test_a_restart_keeps_only_the_options_that_still_apply():
    old = {"n": 8, "bind": "core", "hosts": "a,b", "launcher_args": "-v"}
    assert options.updated(old, {"n": None, "hostfile": "f"}).keys() == {
        *("n", "bind", "hostfile", "launcher_args")
    }
    assert options.updated(old, {"launcher": "local"}).keys() == {"n", "bind", "launcher"}
    with pytest.raises(TypeError, match="Did you mean 'hosts'"):
        options.updated(old, {"host": "a"})


def test_a_machine_without_mpi_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(pgaslab.PgasError, match=f"{os.uname().nodename} has no MPI"):
        pgaslab.Lab(2, launcher="mpi")


def test_pes_take_whole_cores_first_and_fill_sockets_in_blocks(tmp_path):
    # Two sockets of two cores, whose hardware threads are numbered side by side.
    for cpu in range(8):
        (folder := tmp_path / f"cpu/cpu{cpu}/topology").mkdir(parents=True)
        (folder / "physical_package_id").write_text(f"{cpu // 4}\n")
        (folder / "thread_siblings_list").write_text(f"{cpu & ~1}-{cpu | 1}\n")
    cpus, low, high = set(range(8)), {0, 1, 2, 3}, {4, 5, 6, 7}
    assert binding.share_out(cpus, 5, "core", tmp_path) == [{0}, {2}, {4}, {6}, {1}]
    assert binding.share_out({1, 4}, 3, "core", tmp_path) == [{1}, {4}, {1}]
    assert binding.share_out(cpus, 4, "socket", tmp_path) == [low, low, high, high]


@pytest.mark.linux
@pytest.mark.slow
def test_a_pinned_emulated_lab_is_delayed_and_says_so_on_every_figure():
    with pgaslab.Lab(2, bind="core", emulate="latency=50ms,bandwidth=1GB/s") as lab:
        cores = lab.run("import os; tuple(os.sched_getaffinity(0))").values
        assert [len(each) for each in cores] == [1, 1]
        assert lab.placement["cores"].tolist() == cores
        run = lab.run("x = shmem.zeros(1); shmem.g(x, 1 - me)")
        get = run.events.query("op == 'get'")
        assert (get["end"] - get["start"]).min() >= 0.049
        assert "latency 50 ms" in run.emulated
        titles = [frame.title for _, frame in pgaslab.views.dashboard(run)._panels()]
        assert all("emulated" in text for text in [repr(lab), repr(run), *titles])

        lab.restart(emulate="latency=20us")
        sweep = lab.bandwidth(ops="get", sizes="8,1M", repeats=1, progress=False)
        assert "emulated" in repr(sweep)
        assert "emulated" in pgaslab.views.bandwidth(sweep)._panels()[0][1].title
        assert len(sweep.fit()) == 1
