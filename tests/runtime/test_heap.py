import pytest

import pgaslab


def test_a_heap_that_an_error_left_uneven_still_allocates_symmetrically(labs):
    lab = labs(3, clean=True)
    lab.run("kept = shmem.full(100, me)")
    with pytest.raises(pgaslab.PEError):
        # PE 1 fails between entering the block and the allocation's closing barrier.
        lab.run(
            "from pgaslab import runtime\n"
            "heap = runtime.current().heap\n"
            "heap.allocate((9,), np.dtype(float), (8,), None, lambda a: 1 / (me - 1))"
        )
    run = lab.run(
        "x = shmem.zeros(50); shmem.put(x, np.full(50, me + 0.0), (me + 1) % npes)\n"
        "shmem.barrier_all(); set(x.tolist()), set(kept.tolist())"
    )
    assert run.values == [({2}, {0}), ({0}, {1}), ({1}, {2})]
    assert lab.heap().name.tolist() == ["kept", "x"]


def test_arrays_are_named_by_the_namespace_and_else_by_their_line(labs):
    lab = labs(2, clean=True)
    lab.run(
        "def make():\n    local = shmem.zeros(4)\n    return local\n"
        "u, v = shmem.zeros(1), shmem.zeros(2)\nw = make()\n"
        "state = {}\nstate['a'] = shmem.zeros(3)\nu, v = v, u"
    )
    heap = lab.heap()
    assert dict(zip(heap.name, heap["size"], strict=True)) == {
        "v": 8,
        "u": 16,
        "w": 32,
        "state['a']": 24,
    }
    with pytest.raises(NameError, match="local"):
        lab.get("local")


def test_a_block_stays_while_any_one_pe_holds_it(labs):
    lab = labs(2, clean=True)
    lab.run("x = shmem.full(4, 7 + me)\nif me == 0: del x")
    run = lab.run("y = shmem.zeros(4, int)\nshmem.g(x[:1], 0) if me else None")
    assert run.values == [None, 7]
    lab.run("if me: del x")
    assert lab.heap().name.tolist() == ["y"]


def test_a_containers_limit_is_a_memory_error_on_every_pe(labs, tmp_path):
    (tmp_path / "memory.max").write_text(str(1 << 30))
    (tmp_path / "memory.current").write_text(str(700 << 20))
    with pytest.raises(pgaslab.PEError) as caught:
        labs(2).run(
            "import pathlib, unittest.mock\n"
            f"group = [pathlib.Path({str(tmp_path)!r})]\n"
            "with unittest.mock.patch('pgaslab.host.machine._cgroups', lambda _: group):\n"
            "    shmem.zeros(200 << 20, 'u1')"
        )
    assert caught.value.pes == [0, 1]
    assert "MemoryError: cannot allocate 200 MiB on each PE" in str(caught.value)
    assert "400 MiB in all, and the container (limit 1 GiB)" in str(caught.value)
