"""Reads images and matrices. A file gives the right values, or an `InputError` with the cause."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import os
import re
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from scipy import sparse

from pgaslab.kernels.report import InputError

Name = str | os.PathLike[str]

#: How bright red, green and blue look (ITU-R BT.601).
_LUMA = (0.299, 0.587, 0.114)

_WHOLE = r"[-+]?\d+"
_REAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_VALUES = {"real": _REAL, "double": _REAL, "integer": _WHOLE, "pattern": ""}
_BANNER = re.compile(r"\s*%%?matrixmarket +matrix +(coordinate|array) +([a-z]+) +([a-z-]+) *\n")


def _contents(file: Name) -> bytes:
    try:
        data = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    if not data:
        raise InputError(f"{file} is empty")
    return data


def read_image(file: Name) -> NDArray[np.float32]:
    """An image's brightness from 0 to 255, upright, as it would look on white paper.

    Sixteen bits keep their precision. Floats and 32-bit integers are taken as they are.
    """
    data = _contents(file)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            grey = _brightness(data)
    except UnidentifiedImageError:
        raise InputError(f"{file} is not an image, or not in a format that Pillow reads") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} is too large: {error}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"cannot decode {file}: {error}") from None
    if not np.isfinite(grey).all():
        raise InputError(f"{file} has pixels that are NaN or infinite")
    return grey.astype(np.float32)


def _brightness(data: bytes) -> NDArray[Any]:
    image = Image.open(io.BytesIO(data))
    if image.mode in ("F", "I") or image.mode.startswith("I;16"):
        samples = np.asarray(ImageOps.exif_transpose(image), float)
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            return samples
        return np.where(samples == image.info.get("transparency"), 255, samples / 257)
    low = _low_bytes(data)
    rgba = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"), np.float32)
    if low is not None:
        channels = low.shape[2]
        rgba[..., :channels] = (256 * rgba[..., :channels] + low) / 257
    alpha = rgba[..., 3] / 255
    return alpha * (rgba[..., :3] @ _LUMA) + (1 - alpha) * 255


def _low_bytes(data: bytes) -> NDArray[np.uint8] | None:
    """Pillow keeps only the high bytes of 16-bit colour. Told the wrong order, it keeps the low."""
    image: Any = Image.open(io.BytesIO(data))
    if not image.tile or image.format not in ("PNG", "TIFF"):
        return None
    arguments = image.tile[0].args
    layout = arguments if isinstance(arguments, str) else arguments[0]
    if layout == "LA;16B":
        swapped, channels = "RGBA", [1, 1, 1, 3]
    elif re.fullmatch(r"RGB[AX]?;16[BLN]", layout):
        swapped = layout[:-1] + ("L" if layout.endswith("B") else "B")
        channels = list(range(len(image.mode)))
    else:
        return None
    arguments = swapped if isinstance(arguments, str) else (swapped, *arguments[1:])
    image.tile = [tile._replace(args=arguments) for tile in image.tile]
    return np.asarray(ImageOps.exif_transpose(image))[..., channels]


def check_image_name(output: Name, source: Name | None = None) -> None:
    """Refuse a name that `write_image` cannot use, or that would replace the image `source`."""
    path = Path(output).expanduser()
    if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
        raise InputError(f"cannot write {output}: end its name with an image format's, like .png")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {path.parent}")
    if source is not None and path.resolve() == Path(source).expanduser().resolve():
        raise InputError(f"{output} is the image itself: save the edges under another name")


def write_image(output: Name, pixels: NDArray[np.float32]) -> None:
    """Save shades of grey, scaled so that the largest value is white."""
    shades = np.rint(pixels * (255 / (pixels.max() or 1))).astype(np.uint8)
    try:
        Image.fromarray(shades).save(Path(output).expanduser())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {output}: {error}") from None


def read_matrix(file: Name) -> sparse.csr_array:
    """A Matrix Market file's matrix of real numbers. The file may be packed with gzip or bzip2.

    A symmetric matrix gets both its triangles, a pattern's entries are 1, and entries that a
    general matrix lists twice add up.
    """
    text = _text(file)
    banner = _BANNER.match(text)
    if banner is None:
        expected = "%%MatrixMarket matrix coordinate real general"
        raise InputError(f"{file} is no Matrix Market file: its first line must be like {expected}")
    form, field, symmetry = banner.groups()
    if field not in _VALUES:
        raise InputError(f"{file} holds {field} values: only real, integer and pattern will do")
    header = f"%%MatrixMarket matrix {form} {field} {symmetry}\n"
    # Blank lines take the place of comments, so that a message's line numbers are the file's.
    body = "\n" * (banner.group().count("\n") - 1) + re.sub(r"%.*", "", text[banner.end() :])
    _check_lines(file, body, form, field)
    rows, columns = map(int, body.split(maxsplit=2)[:2])
    if not rows or not columns:
        raise InputError(f"{file} has no rows or no columns")
    if symmetry != "general" and rows != columns:
        raise InputError(f"{file} is {symmetry}, but not square: it is {rows} x {columns}")
    try:
        entries = sparse.coo_array(scipy.io.mmread(io.StringIO(header + body.replace("+", ""))))
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    matrix = entries.astype(float).tocsr()
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{file} has a value that is too large for a float")
    if symmetry != "general" and matrix.nnz < entries.nnz:
        raise InputError(
            f"{file} is {symmetry}, yet lists an entry twice or in both triangles: "
            "keep one triangle, or call it general"
        )
    return matrix


def _text(file: Name) -> str:
    """Undo packing, and the differences of encoding, case, line ends and Fortran's exponents."""
    data = _contents(file)
    try:
        if data.startswith((b"\x1f\x8b", b"BZh")):
            data = (bz2 if data.startswith(b"B") else gzip).decompress(data)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"cannot unpack {file}: {error}") from None
    if data[257:262] == b"ustar" or data.startswith(b"PK\3\4"):
        raise InputError(f"{file} is an archive: unpack it, and give the .mtx file inside")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace").lower().rstrip("\x1a")
    text = re.sub(r"\r+\n?", "\n", text).replace("\t", " ").replace("\xa0", " ")
    return re.sub(r"d(?<=[\d.]d)(?=[-+\d])", "e", text) + "\n"


def _check_lines(file: Name, body: str, form: str, field: str) -> None:
    """SciPy reads as much of a line as it can, so 1,5 would silently be 1."""
    sparse_form = form == "coordinate"
    sizes = re.match(r"\s*\d+ +\d+" + " +\\d+" * sparse_form + " *\n", body, re.ASCII)
    if sizes is None:
        start = len(body) - len(body.lstrip())
        wanted = "the numbers of rows, columns" + " and entries" * sparse_form
    else:
        entry = " +".join([r"\d+"] * 2 * sparse_form + [_VALUES[field]] * (field != "pattern"))
        lines = re.compile(f"(?: *(?:{entry} *)?\n)*+", re.ASCII).match(body, sizes.end())
        start = lines.end() if lines else sizes.end()
        if start == len(body):
            return
        value = {"pattern": "no value", "integer": "an integer"}.get(field, "a number like -1.5e3")
        wanted = "a row, a column and " * sparse_form + value
    line, found = body.count("\n", 0, start) + 2, body[start : start + 60].partition("\n")[0]
    raise InputError(f"{file}, line {line}: expected {wanted}, but found {found.strip()!r}")
