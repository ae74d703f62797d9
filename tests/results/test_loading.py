import io
import json
import random
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pgaslab

# Written once, by the first release. Never write it again: users' files are like it.
VERSION_1 = Path(__file__).with_name("saved") / "sweep-1.pgas"


def altered(folder, members):
    path = folder / "altered.pgas"
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in ({n: old.read(n) for n in old.namelist()} | members).items():
            if content is not None:
                new.writestr(name, content, compresslevel=1)
    return path


def manifest(**changes):
    with zipfile.ZipFile(VERSION_1) as file:
        return {"manifest.json": json.dumps(json.loads(file.read("manifest.json")) | changes)}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_a_file_of_version_1_opens():
    sweep = pgaslab.load(VERSION_1)
    with np.load(VERSION_1) as members:
        for column in set(members) - {"manifest.json"}:
            assert sweep.data[column].tolist() == members[column].tolist()
    assert (len(sweep.data), sweep.progress, sweep.finished) == (18, (6, 6), True)
    assert sweep.machine["versions"]["pgaslab"] == "0.1.0"
    assert "6 points (put, get, copy) from 8 B to 1 MiB" in repr(sweep)


def test_a_file_of_version_2_opens():
    path = VERSION_1.with_name("sweep-2.pgas")
    sweep = pgaslab.load(path)
    with np.load(path) as members:
        for column in set(members) - {"manifest.json"}:
            assert sweep.data[column].tolist() == members[column].tolist()
    assert (sweep.label, set(sweep.data.window)) == ("pinned", {0, 4})
    assert "put_nbi, PE 0 ↔ 1, both ways, delivered, window 4" in repr(sweep)


def test_summary_has_each_points_median_and_spread():
    sweep = pgaslab.load(VERSION_1)
    low, median, high = sorted(sweep.data.query("op == 'get' and bytes == 8").seconds)
    [row] = sweep.summary().query("op == 'get' and bytes == 8").itertuples()
    assert (row.fastest, row.seconds, row.slowest, row.repeats) == (low, median, high, 3)
    assert row.spread == pytest.approx((high - low) / 2 / median)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (lambda: manifest(version=3), "newer pgaslab"),
        (lambda: manifest(kind="hologram"), "newer pgaslab.*hologram"),
        (lambda: manifest(format="other"), "not a pgaslab file"),
        (lambda: manifest(details=[]), "damaged"),
        (lambda: {"manifest.json": None}, "not a pgaslab file"),
        (lambda: {"manifest.json": "[" * 100_000}, "damaged"),
        (lambda: {"manifest.json": " " * (17 << 20)}, "too large"),
        (lambda: {"rate.npy": None}, "damaged.*rate"),
        (lambda: {"rate.npy": npy(np.zeros(2))}, "damaged"),
        (lambda: {"rate.npy": npy(np.array(["fast"] * 18))}, "damaged.*rate"),
        (lambda: {"rate.npy": npy(np.array([{}] * 18))}, "pickled"),
        (
            lambda: {
                "rate.npy": npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")
            },
            "not as long as its header says",
        ),
    ],
)
def test_a_file_that_we_cannot_trust_is_refused_with_the_reason(tmp_path, members, message):
    with pytest.raises(ValueError, match=f"altered.pgas .*{message}"):
        pgaslab.load(altered(tmp_path, members()))


def test_an_oversized_file_is_refused_by_what_it_declares(tmp_path):
    path = altered(tmp_path, {})
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("large.npy", b"")
        file.getinfo("large.npy").file_size = 1 << 30
    with pytest.raises(ValueError, match=r"too large: 1024 MiB .* 256 MiB"):
        pgaslab.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: b"", "is empty"),
        (lambda whole: b"op,bytes\nput,8\n", "not a pgaslab file"),
        (lambda whole: whole[:40], "truncated"),
        (lambda whole: whole[:-1], "truncated"),
    ],
)
def test_a_truncated_or_foreign_file_is_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=message):
        pgaslab.load(tmp_path / "file")


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    whole, rows, chance = VERSION_1.read_bytes(), pgaslab.load(VERSION_1).data, random.Random(1)
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        (tmp_path / "file").write_bytes(damaged)
        try:
            assert pgaslab.load(tmp_path / "file").data.equals(rows)
        except ValueError as error:
            assert str(error).startswith(str(tmp_path))


def test_a_save_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    sweep, path = pgaslab.load(VERSION_1), tmp_path / "precious"
    path.write_text("as it was")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            sweep.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["as it was"]


def test_saving_to_a_folder_or_into_a_missing_one_says_so(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        pgaslab.load(VERSION_1).save(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        pgaslab.load(VERSION_1).save(tmp_path / "nowhere" / "file")
