"""NAS FT: diffusion in a box, by three-dimensional Fourier transforms.

A transform along an axis needs that whole axis on one PE. So the PEs hold slabs in z while they
transform x and y, and slabs in y while they transform z. In between, each PE puts a piece of its
slab into every other's: an all-to-all transpose.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pgaslab import shmem
from pgaslab.kernels import npb
from pgaslab.kernels.report import Report, Stopwatch
from pgaslab.kernels.spread import block, share, total

Field = NDArray[np.complex128]

#: The shape (nz, ny, nx), and the official checksum after each step.
CLASSES = {
    "S": ((64, 64, 64), [
        554.6087004964 + 484.5363331978j, 554.6385409189 + 486.5304269511j,
        554.6148406171 + 488.3910722336j, 554.5423607415 + 490.1273169046j,
        554.4255039624 + 491.7475857993j, 554.2683411902 + 493.2597244941j,
    ]),
    "W": ((32, 128, 128), [
        567.3612178944 + 529.3246849175j, 563.1436885271 + 528.2149986629j,
        559.4024089970 + 527.0996558037j, 556.0698047020 + 526.0027904925j,
        553.0898991250 + 524.9400845633j, 550.4159734538 + 523.9212247086j,
    ]),
    "A": ((128, 256, 256), [
        504.6735008193 + 511.4047905510j, 505.9412319734 + 509.8809666433j,
        506.9376896287 + 509.8144042213j, 507.7892868474 + 510.1336130759j,
        508.5233095391 + 510.4914655194j, 509.1487099959 + 510.7917842803j,
    ]),
}  # fmt: skip
ALPHA = 1e-6


class Box:
    """Symmetric arrays for a field that is cut along z, and for one that is cut along y."""

    def __init__(self, nz: int, ny: int, nx: int) -> None:
        self.shape, self.zs, self.ys = (nz, ny, nx), share(nz), share(ny)
        self.by_z: Field = shmem.empty((block(nz), ny, nx), complex)
        self.by_y: Field = shmem.empty((nz, block(ny), nx), complex)

    def forward(self, slab: Field) -> Field:
        """Transform a field that is cut along z. The result is cut along y."""
        slab = fft.fft2(slab, overwrite_x=True)
        for pe in range(shmem.n_pes()):
            ys = share(self.shape[1], pe)
            piece = slab[:, ys.start : ys.stop]
            shmem.put(self.by_y[self.zs.start : self.zs.stop, : len(ys)], piece, pe)
        shmem.barrier_all()
        return np.asarray(fft.fft(self.by_y[:, : len(self.ys)], axis=0))

    def backward(self, slab: Field) -> Field:
        """Undo `forward`."""
        slab = fft.ifft(slab, axis=0)
        shmem.barrier_all()  # Every PE has done with the last field that came into `by_z`.
        for pe in range(shmem.n_pes()):
            zs = share(self.shape[0], pe)
            piece = slab[zs.start : zs.stop]
            shmem.put(self.by_z[: len(zs), self.ys.start : self.ys.stop], piece, pe)
        shmem.barrier_all()
        return np.asarray(fft.ifft2(self.by_z[: len(self.zs)], overwrite_x=True))


def diffuse(box: Box, steps: int) -> list[complex]:
    """Start from a random field, and give the checksum after each step."""
    nz, ny, nx = box.shape
    start = npb.draws(2 * nx * ny * box.zs.start, 2 * nx * ny * len(box.zs))
    spectrum = box.forward(start.view(complex).reshape(-1, ny, nx))

    kz, ky, kx = (fft.fftfreq(n, 1 / n) ** 2 for n in box.shape)
    decay = np.exp(-4 * ALPHA * np.pi**2 * (kz[:, None, None] + ky[box.ys, None] + kx))

    j = np.array([j for j in range(1, 1025) if 5 * j % nz in box.zs], int)
    points = (5 * j % nz - box.zs.start, 3 * j % ny, j % nx)
    checksums = []
    for _ in range(steps):
        spectrum *= decay
        checksums.append(total(box.backward(spectrum)[points].sum()))
    return checksums


def run(size: str = "S") -> Report:
    """Run class S, W or A. The result is the last checksum's real and imaginary parts."""
    shape, official = npb.problem(CLASSES, size)
    box = Box(*shape)
    diffuse(box, 0)
    with Stopwatch() as watch:
        sums = diffuse(box, len(official))
    verified = all(npb.agrees(*pair, 1e-12) for pair in zip(sums, official, strict=True))
    n = math.prod(shape)
    work = n * (14.8157 + 7.19641 * math.log(n) + (5.23518 + 7.21113 * math.log(n)) * len(sums))
    result = [sums[-1].real, sums[-1].imag]
    return Report("ft", size, watch.seconds, result, verified, work / 1e6, "Mop")


if __name__ == "__main__":
    run().show()
