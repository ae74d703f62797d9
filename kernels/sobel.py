"""Sobel edge detection, in plain UPC.

Each thread has a band of the image's rows. `find_edges` says nothing of that: it reads a pixel's
neighbours as if all were near, though the rows just outside a band belong to other threads. Making
that fast is the optimiser's job. To see what it does:

    from pgaslab.kernels import sobel
    jit(sobel.find_edges).explain(sobel.rings(64), sobel.bands(64, 64))
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pgaslab import upc
from pgaslab.kernels import files
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.report import InputError, Report, Stopwatch, check_size, on_pe_0
from pgaslab.kernels.spread import block, everywhere, share, total


def find_edges(image: upc.SharedArray, edges: upc.SharedArray) -> None:
    """Write the gradient's length at every pixel but those on the rim."""
    rows, columns = image.shape
    for i in upc.forall(range(1, rows - 1), affinity=edges):
        for j in range(1, columns - 1):
            left = image[i - 1, j - 1] + 2 * image[i, j - 1] + image[i + 1, j - 1]
            right = image[i - 1, j + 1] + 2 * image[i, j + 1] + image[i + 1, j + 1]
            above = image[i - 1, j - 1] + 2 * image[i - 1, j] + image[i - 1, j + 1]
            below = image[i + 1, j - 1] + 2 * image[i + 1, j] + image[i + 1, j + 1]
            dx, dy = right - left, below - above
            edges[i, j] = math.sqrt(dx * dx + dy * dy)


def bands(rows: int, columns: int) -> upc.SharedArray:
    """A black image, of which each thread has one band of whole rows."""
    return upc.shared((rows, columns), np.float32, block=block(rows) * columns)


def rings(size: int) -> upc.SharedArray:
    """A test image of rings on a chessboard. Each thread draws its own band."""
    image = bands(size, size)
    y, x = np.ix_(share(size), range(size))
    ring = np.hypot(x - size / 3, y - size / 2) // 24 % 2
    image.local[:] = (160 * ring + 64 * ((x // 50 + y // 50) % 2) + x * y % 31).ravel()
    upc.barrier()
    return image


def load(file: files.Name) -> upc.SharedArray:
    """An image that thread 0 reads from a file, and writes into every band."""
    pixels = on_pe_0(files.read_image, file)
    rows, columns = total((0, 0) if pixels is None else pixels.shape)
    if min(rows, columns) < 3:
        raise InputError(f"{file} is {columns} x {rows} pixels, and Sobel needs at least 3 x 3")
    image = bands(rows, columns)
    if upc.MYTHREAD == 0:
        image[:, :] = pixels
    upc.barrier()
    return image


def reference(pixels: NDArray[np.float32]) -> NDArray[np.float64]:
    """SciPy's answer, with a rim of zeros."""
    dy, dx = (ndimage.sobel(pixels.astype(float), axis) for axis in (0, 1))
    return np.pad(np.hypot(dx, dy)[1:-1, 1:-1], 1)


def band_is_right(image: upc.SharedArray, edges: upc.SharedArray) -> bool:
    """Whether this thread's band of `edges` is what `reference` gives."""
    rows = share(len(image))
    if not rows:
        return True
    top = max(rows.start - 1, 0)
    pixels = image[top : rows.stop + 1]
    expected = reference(pixels)[rows.start - top :][: len(rows)] if len(pixels) > 2 else 0
    rounding = 1e-5 * abs(pixels).max()
    return np.allclose(edges.local.reshape(len(rows), -1), expected, rtol=0, atol=rounding)


def run(
    size: int = 2048, opt: int = 3, file: files.Name | None = None, output: files.Name | None = None
) -> Report:
    """Find the edges in a test image of `size` by `size` pixels, or in the image in `file`.

    The result is their mean strength. They are saved as an image in `output`, if that is given.
    """
    check_size(size, "the image's side", 3, 2**20)
    if output is not None:
        on_pe_0(files.check_image_name, output, file)
    image = rings(size) if file is None else load(file)
    edges = bands(*image.shape)
    compiler = Compiler()
    compiled = compiler(find_edges, opt, image, edges)
    compiled(image, edges)  # The first pass also maps pages and fills caches.
    with Stopwatch() as watch:
        compiled(image, edges)

    verified = everywhere(band_is_right(image, edges))
    mean = total(edges.local.sum(dtype=float)) / edges.size
    if output is not None:
        on_pe_0(lambda: files.write_image(output, edges[:, :]))
    shown = size if file is None else "{1} x {0}".format(*image.shape)
    work = image.size / 1e6
    return Report(
        "sobel", shown, watch.seconds, mean, verified, work, "Mpixel", opt, compiler.seconds()
    )


if __name__ == "__main__":
    run().show()
