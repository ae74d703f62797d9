"""Images and matrices as users bring them."""

import bz2
import gzip
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pgaslab.kernels import files
from pgaslab.kernels.report import InputError

GREY = np.random.default_rng(0).integers(256, size=(5, 8), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(2**16, size=(5, 8), dtype=np.uint16)


def saved(tmp_path, image, name="image.png", **options):
    image.save(tmp_path / name, **options)
    return files.read_image(tmp_path / name)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "F", "I"])
def test_every_mode_gives_the_same_brightness(tmp_path, mode):
    pixels = saved(tmp_path, Image.fromarray(GREY).convert(mode), "image.tif")
    np.testing.assert_allclose(pixels, GREY, atol=1e-4)


def test_a_palette_gives_its_colours_and_not_its_indices(tmp_path):
    image = Image.frombytes("P", (4, 1), bytes([0, 1, 2, 3]))
    image.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 9])
    expected = 255 * np.array([[0.299, 0.587, 0.114, 1]])
    np.testing.assert_allclose(saved(tmp_path, image, transparency=3), expected, rtol=1e-6)


def test_what_is_transparent_shows_white_paper(tmp_path):
    image = Image.frombytes("LA", (3, 1), bytes([5, 0, 5, 51, 5, 255]))
    np.testing.assert_allclose(saved(tmp_path, image), [[255, 205, 5]], rtol=1e-6)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.pgm"])
def test_sixteen_bits_of_grey_keep_their_precision(tmp_path, name):
    np.testing.assert_allclose(saved(tmp_path, Image.fromarray(DEEP), name), DEEP / 257, rtol=1e-6)


@pytest.mark.parametrize(("kind", "colours", "alpha"), [(2, 3, 0), (6, 3, 1), (4, 1, 1)])
def test_sixteen_bits_of_colour_are_refused_and_not_cut_to_eight(tmp_path, kind, colours, alpha):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rows = np.dstack([DEEP] * colours + [np.full_like(DEEP, 65535)] * alpha).astype(">u2")
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    parts = [b"IHDR" + struct.pack(">IIBB3x", 8, 5, 16, kind), b"IDAT" + pixels, b"IEND"]
    (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    with pytest.raises(InputError, match=r"deep.png: .* Save it as 16-bit grey"):
        files.read_image(tmp_path / "deep.png")


def test_deep_colour_is_refused_in_other_formats_too(tmp_path):
    colour = Image.fromarray(GREY).convert("RGB")
    (tmp_path / "deep.ppm").write_bytes(b"P6 8 5 1023 " + bytes(240))
    colour.save(tmp_path / "deep.sgi", bpc=2)
    colour.resize((16, 5)).save(tmp_path / "deep.tif")
    # The same bytes, as half as many pixels of twice the depth.
    tiff = (tmp_path / "deep.tif").read_bytes().replace(b"\x08\0" * 3, b"\x10\0" * 3, 1)
    width = struct.Struct("<HHII").pack
    (tmp_path / "deep.tif").write_bytes(tiff.replace(width(256, 4, 1, 16), width(256, 4, 1, 8)))
    for suffix in ("ppm", "sgi", "tif"):
        with pytest.raises(InputError, match="more than 8 bits"):
            files.read_image(tmp_path / f"deep.{suffix}")
        np.testing.assert_allclose(saved(tmp_path, colour, f"plain.{suffix}"), GREY, atol=1e-4)
    for suffix in ("pbm", "tif", "gif", "bmp"):
        assert saved(tmp_path, Image.new("1", (3, 3), 1), f"white.{suffix}").min() > 254


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = saved(tmp_path, Image.fromarray(GREY), exif=exif)
    np.testing.assert_allclose(pixels, np.rot90(GREY, -1), atol=1e-4)


def test_a_bad_image_is_named_with_its_fault(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        saved(tmp_path, Image.new("F", (3, 3), np.nan), "nan.tif")
    saved(tmp_path, Image.fromarray(GREY))
    cut = (tmp_path / "image.png").read_bytes()[:60]
    for data, cause in [(b"", "is empty"), (b"hello", "not an image"), (cut, "truncated")]:
        (tmp_path / "bad.png").write_bytes(data)
        with pytest.raises(InputError, match=f"bad.png.*{cause}"):
            files.read_image(tmp_path / "bad.png")


@pytest.mark.parametrize(
    ("name", "cause"), [("in.png", "itself"), ("out.txt", "format"), ("no/out.png", "no folder")]
)
def test_the_edges_are_not_saved_where_they_should_not_be(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        files.check_image_name(tmp_path / name, tmp_path / "in.png")


HEAD = "%%MatrixMarket matrix "
PLAIN = HEAD + "coordinate real general\n% a note\n2 3 2\n1 1 1.5\n2 3 -2e1\n"


def matrix(tmp_path, data):
    """`data` is the file's text, its bytes, or an ending for its name and its bytes."""
    ending, data = data if isinstance(data, tuple) else ("", data)
    path = tmp_path / f"a.mtx{ending}"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return files.read_matrix(path).toarray().tolist()


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", " \n\n").replace(" ", " \t"),
        PLAIN.rstrip() + " ",
        PLAIN.upper(),
        PLAIN.replace(" ", "\xa0"),
        PLAIN.replace("-2e1", "-2.0D+01").replace("1.5", "+1.5"),
        PLAIN.replace("1.5\n", "1.5\n% between\n"),
        PLAIN.replace("note", "café").encode("latin-1"),
        PLAIN.encode("utf-8-sig"),
        (".gz", gzip.compress(PLAIN.replace("\n", "\r").encode("utf-8-sig"), mtime=0)),
        (".bz2", bz2.compress(PLAIN.encode())),
        HEAD + "array real general\n2 3\n1.5\n0\n0\n0\n0\n-20\n",
        HEAD + "coordinate real general\n2 3 3\n1 1 1\n2 3 -20\n1 1 .5\n",
    ],
    ids=lambda _: "",
)
def test_every_spelling_gives_the_same_matrix(tmp_path, data):
    assert matrix(tmp_path, data) == [[1.5, 0, 0], [0, 0, -20]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real symmetric\n2 2 2\n1 1 3\n2 1 5\n", [[3, 5], [5, 0]]),
        ("coordinate integer skew-symmetric\n2 2 1\n2 1 5\n", [[0, -5], [5, 0]]),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", [[0, 1], [1, 1]]),
        ("array real symmetric\n2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
    ],
)
def test_the_missing_triangle_and_values_are_filled_in(tmp_path, text, expected):
    assert matrix(tmp_path, HEAD + text) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("1,2\n3,4\n", "no Matrix Market file"),
        (PLAIN.replace("1.5", "1,5"), "line 4: expected a row, a column and a number"),
        (PLAIN.replace("1.5", "nan"), "line 4"),
        (PLAIN.replace("1.5", "1e999"), "too large"),
        (PLAIN.replace("real", "integer"), "line 4: .* an integer"),
        (PLAIN.replace("real", "pattern"), "line 4: .* no value"),
        (PLAIN.replace("real", "complex"), "complex"),
        (PLAIN.replace("2 3 2", "2 3"), "line 3: .* and entries"),
        (PLAIN.replace("2 3 2", "2 3 5"), "Truncated"),
        (PLAIN.replace("2 3 2", "2 3 1"), "Too many"),
        (PLAIN.replace("1 1 1", "0 1 1"), "Line 4.* out of bounds"),
        (PLAIN.replace("general", "symmetric"), "square"),
        (HEAD + "coordinate real symmetric\n2 2 2\n1 2 5\n2 1 5\n", "both triangles"),
        (HEAD + "coordinate real general\n0 0 0\n", "no rows"),
        (HEAD + "array real general\n0 0\n", "no rows"),
        ((".gz", gzip.compress(PLAIN.encode(), mtime=0)[:-9]), "ended before"),
        ((".gz", PLAIN), "Not a gzipped file"),
        (gzip.compress(PLAIN.encode(), mtime=0), "name with .gz"),
        (PLAIN.encode("utf-16"), "Save UTF-16 as UTF-8"),
        (PLAIN.replace("1.5", "1\xb75").encode("latin-1"), "line 4"),
    ],
    ids=lambda _: "",
)
def test_a_bad_matrix_is_named_with_its_fault(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"a.mtx.*{cause}|{cause}.*a.mtx"):
        matrix(tmp_path, data)
