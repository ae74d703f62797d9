"""Speedup and the fits, on times that obey a law exactly."""

import math

import numpy as np
import pytest
from pytest import approx

from pgaslab.models import laws

PES = np.array([1, 2, 4, 8, 16])


@pytest.mark.parametrize("serial", [0.0, 0.1, 0.75])
def test_amdahls_fraction_comes_back(serial):
    seconds = 3 * (serial + (1 - serial) / PES)
    table = laws.figures(PES, seconds, False, None)
    assert table["speedup"].tolist() == approx(3 / seconds)
    assert table["efficiency"].tolist() == approx(3 / table["cost"])
    assert table["serial_fraction"][1:].tolist() == approx([serial] * 4)
    fit = laws.fit("Amdahl", PES, table["speedup"])
    assert (fit.serial_fraction, fit.error, 1 / fit.limit) == approx((serial, 0, serial), abs=1e-9)
    assert fit.speedup(64) == approx(1 / (serial + (1 - serial) / 64))


def test_gustafsons_fraction_comes_back():
    scaled = PES - 0.2 * (PES - 1)
    table = laws.figures(PES, 5 * PES / scaled, True, None)
    assert table["speedup"].tolist() == approx(scaled)
    assert table["serial_fraction"][1:].tolist() == approx([0.2] * 4)
    fit = laws.fit("Gustafson", PES, table["speedup"])
    assert (fit.serial_fraction, fit.limit, fit.speedup(101)) == approx((0.2, math.inf, 81))


def test_a_baseline_scales_the_speedup_and_not_the_fraction():
    table = laws.figures(PES[1:], 0.1 + 0.9 / PES[1:], False, 0.5)
    fit = laws.fit("Amdahl", PES[1:], table["speedup"])
    assert (fit.serial_fraction, fit.scale, fit.limit) == approx((0.1, 0.5, 5))


def test_with_no_single_pe_the_first_point_is_ideal():
    assert laws.figures([4, 8], [2, 1.6], False, None)["speedup"].tolist() == [4, 5]
    assert laws.figures([4, 8], [2, 4], True, None)["efficiency"].tolist() == [1, 0.5]


def test_points_that_obey_no_law_give_a_fraction_in_range_and_a_large_error():
    slower, superlinear = (laws.fit("Amdahl", [1, 2, 4], s) for s in ([1, 0.5, 0.2], [1, 3, 9]))
    assert (slower.serial_fraction, superlinear.serial_fraction) == (1, 0)
    assert min(slower.error, superlinear.error) > 0.2
    assert laws.fit("Amdahl", [1], [1]) is None
