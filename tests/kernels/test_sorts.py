import numpy as np
import pytest

import pgaslab


@pytest.fixture(scope="module")
def lab_of(labs):
    with pgaslab.Lab(9) as mesh:
        yield lambda n: mesh if n == 9 else labs(n)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("module", "n"),
    [
        *(("odd_even_sort", n) for n in (1, 2, 3, 5, 8)),
        *(("shear_sort", n) for n in (1, 9)),
        *(("bitonic_sort", n) for n in (1, 2, 8)),
    ],
)
def test_any_keys_end_in_order(lab_of, module, n):
    lab, rng = lab_of(n), np.random.default_rng(n)
    lab.run(f"import pgaslab\nsorter = pgaslab.kernels.{module}\nkeys = shmem.empty(7, 'i8')")
    for start in (np.arange(7 * n)[::-1], rng.integers(2, size=7 * n), rng.permutation(7 * n)):
        lab.push(start=start.reshape(n, 7))
        ends = lab.run("keys[:] = start[me]\nsorter.sort(keys), keys.tolist()").values
        assert [key for _, keys in sorted(ends) for key in keys] == sorted(start)
    for size in (1, n + 1, 1001):
        keys = np.random.PCG64(2024).random_raw(size) % 10**9
        found = lab.run(f"sorter.run({size})").values[0]
        assert (found.verified, found.result) == (True, sorted(keys)[size // 2])


@pytest.mark.parametrize(
    ("module", "n", "linked"),
    [
        ("odd_even_sort", 5, lambda a, b: abs(a - b) == 1),
        ("shear_sort", 9, lambda a, b: abs(a // 3 - b // 3) + abs(a % 3 - b % 3) == 1),
        ("bitonic_sort", 8, lambda a, b: (a ^ b).bit_count() == 1),
    ],
)
def test_keys_move_along_the_networks_links_only(lab_of, module, n, linked):
    run = lab_of(n).run(f"import pgaslab\npgaslab.kernels.{module}.run(100)")
    assert (run.traffic > 0).tolist() == [[linked(a, b) for b in range(n)] for a in range(n)]


@pytest.mark.parametrize(("module", "cure"), [("shear_sort", "1 or 4"), ("bitonic_sort", "2 or 4")])
def test_a_network_that_does_not_fit_names_the_nearest_that_do(kernel, module, cure):
    with pytest.raises(pgaslab.PEError, match=f"such as {cure}, not 3"):
        kernel(3, module)
