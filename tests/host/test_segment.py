"""How large the heaps are."""

import pytest

from pgaslab.host import Host


def heap_bytes(heap=None):
    host = Host(1, heap)
    host.close()
    return host.heap_bytes


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [
        ("20m", 20 << 20),
        ("3.1M", 3_250_586),
        (".5g", 512 << 20),
        ("20kk", 20 << 10),
        ("2 GiB", 2 << 30),
        ("1e6", 10**6),
        ("65536", 65536),
        ("0", 4096),
    ],
)
def test_the_standards_variable_sizes_the_heap(monkeypatch, text, nbytes):
    monkeypatch.setenv("SHMEM_SYMMETRIC_SIZE", text)
    assert heap_bytes() == nbytes


def test_an_option_comes_before_the_variable_and_that_before_its_old_name(monkeypatch):
    monkeypatch.setenv("SMA_SYMMETRIC_SIZE", "1M")
    assert heap_bytes() == 1 << 20
    monkeypatch.setenv("SHMEM_SYMMETRIC_SIZE", "2M")
    assert (heap_bytes(), heap_bytes("3M")) == (2 << 20, 3 << 20)


@pytest.mark.parametrize("text", ["lots", "-1M", "M", "5x", "1,5G"])
def test_a_bad_value_is_refused_by_the_variables_name(monkeypatch, text):
    monkeypatch.setenv("SHMEM_SYMMETRIC_SIZE", text)
    with pytest.raises(ValueError, match="SHMEM_SYMMETRIC_SIZE must be"):
        heap_bytes()
