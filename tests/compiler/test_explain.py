"""`explain` says, for each access, what was done or why not."""

import re

import pytest

from pgaslab import PEError
from pgaslab.records import Op

SETUP = """
A, B = upc.shared(64, block=8), upc.shared(64, block=8)
S, lock, x = upc.shared(64, strict=True), upc.all_lock_alloc(), np.arange(64)
M, s = upc.shared((2, 64)), upc.shared(())
T, domain = upc.shared(64, "i8"), upc.all_atomicdomain_alloc("i8")
@jit
def touch(A):
    A[0] = 1
@jit
def spin(flag):
    while flag[0]: pass
@jit
def twice(v):
    return 2 * v
"""
ADD = "upc.atomic_relaxed(domain, upc.ADD, T.ptr(x[i]), 1)"
HASHED = "h = 0\nfor j in range(x[i]): h = (5 * h + j) % 61\nB[i] = A[h]"


@pytest.fixture
def explained(labs):
    lab = labs(1)
    lab.run(SETUP)

    def explain(body, opt=3, arguments="A, B"):
        body = body.replace("\n", "\n        ")
        head = f"@jit(opt={opt})\ndef f(A, B):\n    for i in upc.forall(range(1, 60), affinity=B):"
        return lab.run(f"{head}\n        {body}\nf.explain({arguments})").values[0]

    return explain


@pytest.mark.parametrize(
    ("body", "access", "verdict"),
    [
        ("B[i] = A[i - 1]", "B[i] = ...", "so it is local"),
        ("B[i] = A[i - 1]", "A[i - 1]", "prefetched in bulk"),
        ("k = 60 - i\nB[i] = twice(A[k])", "A[k]", "prefetched in bulk"),
        ("A[i + 1] = B[i]", "A[i + 1] = ...", "coalesced in bulk"),
        ("A[i + 1] += B[i]", "A[i + 1]", "prefetched and coalesced"),
        ("B[i] = A[x[i]]", "A[x[i]]", "prefetched in bulk, ahead of the loop on line 3"),
        ("B[i] = A[i * i % 7]", "A[i * i % 7]", "not affine in i: prefetched in bulk"),
        ("B[i] = A[twice(x[i])]", "A[twice(x[i])]", "prefetched in bulk"),
        ("for j in x[i : i + 3]: B[i] += A[j]", "A[j]", "ahead of the loop on line 3"),
        ("if A[x[i]]: break", "A[x[i]]", "only across a network, as the loop may end early"),
        ("A[x[i]] = A.local[0]", "A[x[i]] = ...", "as a private array may view A"),
        ("A[x[i]] = i", "A[x[i]] = ...", "batched, and sent in bulk by the end of the loop"),
        ("shmem.atomic_inc(x[i : i + 1], 0)", "shmem.atomic_inc(x[i : i + 1], 0)", "batched"),
        (ADD, ADD, "batched"),
        (f"{ADD}\nB[i] = T[0]", ADD, "left alone: the loop also reads T[0]"),
        (f"{ADD}\nupc.fence()", ADD, "left alone: the loop has a call of upc.fence()"),
        (f"B[i] = {ADD} + A[x[i]]", "A[x[i]]", "the loop has a call of upc.atomic_relaxed()"),
        ("B[i] = B[x[i]]", "B[x[i]]", "indirect, and the loop also writes B[i]"),
        ("x[0] = A[x[i]]", "A[x[i]]", "depends on x, which the loop writes"),
        ("i = T[i]", "T[i]", "depends on what an earlier iteration has read"),
        ("B[i] = A[np.random.randint(9)]", "A[np.random.randint(9)]", "cannot be run ahead"),
        (f"if A[x[i]]: break\n{HASHED}", "A[h]", "may end early, and its index takes a loop"),
        (f"assert x[i] < 99\n{HASHED}", "A[h]", "may end early, and its index takes a loop"),
        (HASHED, "A[h]", "prefetched in bulk"),
        ("B[i] = A[x[i]] + S[i]", "A[x[i]]", "the loop has the strict access S[i]"),
        ("A[x[i]] = 1\nwhile x[0]: pass", "A[x[i]] = ...", "may wait for another thread"),
        (f"{ADD}\nspin(x)", ADD, "may wait for another thread"),
        ("B[i] = B[i - 1]", "B[i - 1]", "left alone: the loop also writes B[i]"),
        ("if x[i]: A[i + 1] = 1", "A[i + 1] = ...", "not written exactly once"),
        ("A[x[i]] += 1", "A[x[i]] = ...", "and the loop also reads A[x[i]]"),
        ("B[i] = M[0][ i-1 ]", "M[0][ i-1 ]", "prefetched in bulk"),
        ("B[i] = s.value", "s.value", "prefetched in bulk"),
        ("for v in A: x[0] += v", "A", "prefetched in bulk"),
        ("B[i] = B[i-1]", "B[i-1]", "also writes B[i]"),
        ("B[i] = S[i]", "S[i]", "left alone: S is strict"),
        ("B[i] = S[i]", "B[i] = ...", "left alone: the loop has the strict access S[i]"),
        ("B[i] = A[i - 1]\nupc.barrier()", "A[i - 1]", "a call of upc.barrier()"),
        ("B[i] = A[i - 1]\nupc.fence()", "A[i - 1]", "a call of upc.fence()"),
        ("with lock: B[i] = A[i - 1]", "A[i - 1]", "the loop has a lock"),
        ("B[i] = A[i - 1]\ntouch(A)", "A[i - 1]", "touch(), which communicates"),
    ],
)
def test_each_access_has_its_verdict(explained, body, access, verdict):
    assert re.search(rf"line \d+ +{re.escape(access)}  .*{re.escape(verdict)}", explained(body))


def test_only_the_arrays_whose_parts_may_be_taken_count_as_viewed(explained):
    assert "may view" not in explained("A[x[i]] = B.local[0]")
    assert "may view A" in explained("C = B\nA[x[i]] = C.local[0]")


def test_an_alias_stops_prefetching(explained):
    assert "B is or may be aliased with A" in explained("B[i] = A[i - 1]", arguments="A, A")


def test_after_a_call_the_verdict_says_what_moved(labs):
    lab = labs(2)
    lab.run(
        "@jit\ndef total(A, x, step):\n    for i in range(0, len(A) * (1 - me), step):\n"
        "        x[0] += A[i]\n"
        "A, x = upc.shared(400), shmem.zeros(1)"
    )
    for arguments, gets, verdict in [
        ("A, x, 1", 1, "are prefetched in bulk (200 elements in 1 transfer)"),
        (
            "upc.shared(400, block=37), x, 8",
            23,
            "went one at a time, as the owner changes too often",
        ),
        ("upc.shared(400, block=16), x, 1", 3, "in bulk (192 elements in 3 transfers)"),
        ("upc.shared(12, block=3), x, 3", 2, "went one at a time (2 elements in 2 transfers)"),
        ("A, A.local, 1", 200, "went one at a time, as the owner changes every few iterations"),
    ]:
        run = lab.run(f"total({arguments})\ntotal.explain()")
        totals = run._trace.totals
        assert totals["count"][totals["op"] == Op.GET].sum() == gets
        assert verdict in run.values[0]
    assert "in bulk" not in lab.run("total.explain(A, A.local, 1)").values[0]


def test_each_level_adds_to_the_last_beside_the_original(explained):
    texts = [explained("B[i] = A[i - 1]", opt) for opt in range(4)]
    assert re.search(r"B\[i\] = A\[i - 1\] +\| +put\(get\(A, i - 1\), B, i\)", texts[0])
    for level, words in enumerate(["own iterations", "privatised", "prefetched in bulk"], 1):
        assert [words in text for text in texts] == [opt >= level for opt in range(4)]
    assert repr(texts[0]) == str(texts[0])


def test_a_notebook_gets_the_verdicts_as_a_table_and_the_sources_folded(explained):
    page = explained("B[i] = A[i - 1] if i < 3 else 0  # <b>&")._repr_html_()
    table, fold = page.split("<details>")
    assert re.search(r"<code[^>]*>B\[i\] = ...</code></td><td[^>]*>privatised", table)
    before, after = fold.split("if i &lt; 3 else 0  # &lt;b&gt;&amp;</b>")
    assert "plan_run" in before and "finish_run" in after


def test_explain_asks_for_arguments_until_there_has_been_a_call(labs):
    lab = labs(1)
    lab.run(SETUP)
    with pytest.raises(PEError, match=r"call it first, or give them to explain\(\)"):
        lab.run("touch.explain()")
    assert "A[0] = ..." in lab.run("touch(A); touch.explain()").values[0]
