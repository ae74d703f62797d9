"""A sweep's headlines, fits and caveats, from times that are made up."""

import numpy as np
import pytest

from pgaslab.measure.conditions import caveats_of
from tests.views.made_up import sweep_of

SIZES = [8 << k for k in range(24)]


def with_cache(size):
    return 2e-7 + size / (40e9 if size <= 1 << 20 else 8e9)


def test_the_headline_is_the_two_ends_and_not_the_peak():
    sweep = sweep_of({size: with_cache(size) for size in SIZES})
    [row] = sweep.headline().itertuples()
    assert (row.smallest, row.largest) == (8, 64 << 20)
    assert (row.latency, row.rate) == pytest.approx((2.002e-7, 8), rel=1e-3)
    assert "put, PE 0 → 1, delivered: 200 ns for 8 B, 8 GB/s at 64 MiB" in repr(sweep)
    [both] = sweep_of({8: 1e-6}, pairs=2, both_ways=True).headline().itertuples()
    assert (both.latency, both.rate) == pytest.approx((2e-6, 0.008))


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_network_is_one_range(seed):
    noise = np.random.default_rng(seed).uniform(0.97, 1.03, len(SIZES))
    sweep = sweep_of({n: (2e-5 + n / 1e9) * k for n, k in zip(SIZES, noise, strict=True)})
    [row] = sweep.fit().itertuples()
    assert (row.latency, row.bandwidth, row.ranges) == pytest.approx((2e-5, 1, 1), rel=0.02)
    points = sweep.summary()
    misses = (row.latency + points.bytes / row.bandwidth / 1e9) / points.seconds - 1
    assert row.residual == pytest.approx(misses.abs().max())


def test_the_fit_is_cut_where_the_data_leaves_the_cache():
    sweep = sweep_of({size: with_cache(size) for size in SIZES})
    inside, outside = sweep.fit(ranges=True).itertuples()
    assert (inside.largest, outside.smallest) == (1 << 20, 2 << 20)
    assert (inside.latency, inside.bandwidth, outside.bandwidth) == pytest.approx((2e-7, 40, 8))
    [row] = sweep.fit().itertuples()
    assert (row.latency, row.bandwidth, row.ranges) == pytest.approx((2e-7, 8, 2))


def test_a_figure_that_the_sizes_do_not_tell_is_not_given():
    small = sweep_of({size: with_cache(size) for size in SIZES[:4]}).fit()
    large = sweep_of({size: with_cache(size) for size in SIZES[-4:]}).fit()
    assert small.bandwidth.isna().all() and small.latency[0] == pytest.approx(2e-7)
    assert large.latency.isna().all() and large.bandwidth[0] == pytest.approx(8)


def test_the_caveats_name_only_what_happened():
    [row] = sweep_of({4096: 1e-6})._rows
    assert caveats_of([row._replace(stalled=0.02)] * 5) == []
    [busy] = caveats_of([row._replace(stalled=0.4)])
    assert "busy" in busy and "40%" in busy
    assert "other programs used 50%" in caveats_of([row], others=0.5)[0]
    [unsteady] = caveats_of([row, row._replace(seconds=2e-6), row._replace(bytes=8)])
    assert "1 of 2 points" in unsteady and "put of 4 KiB" in unsteady
