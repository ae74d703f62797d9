"""What is exposed to a network adapter, which may pin all of it."""

import ctypes
import os
from unittest import mock

import numpy as np
import pytest

from pgaslab import runtime, shmem, upc
from pgaslab.host import machine, segment

MIB = 1 << 20
TWO_HOSTS = [0, 0, 1, 1]


def pin(address):
    """Stand in for an adapter. A pipe holds the word's page itself, and not a copy."""
    reader, writer = os.pipe()
    vector = (ctypes.c_size_t * 2)(address, 8)
    assert ctypes.CDLL(None).vmsplice(writer, vector, ctypes.c_size_t(1), 0) == 8
    os.close(writer)
    return open(reader, "rb", 0)


def dropped():
    x = shmem.zeros(MIB, "i8")
    yield x.ctypes.data
    del x
    shmem.zeros(1)


def freed():
    x = shmem.zeros(MIB, "i8")
    yield x.ctypes.data
    shmem.free(x)


def freed_by_upc():
    pointer, window = upc.alloc(8 * MIB), runtime.current().window
    yield window.mapping.address + window.heap_offset + pointer.address
    upc.free(pointer)


def seen_by_the_adapter(life):
    steps = life()
    word = ctypes.c_int64.from_address(next(steps) + 4 * MIB)
    word.value = 1
    with pin(ctypes.addressof(word)) as adapter:
        next(steps, None)
        # A new array takes huge pages, which must not replace pinned ones either.
        later = shmem.zeros(MIB, "i8")
        word.value = 7
        seen = np.frombuffer(adapter.read(8), "i8")
    word.value = 0
    shmem.free(later)
    return int(seen[0])


@pytest.mark.linux
@pytest.mark.parametrize("life", [dropped, freed, freed_by_upc])
def test_no_page_of_an_open_window_is_given_back(jobs, life):
    assert jobs.ranks(None, TWO_HOSTS).run(seen_by_the_adapter, life) == [7] * 4


@pytest.mark.linux
@pytest.mark.slow
@pytest.mark.parametrize("life", [dropped, freed, freed_by_upc])
def test_one_host_gives_its_pages_back(labs, life):
    assert labs(2).run(seen_by_the_adapter, life).values == [1, 1]


def allocate_again_with_no_memory_to_spare():
    x, pointer = shmem.zeros(4 * MIB, "i8"), upc.alloc(4 * MIB)
    upc.free(pointer)
    del x
    with mock.patch.object(machine, "available_memory", lambda: 0):
        shmem.zeros(2 * MIB, "i8")
        upc.free(upc.alloc(4 * MIB))
        with pytest.raises(MemoryError, match="to spare"):
            shmem.zeros(400 * MIB, "u1")


@pytest.mark.linux
def test_the_pages_that_a_window_keeps_serve_later_arrays(jobs):
    jobs.ranks(None, TWO_HOSTS).run(allocate_again_with_no_memory_to_spare)


def sizes():
    own = runtime.current().segment
    return int(own.header["heap_bytes"]), own.memory_of(shmem.my_pe()).nbytes


def test_a_window_is_little_more_than_its_heap(jobs):
    for heap, window in jobs.ranks(None, TWO_HOSTS).run(sizes):
        assert heap <= 512 * MIB and window <= 1.25 * heap + 60 * MIB


@pytest.mark.parametrize("rivals", [2, 4, 12])
@pytest.mark.parametrize(
    "variables",
    [{}, {"SLURM_MEM_PER_NODE": "2048"}, {"SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "8"}],
)
def test_the_default_windows_leave_half_of_the_jobs_memory(
    monkeypatch, tmp_path, variables, rivals
):
    if not variables:
        (tmp_path / "memory.max").write_text(str(2048 * MIB))
        monkeypatch.setattr(machine, "_cgroups", lambda _: [tmp_path])
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    fd, made = segment.create(rivals + 1, segment.exposed_heap(rivals), range(rivals))
    os.close(fd)
    assert 900 * MIB < sum(made.memory_of(pe).nbytes for pe in made.pes) <= 1024 * MIB
    with pytest.raises(ValueError, match=r"for the 64 PEs here.*fewer PEs on each host"):
        segment.exposed_heap(64)
