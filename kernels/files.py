"""Reads the kernels' input. A file gives the right values, or an `InputError` with the cause."""

from __future__ import annotations

import fileinput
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
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile
from scipy import sparse

from pgaslab.kernels.report import InputError

Name = str | os.PathLike[str]

#: How bright red, green and blue look (ITU-R BT.601).
_LUMA = (0.299, 0.587, 0.114)

_WHOLE = r"[-+]?\d+"
_REAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_VALUES = {"real": _REAL, "double": _REAL, "integer": _WHOLE, "pattern": ""}
_BANNER = re.compile(r"\s*%%?matrixmarket +matrix +(coordinate|array) +([a-z]+) +([a-z-]+) *\n")
_ADVICE = (
    "Save UTF-16 as UTF-8, take the file out of an archive, and end a compressed file's name with "
    ".gz or .bz2"
)

#: IUPAC's codes for an uncertain base, a masked one, and the gaps of an alignment.
_UNKNOWN = "NRYSWKMBDHVX-."
_BASES = str.maketrans(f"U{_UNKNOWN}", "T" + "N" * len(_UNKNOWN), "\t")
_NO_BASE = re.compile(f"[^\tACGTU{re.escape(_UNKNOWN)}]", re.IGNORECASE | re.ASCII)


def _cause(error: Exception) -> object:
    # An OSError's own text would repeat the file's name.
    return getattr(error, "strerror", None) or error


def read_image(file: Name) -> NDArray[np.float32]:
    """An image's brightness from 0 to 255, upright, as it would look on white paper.

    Sixteen bits of grey keep their precision. Floats and 32-bit integers are taken as they are.
    """
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(Path(file).expanduser()) as image,
        ):
            grey = _brightness(image)
    except UnidentifiedImageError:
        raise InputError(f"{file} is empty, or not an image that Pillow reads") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} is too large: {error}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"cannot read {file}: {_cause(error)}") from None
    if not np.isfinite(grey).all():
        raise InputError(f"{file} has pixels that are NaN or infinite")
    return grey.astype(np.float32)


def _brightness(image: Image.Image) -> NDArray[Any]:
    if image.mode in ("F", "I") or image.mode.startswith("I;16"):
        samples = np.asarray(ImageOps.exif_transpose(image), float)
        # Pillow gives a PGM file's 16 bits the mode of 32-bit integers.
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            return samples
        return np.where(samples == image.info.get("transparency"), 255, samples / 257)
    if _is_deep(image):
        raise ValueError(
            "it has colour or alpha in more than 8 bits a channel, and Pillow reads only 8 of "
            "them. Save it as 16-bit grey without alpha, or in 8 bits"
        )
    rgba = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"), np.float32)
    alpha = rgba[..., 3] / 255
    return alpha * (rgba[..., :3] @ _LUMA) + (1 - alpha) * 255


def _is_deep(image: Any) -> bool:
    """Whether the file has over 8 bits a sample. Each format says so in its own way."""
    if isinstance(image, TiffImageFile):
        return max(image.tag_v2.get(BITSPERSAMPLE, (1,))) > 8
    if not image.tile:
        return False
    decoder, _, _, arguments = image.tile[0]
    if decoder in ("ppm", "ppm_plain") and image.mode != "1":
        return arguments[-1] > 255
    return decoder == "SGI16" or ";16B" in str(arguments)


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
    """A Matrix Market file's matrix of real numbers. The file's name may end in .gz or .bz2.

    A symmetric matrix gets both its triangles, a pattern's entries are 1, and entries that a
    general matrix lists twice add up.
    """
    text = _plain_numbers(_text(file))
    banner = _BANNER.match(text)
    if banner is None:
        raise InputError(
            f"{file} is empty, or no Matrix Market file, whose first line is like %%MatrixMarket "
            f"matrix coordinate real general. {_ADVICE}"
        )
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


def read_graph(file: Name) -> sparse.csr_array:
    """A square matrix, in which each entry is an edge from its row to its column."""
    matrix = read_matrix(file)
    if (shape := matrix.shape)[0] != shape[1]:
        raise InputError(f"{file} is {shape[0]} x {shape[1]}, and a graph's matrix must be square")
    return matrix


def read_sequences(file: Name) -> list[str]:
    """The sequences of a FASTA or FASTQ file, in the letters ACGT, with N for any unknown base."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser
    from Bio.SeqIO.QualityIO import FastqGeneralIterator

    text = _text(file)
    if text.lstrip().startswith("@"):
        records = FastqGeneralIterator(io.StringIO(text.lstrip()))
    elif (text := re.sub(r"(?m)^;.*", "", text).lstrip()).startswith(">"):
        records = SimpleFastaParser(io.StringIO(text))
    else:
        raise InputError(
            f"{file} is empty, or neither FASTA, which starts with >, nor FASTQ, which starts with "
            f"@. {_ADVICE}"
        )
    sequences: list[str] = []
    try:
        for title, letters, *_ in records:
            if odd := _NO_BASE.search(letters):
                raise ValueError(f"{title[:60]!r} has {odd[0]!r}, which is no base of DNA or RNA")
            sequences.append(letters.upper().translate(_BASES))
    except ValueError as error:
        raise InputError(f"{file}, record {len(sequences) + 1}: {error}") from None
    return sequences


def _text(file: Name) -> str:
    """The text of a file, whose name may end in .gz or .bz2."""
    path = Path(file).expanduser()
    try:
        # Bytes that are not UTF-8 do no harm in a comment, and are refused anywhere else.
        with fileinput.hook_compressed(path, "r", encoding="utf-8-sig", errors="replace") as lines:
            return str(lines.read())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {file}: {_cause(error)}") from None


def _plain_numbers(text: str) -> str:
    """The lines in lower case, with plain spaces, and "e" for Fortran's exponent "d"."""
    text = text.lower().replace("\t", " ").replace("\xa0", " ")
    return re.sub(r"d(?<=[\d.]d)(?=[-+\d])", "e", text) + "\n"


def _check_lines(file: Name, body: str, form: str, field: str) -> None:
    """Check each line's fields. SciPy reads as much of a line as it can, so 1,5 would be 1."""
    value = {"pattern": "no value", "integer": "an integer"}.get(field, "a number like -1.5e3")
    if form == "coordinate":
        size_line, wanted = r"\s*\d+ +\d+ +\d+ *\n", "the numbers of rows, columns and entries"
        fields, wanted_entry = [r"\d+", r"\d+", _VALUES[field]], f"a row, a column and {value}"
    else:
        size_line, wanted = r"\s*\d+ +\d+ *\n", "the numbers of rows and columns"
        fields, wanted_entry = [_VALUES[field]], value
    start = len(body) - len(body.lstrip())
    entry = " +".join(filter(None, fields))
    if valid := re.match(f"{size_line}(?: *(?:{entry} *)?\n)*+", body, re.ASCII):
        start, wanted = valid.end(), wanted_entry
        if start == len(body):
            return
    line, found = body.count("\n", 0, start) + 2, body[start : start + 60].partition("\n")[0]
    raise InputError(f"{file}, line {line}: expected {wanted}, but found {found.strip()!r}")
