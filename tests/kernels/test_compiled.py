"""The kernels that the optimiser works on. Each lab compiles a function once for each level."""

import numpy as np
import pytest
from PIL import Image

import pgaslab
from pgaslab.kernels import stream

pytestmark = pytest.mark.sampled


@pytest.mark.slow
@pytest.mark.parametrize(("n", "opt"), [(3, 0), (3, 3)])
def test_sobel_gives_the_serial_programs_edges(report, benchmarks, n, opt):
    for size in (3, 4, 101):
        found = report(n, "sobel", size=size, opt=opt)
        assert found.result == pytest.approx(benchmarks("serial.sobel").run(size)[0], rel=1e-6)
        assert found.opt == opt


@pytest.mark.slow
def test_sobel_reads_an_image_and_saves_its_edges(report, tmp_path):
    step = np.zeros((7, 10), np.uint8)
    step[:, 5:] = 200
    Image.fromarray(step).save(tmp_path / "step.png")
    found = report(3, "sobel", file=str(tmp_path / "step.png"), output=str(tmp_path / "edges.png"))
    assert (found.size, found.result) == ("10 x 7", pytest.approx(800 * 10 / 70))
    expected = np.zeros((7, 10))
    expected[1:-1, 4:6] = 255
    assert np.array_equal(Image.open(tmp_path / "edges.png"), expected)


def test_every_pe_hears_why_a_file_will_not_do(kernel, tmp_path):
    Image.new("L", (9, 2)).save(thin := tmp_path / "thin.png")
    for file, cause in [(thin, "9 x 2 pixels"), (tmp_path / "absent.png", "No such file")]:
        with pytest.raises(pgaslab.PEError, match=cause) as failure:
            kernel(3, "sobel", file=str(file))
        assert list(failure.value.pes) == [0, 1, 2]


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 10])
def test_both_ways_of_sharing_count_every_solution(report, size):
    expected = {1: 1, 2: 0, 3: 0, 4: 2, 8: 92, 10: 724}[size]
    found = report(3, "nqueens", size=size)
    [rows] = found.tables.values()
    assert found.result == expected
    assert {row["distribution"]: row["count"] for row in rows} == dict.fromkeys(
        ["static", "stealing"], expected
    )


def test_the_others_steal_the_tasks_of_a_pe_that_is_held_up(labs):
    code = """
from pgaslab.kernels import nqueens
done, got = shmem.zeros(1, "i8"), []
for task in nqueens.stealing(30):
    got.append(task)
    shmem.atomic_inc(done, 0)
    if me == 0:
        shmem.wait_until(done, "==", 30)
got
"""
    tasks = labs(3).run(code).values
    assert len(tasks[0]) <= 1
    assert sorted(task for own in tasks for task in own) == list(range(30))


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_spmv_gives_the_dense_product(report, size):
    dense = np.zeros((size, size))
    for i in range(size):
        entries = [(i - 1, -1), (i, 4), (i + 1, -1), (7 * i + size // 2, 0.5), (7919 * i, 0.25)]
        for j, value in entries:
            dense[i, j % size] += value * (1 + i % 3)
    expected = (dense @ (1 + np.arange(size) % 7)).sum()
    assert report(3, "spmv", size=size).result == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("real symmetric\n4 4 2\n1 1 2.5\n4 2 10\n", 2.5 + 10 * 2 + 10 * 4),
        ("pattern general\n2 9 2\n1 3\n2 9\n", 3 + 2),
        ("real general\n5 2 0\n", 0),
    ],
)
def test_spmv_multiplies_a_files_matrix(report, tmp_path, text, expected):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate " + text)
    assert report(3, "spmv", file=str(tmp_path / "a.mtx")).result == expected


@pytest.mark.parametrize("size", [1, 5000])
def test_gups_makes_every_update_once(kernel, size):
    table = list(range(size))
    for start in range(0, 4 * size, 2**14):
        count = min(2**14, 4 * size - start)
        for value in np.random.default_rng(start).integers(2**63, size=count).tolist():
            table[value % size] ^= value
    run = kernel(3, "gups", size=size)
    assert (run.values[0].verified, run.values[0].result) == (True, sum(table) % 2**32)
    assert run.traffic.sum() == 8 * 4 * size


@pytest.mark.slow
def test_the_five_loops_do_the_same_work(report):
    found = report(2, "forall", size=1001, opt=1)
    assert found.result == 1000 * 1001 // 2
    assert len(found.tables["Milliseconds"]) == 5


@pytest.mark.slow
def test_stream_fills_its_table_and_splits_an_access(report):
    found = report(2, "stream", size=1001, opt=3)
    rates, parts = found.tables.values()
    assert [row["data"] for row in rates] == [
        "C",
        "private, opt=3",
        "local, opt=3",
        "remote, opt=3",
    ]
    assert all(row[op] > 0 for row in rates[1:] for op in stream.BYTES)
    assert found.result == 3 * 8 + 6
    assert [row["part"] for row in parts] == ["memory", "call", "translation"]
    assert sum(row["%"] for row in parts) == pytest.approx(100)


def test_stream_notices_an_operation_that_does_nothing():
    private = [np.zeros(4), np.arange(4.0), np.ones(4)]
    operations = {"copy": lambda: np.copyto(private[0], private[1]), "memcpy": lambda: None}
    times = dict(zip(stream.BYTES, stream.measure(operations, private[0], 0, private), strict=True))
    assert times["copy"] > 0
    assert np.isnan(times["memcpy"])
