"""RAPL counters, in a made-up powercap folder."""

import math
from pathlib import Path

import pytest

from pgaslab.host import energy
from tests.powercap import RANGE, powercap

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(energy, "POWERCAP", tmp_path)
    return tmp_path


def test_packages_and_memory_count_once_each(folder):
    names = {
        "intel-rapl:0": "package-0",
        "intel-rapl:0:0": "core",
        "intel-rapl:0:1": "dram",
        "intel-rapl:1": "package-1",
        "intel-rapl:2": "psys",
        "intel-rapl-mmio:0": "package-0",
    }
    counters = powercap(folder, names)
    (folder / "intel-rapl").mkdir()
    meter = energy.Meter()
    for k, counter in enumerate(counters):
        counter.write_text(f"{2**k * 1_000_000}\n")
    assert meter.joules() == 1 + 4 + 8


def test_a_counter_may_go_round_between_any_two_looks(folder):
    (counter,) = powercap(folder)
    meter = energy.Meter()
    for look in range(1, 8):
        counter.write_text(str(look * 70_000_000 % RANGE))
        assert meter.joules() == 70 * look


def test_no_counters_is_no_trouble():
    meter = energy.Meter()
    assert math.isnan(meter.joules()) and not meter.trouble


def test_unreadable_counters_give_no_figure_and_say_why(folder, monkeypatch):
    (counter,) = powercap(folder)
    meter = energy.Meter()
    counter.unlink()
    assert math.isnan(meter.joules()) and "energy_uj" in meter.trouble

    def forbid(path):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", forbid)
        meter = energy.Meter()
    assert math.isnan(meter.joules()) and "only root" in meter.trouble
