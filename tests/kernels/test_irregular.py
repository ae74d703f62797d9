"""The irregular kernels: their answers, their files, and that their verification can fail."""

import bz2
import gzip

import networkx as nx
import numpy as np
import pytest
import scipy.io

import pgaslab
from pgaslab.kernels import files
from pgaslab.kernels.report import InputError
from pgaslab.kernels.sorting import random_keys

FASTA = b">one two\nACGTAC\nGTNACG\n>empty\n>three\nTTAC\n"
FASTQ = b"@one\nACGTACGTNACG\n+\n@IIIIIIIIII>\n@empty\n\n+\n\n@three\nTTAC\n+three\n+III\n"
SEQUENCES = ["ACGTACGTNACG", "", "TTAC"]
BANNER = "%%MatrixMarket matrix coordinate "


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 3])
def test_the_results_are_numpys(report, n):
    keys = random_keys(range(1001))
    assert report(n, "histogram", size=1001).result == np.bincount(keys % 251).max()
    assert report(n, "index_gather", size=1001).result == ((keys % 251) ** 2 + 1).sum() % 2**32
    assert report(n, "sample_sort", size=1001).result == np.median(keys)


@pytest.mark.slow
def test_sample_sort_evens_out_skewed_keys(labs):
    code = """
        from pgaslab.kernels.sample_sort import sort
        keys = np.random.default_rng(me).integers(1, 10**4, 5000) ** 4
        keys, sort(keys), sort(np.full(me, 7))
    """
    given, buckets, equal = zip(*labs(4).run(code).values, strict=True)
    assert np.array_equal(np.concatenate(buckets), np.sort(np.concatenate(given)))
    assert max(map(len, buckets)) < 5500 and np.concatenate(equal).tolist() == [7] * 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "routine", "fault"),
    [
        ("histogram", "random_keys", "real(*a)[: -1 if len(a[0]) < 500 else None]"),
        ("index_gather", "np.take", "real(*a)[::-1]"),
        ("sample_sort", "sort", "real(*a)[:-1] if me == npes - 1 else real(*a)"),
        ("sample_sort", "sort", "np.sort(*a)"),
        ("kmer", "kmers_in", "real(*a)[1:]"),
        ("kmer", "kmers_in", "np.append(real(*a), np.uint64(0))"),
        ("bfs", "upc.all_send", "real(*a)[::2]"),
    ],
)
def test_a_wrong_answer_is_not_verified(labs, module, routine, fault):
    code = f"""
        from unittest import mock
        from pgaslab.kernels import {module} as kernel
        real = kernel.{routine}
        with mock.patch("pgaslab.kernels.{module}.{routine}", lambda *a: {fault}):
            verified = kernel.run(500).verified
        verified
    """
    assert labs(3).run(code).values == [False] * 3


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.fa", FASTA),
        ("plain.fq", FASTQ),
        ("windows.txt", b"\xef\xbb\xbf" + FASTA.replace(b"\n", b"\r\n")),
        ("windows.fq.gz", gzip.compress(b"\xef\xbb\xbf" + FASTQ.replace(b"\n", b"\r\n"))),
        ("mac.fa.bz2", bz2.compress(FASTA.replace(b"\n", b"\r").rstrip())),
        ("rna.fa", b"\n;old\n>\xe9\nacgu ac\t\n\n;note\nGuRacg\n>\n>3\nuuAC\n\n"),
        ("wrapped.fq", b"\n@1\nACGTAC\nGT.acg\n+\nIIIIII\n@IIIII\n\n" + FASTQ[33:] + b"\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sequences_are_read_however_they_were_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert files.read_sequences(tmp_path / name) == SEQUENCES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"ACGT\n>late\nACGT\n", "neither FASTA"),
        (FASTA.decode().encode("utf-16"), "UTF-16"),
        (gzip.compress(FASTA, mtime=0), "with .gz"),
        (FASTA + b">insulin\nMALWMRLLPL\n", "record 4: 'insulin' has 'L'"),
        (FASTA + FASTQ, "record 3: 'three' has '@'"),
        (FASTQ[:-3], "record 3: Lengths"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_dna_is_refused(tmp_path, data, cause):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        files.read_sequences(tmp_path / "in")


@pytest.mark.slow
def test_kmers_span_threads_but_neither_records_nor_unknown_bases(report, tmp_path):
    (file := tmp_path / "in.fq").write_bytes(FASTQ)
    found = report(4, "kmer", file=str(file), k=3)
    counts = [tuple(row.values()) for row in found.tables["The commonest"]]
    assert counts == [("ACG", 3), ("CGT", 2), ("TAC", 2), ("GTA", 1), ("TTA", 1)]
    assert (found.size, found.result) == (16, 5)
    assert report(4, "kmer", file=str(file), k=3, canonical=True).result == 3
    assert report(4, "kmer", file=str(file)).result == 0
    assert 100 < report(3, "kmer", size=5000, k=32, canonical=True).result < 600


@pytest.mark.slow
@pytest.mark.parametrize("directed", [False, True])
def test_the_levels_are_those_of_networkx(report, tmp_path, directed):
    graph = nx.gnm_random_graph(200, 260, seed=3, directed=directed)
    scipy.io.mmwrite(
        file := tmp_path / "graph.mtx", nx.to_scipy_sparse_array(graph), field="pattern"
    )
    source = max(graph, key=lambda vertex: len(nx.descendants(graph, vertex)))
    levels = [len(level) for level in nx.bfs_layers(graph, source)]
    found = report(3, "bfs", file=str(file), source=source + 1)
    [rows] = found.tables.values()
    assert [row["vertices"] for row in rows] == levels[:20]
    assert 1 < found.result == sum(levels) < 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "reached"),
    [
        ("pattern symmetric\n5 5 3\n2 1\n3 2\n5 4\n", 3),
        ("pattern general\n3 3 2\n2 1\n3 2\n", 1),
        ("real general\n4 4 4\n1 1 1\n1 2 0\n2 3 -1\n2 3 1\n", 3),
        ("integer skew-symmetric\n2 2 1\n2 1 -7\n", 2),
        ("pattern general\n1 1 0\n", 1),
    ],
)
def test_each_listed_entry_is_an_edge(report, tmp_path, text, reached):
    (file := tmp_path / "graph.mtx").write_text(BANNER + text)
    assert report(4, "bfs", file=str(file)).result == reached


@pytest.mark.slow
def test_what_will_not_do_is_refused(kernel, tmp_path):
    (file := tmp_path / "wide.mtx").write_text(BANNER + "pattern general\n2 3 1\n1 3\n")
    for module, options, cause in [
        ("bfs", {"file": str(file)}, "must be square"),
        ("bfs", {"size": 5, "source": 0}, "from 1 to 5, not 0"),
        ("kmer", {"k": 33}, "from 1 to 32"),
        ("kmer", {"file": str(file)}, "neither FASTA"),
    ]:
        with pytest.raises(pgaslab.PEError, match=cause):
            kernel(3, module, **options)
