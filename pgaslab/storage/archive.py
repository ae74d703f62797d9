"""The container of every saved file: a zip of one JSON manifest and NumPy arrays.

The manifest says what kind of thing the file holds, and in which version of that kind's layout.
Nothing in a file is ever unpickled, and no size that it claims is believed before it is checked.
"""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from pgaslab.host.machine import available_memory
from pgaslab.storage.files import replacing

_MANIFEST = "manifest.json"
_MANIFEST_BYTES = 16 << 20
_ZIP_MAGIC = b"PK\x03\x04"
#: What zipfile, json and NumPy raise on bytes that they cannot make sense of.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError),
    *(ValueError, KeyError, TypeError, SyntaxError, TokenError),
)


@dataclass(frozen=True)
class FileKind:
    """A kind of saved thing: the newest `version` of its layout, and its largest unpacked size."""

    name: str
    version: int
    max_bytes: int


@dataclass(frozen=True)
class Archive:
    """What a file holds. `details` is anything that JSON can say."""

    kind: str
    version: int
    details: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class _Refusal(Exception):
    """Why a file that may be intact is not opened; the text follows its name."""


def write(
    path: str | os.PathLike[str],
    kind: FileKind,
    details: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Save a file in the newest version of `kind`, unless `read` would refuse it."""
    manifest = {"format": "pgaslab", "kind": kind.name, "version": kind.version, "details": details}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as folder,
    ):
        folder.writestr(_MANIFEST, json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with folder.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        try:
            _manifest(folder, [kind])
        except _Refusal as refusal:
            raise ValueError(f"{path} was not saved, because it {refusal}") from None


def read(path: str | os.PathLike[str], kinds: list[FileKind]) -> Archive:
    """Read a file of one of `kinds`. A ValueError says why it is refused."""
    with open(Path(path).expanduser(), "rb") as file:
        try:
            if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
                raise _Refusal("is not a pgaslab file." if file.tell() else "is empty.")
            with zipfile.ZipFile(file) as folder:
                manifest = _manifest(folder, kinds)
                unpacked = sum(entry.file_size for entry in folder.infolist())
                _check_size("this machine's free memory", unpacked, available_memory() // 2)
                arrays = {
                    entry.filename.removesuffix(".npy"): _array(folder, entry)
                    for entry in folder.infolist()
                    if entry.filename.endswith(".npy")
                }
            return Archive(manifest["kind"], manifest["version"], manifest["details"], arrays)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated or damaged ({error}).") from None


def _manifest(folder: zipfile.ZipFile, kinds: list[FileKind]) -> dict[str, Any]:
    if _MANIFEST not in folder.namelist():
        raise _Refusal("is not a pgaslab file.")
    _check_size("its manifest", folder.getinfo(_MANIFEST).file_size, _MANIFEST_BYTES)
    with folder.open(_MANIFEST) as member:
        manifest = json.loads(member.read(_MANIFEST_BYTES))
    if not isinstance(manifest, dict) or manifest.get("format") != "pgaslab":
        raise _Refusal("is not a pgaslab file.")
    name, version = str(manifest["kind"])[:40], manifest["version"]
    if not isinstance(version, int) or version < 1:
        raise ValueError("its version is not a number from 1 up")
    kind = next((kind for kind in kinds if kind.name == name), None)
    if kind is None or version > kind.version:
        raise _Refusal(
            f"was saved by a newer pgaslab: it holds a {name!r} in version {version} of the "
            "format. Upgrade pgaslab to open it."
        )
    _check_size(f"a {name}", sum(entry.file_size for entry in folder.infolist()), kind.max_bytes)
    return manifest


def _check_size(what: str, nbytes: int, limit: int) -> None:
    if nbytes > limit:
        raise _Refusal(
            f"is too large: {nbytes >> 20} MiB unpacked, and the limit for {what} is "
            f"{limit >> 20} MiB."
        )


def _array(folder: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    with folder.open(entry) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{entry.filename} is not a version 1.0 .npy array")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.hasobject:
            raise _Refusal("holds pickled objects, which pgaslab never writes or opens.")
        # NumPy allocates what the header claims before it reads anything.
        if (
            not dtype.itemsize
            or member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size
        ):
            raise ValueError(f"{entry.filename} is not as long as its header says")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
