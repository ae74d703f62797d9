"""Counting k-mers, the words of k bases in DNA, as a genome assembler does first.

Each thread takes a stretch of the text, and packs every word that starts there into an integer,
two bits to a base. A distributed hash table adds them up: each k-mer's hash picks the thread that
counts it, so the table can outgrow any one thread's memory.
"""

from __future__ import annotations

from collections import Counter
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem, upc
from pgaslab.kernels import files
from pgaslab.kernels.report import InputError, Report, Stopwatch, check_size, on_pe_0
from pgaslab.kernels.spread import everywhere, share, total

#: In this order, a base's complement is 3 less its number. The text's one other letter is N.
BASES = "ACGT"
NUMBERS = np.full(256, 4, np.uint8)
NUMBERS[list(BASES.encode())] = range(4)
READ_LENGTH, COVERAGE, SHOWN = 100, 10, 5


def kmers_in(text: NDArray[np.uint8], k: int, canonical: bool) -> NDArray[np.uint64]:
    """Pack each word that has no N. If `canonical`, the lesser of it and its reverse complement."""
    bases, words = NUMBERS[text], max(len(text) - k + 1, 0)
    forward, backward = np.zeros((2, words), np.uint64)
    known = np.ones(words, bool)
    for place in range(k):
        base = bases[place : place + words]
        known &= base < 4
        forward <<= 2
        forward |= base
        if canonical:
            backward |= (3 - base).astype(np.uint64) << 2 * place
    return (np.minimum(forward, backward) if canonical else forward)[known]


def count(text: upc.SharedArray, k: int, canonical: bool = False) -> upc.HashMap:
    """Count the k-mers in a shared array of letters."""
    starts, table = share(len(text)), upc.HashMap(np.uint64, np.int64)
    # The last words that start in this thread's stretch end in the next.
    table.add(kmers_in(text[starts.start : starts.stop + k - 1], k, canonical), 1)
    return table


def spell(kmer: int, k: int) -> str:
    """Unpack a k-mer."""
    return "".join(BASES[kmer >> 2 * place & 3] for place in reversed(range(k)))


def commonest(table: upc.HashMap, k: int) -> list[dict[str, object]]:
    """The k-mers with the highest counts. They must be among the highest of their own threads."""
    kmers, counts = table.local
    best = np.lexsort((kmers, -counts))[:SHOWN]
    candidates = shmem.allreduce([(-int(counts[i]), int(kmers[i])) for i in best])
    return [{"k-mer": spell(kmer, k), "count": -n} for n, kmer in sorted(candidates)[:SHOWN]]


def made_up(size: int) -> list[str]:
    """Reads of `size` bases in all, from random places in a random genome."""
    rng = np.random.default_rng(2024)
    genome = "".join(rng.choice(list(BASES), size // COVERAGE + READ_LENGTH))
    lengths = [min(READ_LENGTH, size - done) for done in range(0, size, READ_LENGTH)]
    starts = rng.integers(len(genome) - READ_LENGTH + 1, size=len(lengths))
    return [genome[at : at + length] for at, length in zip(starts, lengths, strict=True)]


def is_right(table: upc.HashMap, reads: list[str], k: int, canonical: bool) -> bool:
    """Whether a plain count of strings gives the same. One thread has the reads, and all call."""
    words = (read[at : at + k] for read in reads for at in range(len(read) - k + 1))
    words = (word for word in words if "N" not in word)
    if canonical:
        complement = str.maketrans(BASES, "TGCA")
        words = (min(word, word.translate(complement)[::-1]) for word in words)
    expected, digits = Counter(words), str.maketrans(BASES, "0123")
    kmers = np.array([int(word.translate(digits), 4) for word in expected], np.uint64)
    agrees = table.get(kmers, default=0).tolist() == list(expected.values())
    return everywhere(agrees) and total(len(expected)) == len(table)


def run(
    size: int = 1_000_000, file: files.Name | None = None, k: int = 21, canonical: bool = False
) -> Report:
    """Count the k-mers in made-up reads of `size` bases, or in the FASTA or FASTQ `file`.

    With `canonical`, a k-mer and its reverse complement count as one. The result is the number of
    distinct k-mers.
    """
    check_size(size, "the number of bases")
    if not (isinstance(k, Integral) and 1 <= k <= 32):
        raise InputError(f"k is a whole number from 1 to 32, which fill 64 bits, not {k!r}")
    reads = (on_pe_0(made_up, size) if file is None else on_pe_0(files.read_sequences, file)) or []
    # No word may run from one read into the next.
    letters = np.frombuffer("N".join(reads).encode(), np.uint8)
    text = upc.shared(shmem.bcast(len(letters)), np.uint8, block="*")
    if upc.MYTHREAD == 0:
        text[:] = letters
    with Stopwatch() as watch:
        table = count(text, int(k), canonical)

    verified = is_right(table, reads, k, canonical)
    bases, found = total(sum(map(len, reads))), total(table.local[1].sum())
    note = f"{'Canonical ' if canonical else ''}{k}-mers: {found:,}, and {len(table):,} distinct."
    tables = {"The commonest": commonest(table, int(k))} if found else {}
    return Report(
        "kmer", bases, watch.seconds, len(table), verified, found / 1e6, "Mkmer",
        tables=tables, notes=(note,),
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
