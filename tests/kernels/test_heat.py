import subprocess
import sys

import numpy as np
import pytest

import pgaslab
from pgaslab.kernels import heat


def on(lab, plate, steps):
    lab.push(plate=plate, steps=steps)
    lab.run(
        "from pgaslab.kernels import heat\nend = heat.gather(heat.solve(plate, steps), len(plate))"
    )
    return lab.pull("end")


@pytest.mark.sampled(5)
@pytest.mark.parametrize("n", [1, 2, 3, 8])
@pytest.mark.parametrize("shape", [(24, 24), (13, 5), (9, 1), (2, 7), (1, 1)])
def test_every_pe_gets_numpys_answer_however_the_rows_divide(labs, n, shape):
    plate = np.random.default_rng(1).random(shape)
    for end in on(labs(n), plate, 25):
        np.testing.assert_allclose(end, heat.reference(plate, 25), rtol=1e-12)


def test_a_sine_wave_decays_as_theory_says(labs):
    rows, columns, steps = 20, 11, 60
    down, across = np.pi / (rows + 1), np.pi / (columns + 1)
    wave = np.outer(
        np.sin(down * np.arange(1, rows + 1)), np.sin(across * np.arange(1, columns + 1))
    )
    factor = 1 - 2 * heat.RATE * (2 - np.cos(down) - np.cos(across))
    np.testing.assert_allclose(on(labs(3), wave, steps)[0], wave * factor**steps, rtol=1e-10)
    np.testing.assert_allclose(heat.reference(wave, steps), wave * factor**steps, rtol=1e-10)


def test_only_halo_rows_move_and_only_between_neighbours(labs):
    run = labs(3).run("from pgaslab.kernels import heat\nu = heat.solve(heat.hot_spots(12), 5)")
    row = 5 * 14 * 8
    assert run.traffic.tolist() == [[0, row, 0], [row, 0, row], [0, row, 0]]


@pytest.mark.parametrize(("plate", "steps", "word"), [([1.0], 1, "plate"), ([[1.0]], -1, "steps")])
def test_a_bad_argument_is_named(labs, plate, steps, word):
    with pytest.raises(pgaslab.PEError, match=f"ValueError: {word} must"):
        on(labs(2), np.array(plate), steps)


def test_it_runs_as_a_program(tmp_path):
    command = [sys.executable, "-m", "pgaslab", "run", "-n", "3", "-m", "pgaslab.kernels.heat"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("heat, size 128, 3 PEs: verified\n")
