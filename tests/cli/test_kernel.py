"""`pgaslab kernel`, as a shell sees it."""

import json
import re

import pytest

from pgaslab.cli import main
from pgaslab.cli.kernel import _size


def test_the_json_has_the_promised_fields(shell):
    done = shell.call("kernel", "is", "-n", 3, "--size", "s", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    assert report.pop("seconds") > 0
    expected = {"kernel": "is", "size": "S", "pes": 3, "opt": None, "result": 51, "verified": True}
    assert {key: report[key] for key in expected} == expected


@pytest.mark.slow
def test_a_compiled_kernel_takes_a_file_and_reports_compiling_apart(shell):
    text = "%%MatrixMarket matrix coordinate pattern symmetric\r\n3 3 1\r\n3 1\r\n"
    (shell.folder / "my matrix.mtx").write_text(text)
    done = shell.call("kernel", "spmv", "-n", 2, "--opt", 1, "my matrix.mtx", "--json")
    report = json.loads(done.stdout)
    assert (report["size"], report["opt"], report["result"], done.returncode) == (3, 1, 4, 0)
    assert report["compile_seconds"] > 0


@pytest.mark.slow
def test_a_kernel_gets_its_own_options(shell):
    (shell.folder / "reads.fa").write_text(">one\nAAATTT\n")
    done = shell.call("kernel", "kmer", "-n", 2, "-k", 3, "--canonical", "reads.fa", "--json")
    rows = json.loads(done.stdout)["tables"]["The commonest"]
    assert rows == [{"k-mer": "AAA", "count": 2}, {"k-mer": "AAT", "count": 2}]


def test_the_plain_report_says_that_it_verified(shell, either_path):
    done = shell.call("kernel", "heat", "-n", 2, "--size", 16)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("heat, size 16, 2 PEs: verified\n")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sobel -n 2 --file absent.png", "cannot read absent.png: No such file"),
        ("shear-sort -n 2", "square number of PEs"),
        ("odd-even-sort -n 2 --size A", "size is the number of keys"),
    ],
)
def test_what_the_pes_refuse_is_one_line(shell, words, cause):
    done = shell.call("kernel", *words.split())
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sobol", "Did you mean sobel"),
        ("heat --sise 3", "Did you mean --size"),
        ("heat -n 0", r"\b1\b"),
        ("heat 64", "reads no file"),
        ("heat -k 3", "takes no -k"),
        ("heat -o out.png", "writes no file"),
        ("sobel --opt 4", "invalid choice"),
        ("sobel in.png --size 64", "one file or one size"),
    ],
)
def test_bad_usage_is_refused_in_one_line(monkeypatch, capsys, words, cause):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # or the command would set it for later tests too
    with pytest.raises(SystemExit) as ending:
        main(["kernel", *words.split()])
    [line] = capsys.readouterr().err.splitlines()
    assert ending.value.code == 2
    assert re.search(cause, line)


def test_sizes_can_be_spelt_as_people_do():
    texts = ["4096", "1e6", "64K", "w", "2.5", "nan"]
    assert list(map(_size, texts)) == [4096, 10**6, 65536, "W", "2.5", "nan"]
