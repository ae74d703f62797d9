"""NAS FT."""

from time import perf_counter

import numpy as np
from scipy import fft

from serial.npb import draws

CLASSES = {"S": (64, 64, 64), "W": (32, 128, 128), "A": (128, 256, 256)}


def run(size: str) -> tuple[list[float], float]:
    nz, ny, nx = shape = CLASSES[size]
    start = perf_counter()
    spectrum = fft.fftn(draws(0, 2 * nx * ny * nz).view(complex).reshape(shape))
    squares = sum(np.ix_(*(fft.fftfreq(n, 1 / n) ** 2 for n in shape)))
    decay, j = np.exp(-4e-6 * np.pi**2 * squares), np.arange(1, 1025)
    for _ in range(6):
        spectrum *= decay
        checksum = fft.ifftn(spectrum)[5 * j % nz, 3 * j % ny, j % nx].sum()
    return [checksum.real, checksum.imag], perf_counter() - start
