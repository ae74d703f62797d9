"""Parallel I/O, checked with plain reads of the files."""

import errno
import os
from unittest import mock

import numpy as np
import pytest

from pgaslab import upc


def test_private_buffers_use_individual_file_pointers(me, npes, tmp_path):
    path, data = tmp_path / "parts", np.full(me, me, "i4")
    with upc.all_fopen(path, upc.RDWR | upc.INDIVIDUAL_FP | upc.CREATE | upc.EXCL) as fd:
        assert upc.all_fseek(fd, 4 * sum(range(me))) == 4 * sum(range(me))
        assert upc.all_fwrite_local(fd, data, 4, me) == 4 * me
        upc.all_fsync(fd)
        expected = [thread for thread in range(npes) for _ in range(thread)]
        assert np.fromfile(path, "i4").tolist() == expected
        assert upc.all_fget_size(fd) == 4 * len(expected)
        assert upc.all_fseek(fd, -4 * me, upc.SEEK_END) == 4 * (len(expected) - me)
        back = np.full(npes, -1, "i4")
        assert upc.all_fread_local(fd, back) == 4 * me
        assert back.tolist() == [npes - 1] * me + [-1] * (npes - me)


def test_a_common_pointer_moves_a_shared_buffer_in_index_order(me, npes, tmp_path):
    path, plain = tmp_path / "whole", np.arange(35).reshape(5, 7)
    A, B = upc.shared((5, 7), "i8", block=(2, 3)), upc.shared(40, "i8", block=3)
    B.local[:] = -1
    if me == 0:
        A[...] = plain
    fd = upc.all_fopen(path, upc.RDWR | upc.COMMON_FP | upc.CREATE)
    assert (upc.all_fwrite_shared(fd, A), upc.all_fwrite_shared(fd, A[1])) == (280, 56)
    upc.all_fsync(fd)
    assert np.fromfile(path, "i8").tolist() == [*range(35), *range(7, 14)]
    upc.all_fset_size(fd, 284)
    upc.all_fseek(fd, 0)
    assert upc.all_fread_shared(fd, B.ptr(), 3, 8, 40) == 284 == upc.all_fseek(fd, 0, upc.SEEK_CUR)
    assert B[:].tolist() == [*range(35), 7 - 2**32, -1, -1, -1, -1]
    p = upc.all_alloc(npes, 16)
    upc.all_fseek(fd, 0)
    assert upc.all_fread_shared(fd, p, 2, 8, 2 * npes) == 16 * npes
    assert upc.cast(p + 16 * me).view("i8").tolist() == [2 * me, 2 * me + 1]
    upc.all_free(p)
    with pytest.raises(ValueError, match="INDIVIDUAL_FP"):
        upc.all_fread_local(fd, np.zeros(1))
    upc.all_fclose(fd)


def test_individual_pointers_move_a_shared_buffer_for_each_thread(me, npes, tmp_path):
    A, path = upc.shared((npes, 5), "i8", block=2), tmp_path / "rows"
    A[me] = np.arange(5) + 5 * me
    flags = upc.RDWR | upc.INDIVIDUAL_FP | upc.CREATE | upc.STRONG_CA | upc.DELETE_ON_CLOSE
    with upc.all_fopen(path, flags) as fd:
        upc.all_fseek(fd, 40 * me)
        assert upc.all_fwrite_shared(fd, A[me]) == 40
        assert np.fromfile(path, "i8").tolist() == list(range(5 * npes))
        upc.all_fseek(fd, 40 * (npes - 1 - me))
        assert upc.all_fread_shared(fd, A[me]) == 40
        assert A[:, 0].tolist() == list(range(0, 5 * npes, 5))[::-1]
    assert not path.exists()


@pytest.mark.parametrize("npes", [2])
def test_flags_sizes_and_controls(me, npes, tmp_path):
    path = tmp_path / "old"
    if me == 0:
        path.write_bytes(b"abc")
    with upc.all_fopen(path, upc.WRONLY | upc.INDIVIDUAL_FP | upc.APPEND) as fd:
        upc.all_fwrite_local(fd, b"de" if me else None)
        upc.all_fpreallocate(fd, 2)
        assert (upc.all_fget_size(fd), fd.position) == (5, 3 + 2 * me)
        upc.all_fpreallocate(fd, 9)
        upc.all_fcntl(fd, upc.SET_COMMON_FP)
        assert (upc.all_fcntl(fd, upc.GET_FP), fd.position) == (upc.COMMON_FP, 0)
        with pytest.raises(ValueError, match="only for writing"):
            upc.all_fread_shared(fd, upc.shared(1))
    assert path.read_bytes() == b"abcde\0\0\0\0"
    with pytest.raises(ValueError, match="closed"):
        upc.all_fsync(fd)
    with upc.all_fopen(path, upc.RDWR | upc.INDIVIDUAL_FP | upc.TRUNC) as fd:
        assert upc.all_fget_size(fd) == 0
        with pytest.raises(ValueError, match="before the file's start"):
            upc.all_fseek(fd, -me)
    for error, name, flags in [
        (FileNotFoundError, "none", upc.RDONLY | upc.COMMON_FP),
        (FileExistsError, "old", upc.RDWR | upc.COMMON_FP | upc.CREATE | upc.EXCL),
        (ValueError, "old", upc.RDONLY),
        (ValueError, "old", upc.RDONLY | upc.RDWR | upc.COMMON_FP),
    ]:
        with pytest.raises(error):
            upc.all_fopen(tmp_path / name, flags)


@pytest.mark.parametrize("npes", [3])
def test_a_saved_array_loads_on_another_number_of_threads(spmd, npes, labs, tmp_path):
    plains = {
        "matrix": np.arange(77.0).reshape(7, 11),
        "scalar": np.array(5, "i2"),
        "empty": np.zeros((0, 3)),
        "records": np.array([(1, 2.5), (3, 4.5)], [("key", "i4"), ("weight", ">f8")]),
    }
    np.save(tmp_path / "fortran.npy", np.asfortranarray(plains["matrix"]))

    def save():
        for name, plain in plains.items():
            A = upc.shared(plain.shape, plain.dtype, block=(2, 3) if name == "matrix" else 1)
            if upc.MYTHREAD == 0:
                A[...] = plain
            A.save(tmp_path / f"{name}.npy")

    def load():
        for name in [*plains, "fortran"]:
            A, plain = (
                upc.load(tmp_path / f"{name}.npy", block=4),
                plains.get(name, plains["matrix"]),
            )
            np.testing.assert_array_equal(np.asarray(A), plain, strict=True)
            assert (A.block, A.name) == (4, "A")

    spmd(npes, save)
    for name, plain in plains.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), plain, strict=True)
    labs(2).run(load)
    spmd(npes, load)


@pytest.mark.parametrize("npes", [3])
def test_a_failed_save_leaves_the_old_file_whole(me, npes, tmp_path):
    A, path = upc.shared(30), tmp_path / "a.npy"
    A.save(path)
    A.local[:] = 1
    full = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    with (
        mock.patch("os.pwrite", full if me == 2 else os.pwrite),
        pytest.raises(OSError, match="space"),
    ):
        A.save(path)
    upc.barrier()
    assert np.load(path).tolist() == [0] * 30 and os.listdir(tmp_path) == ["a.npy"]
    with pytest.raises(FileNotFoundError, match="nowhere/a"):
        A.save(tmp_path / "nowhere" / "a.npy")


@pytest.mark.parametrize("npes", [2])
def test_a_bad_file_is_refused_on_every_thread(me, npes, tmp_path):
    if me == 0:
        np.save(tmp_path / "objects.npy", np.array([None]))
        np.save(tmp_path / "short.npy", np.zeros(99))
        os.truncate(tmp_path / "short.npy", 500)
        (tmp_path / "text.npy").write_text("1, 2, 3, 4, 5, 6")
        (tmp_path / "empty.npy").touch()
    for name, why in [("objects", "objects"), ("short", "shorter"), ("text", ""), ("empty", "")]:
        with pytest.raises(ValueError, match=f"{name}.npy.* cannot be read.*{why}"):
            upc.load(tmp_path / f"{name}.npy")
    with pytest.raises(FileNotFoundError):
        upc.load(tmp_path / "none.npy")
