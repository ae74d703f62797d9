import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgaslab import units
from pgaslab.host import Host, machine

MIB = 1024 * 1024


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [
        ("512M", 512 * MIB),
        ("512 mb", 512 * MIB),
        ("2GiB", 2048 * MIB),
        ("1.5g", 1536 * MIB),
        (" 64 KiB ", 65536),
        ("4096 bytes", 4096),
        (1e9, 10**9),
        (2**60 + 1, 2**60 + 1),
    ],
)
def test_sizes_are_read_as_people_type_them(text, nbytes):
    assert units.parse_size(text) == nbytes


@pytest.mark.parametrize("text", ["lots", "", "-1G", "1,5G", "5 MM", "nan", "1e999", True, None])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(ValueError, match="is not a size"):
        units.parse_size(text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(1, 2**48))
def test_a_written_size_reads_back_within_a_percent(nbytes):
    assert units.parse_size(units.format_size(nbytes)) == pytest.approx(nbytes, rel=0.01)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "1048576000", "memory.current": "900000000"},
        {
            "cpu.cfs_quota_us": "50000",
            "cpu.cfs_period_us": "100000",
            "memory.limit_in_bytes": "1048576000",
            "memory.usage_in_bytes": "900000000",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_control_groups_limits_count(files, tmp_path, monkeypatch):
    for name, text in (files | {"memory.stat": "anon 5\ninactive_file 1000\n"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_cgroups", lambda controller: [tmp_path])
    assert machine.usable_cores() == 0.5
    assert "quota of 0.5 cores" in machine.caveats(1)[0]
    assert machine.memory_limit() == 1048576000
    assert machine.available_memory() == 1048576000 - 900000000 + 1000


def test_a_host_takes_no_memory_for_heaps_that_are_not_used():
    host = Host(64, "16G")
    try:
        assert os.fstat(host.fd).st_size > 64 * 16 * 1024 * MIB
        assert os.fstat(host.fd).st_blocks * 512 < 4 * MIB
    finally:
        host.close()
