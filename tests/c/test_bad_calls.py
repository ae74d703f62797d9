"""A bad argument from C ends the run with its line and its cure, and spares the lab."""

import pytest

import pgaslab

pytestmark = [pytest.mark.linux, pytest.mark.slow]

BEFORE = """#include <shmem.h>
#include <stdlib.h>
long table[4], guard = 7, psync[SHMEM_SYNC_SIZE];
const long constant = 5;
long low[8], high[8], first[8] = {1}, second[8] = {2};
int main(int argc, char **argv) {
    long local[4] = {0}, *private = malloc(32);
    shmem_team_t team;
    shmem_ctx_t ctx;
    if (!atoi(argv[1])) shmem_my_pe();
    shmem_init();
    long *block = shmem_calloc(3, sizeof(long)), *freed = shmem_malloc(8), *big = shmem_malloc(800);
    long *line = shmem_malloc(64), *next = shmem_malloc(64);
    shmem_free(freed);
    shmem_malloc(8);
    switch (atoi(argv[1])) {
"""
WORLD = "SHMEM_TEAM_WORLD"
MISTAKES = {
    "shmem_long_p(local, 1, 1)": "shmem_long_p: dest is not symmetric.*Make it static",
    "shmem_get(table, private, 1, 1)": "shmem_long_get: source is not symmetric.*dest first",
    "shmem_long_p(shmem_ptr(table, 1 - shmem_my_pe()), 1, 0)": "copy, from shmem_ptr",
    "shmem_long_p(NULL, 1, 1)": "dest is NULL",
    "shmem_long_get(NULL, table, 1, 1)": "dest is NULL",
    "shmem_put(table, big, 5, 1)": "dest reaches past the end of `table`.*32 bytes.*needs 40",
    "shmem_put(big, table, 5, 1)": "source reaches past the end of `table`",
    "shmem_get(table + 1, big, 4, 1)": "dest reaches past the end of `table`.*from byte 8",
    "shmem_p(block + 3, 1, 1)": "dest reaches past the end of `block`",
    "shmem_p(line + 8, 1, 1)": "dest reaches past the end of `line`",
    **{
        f"shmem_p({name} + 8, 1, 1)": f"dest reaches past the end of `{name}`"
        for name in ("low", "high", "first", "second")
    },
    "free(block)": r"free\(\) is given symmetric memory.*call shmem_free\(\)",
    "line = realloc(block, 80)": r"realloc\(\) is given symmetric.*call shmem_realloc\(\)",
    "free(table)": r"free\(\) is given a global",
    "shmem_iput(table, big, 2, 1, 3, 1)": "dest reaches past the end of `table`",
    "shmem_iput(table, big, 1L << 61, 1, 9, 1)": "dest cannot be that long",
    "shmem_put(table, local, -1, 1)": "is a size negative",
    "shmem_put(table, local, 1UL << 61, 1)": "dest cannot be that long",
    "shmem_iget(local, table, 1, -1, 2, 1)": "sst is -1, and a stride must be at least 1",
    "shmem_ibput(big, table, 1, 2, 2, 2, 1)": "dst is 1, and a stride must be at least 2",
    "shmem_long_p((long *)&constant, 1, 1)": "dest is const",
    "shmem_p(table, 1, 2)": r"pe is 2, which is out of range.*\(me \+ 1\) % npes",
    "shmem_g(table, -1)": r"pe is -1.*\(me \+ npes - 1\) % npes",
    "shmem_pe_quiet((int[]){0, 5}, 2)": "an entry of target_pes is 5",
    "shmem_ptr(table, 2)": "pe is 2",
    "shmem_p(freed, 1, 1)": "dest points into `freed`, which has been freed",
    "shmem_free(freed)": "ptr has been freed already",
    "shmem_free(block + 1)": "ptr points 8 bytes into a block",
    "shmem_free(private)": "ptr did not come from shmem_malloc",
    "shmem_align(24, 8)": "alignment must be a power of two, not 24",
    "shmem_atomic_inc((long *)((char *)table + 4), 1)": "dest is misaligned.*multiple of 8",
    "shmem_atomic_fetch_add(local, 1, 1)": "dest is not symmetric",
    "shmem_wait_until(local, SHMEM_CMP_EQ, 1)": "ivar is not symmetric",
    "shmem_wait_until(table, 9, 1)": "cmp must be SHMEM_CMP_EQ",
    "shmem_test_all(table, 5, NULL, SHMEM_CMP_EQ, 0)": "ivars reaches past the end",
    "shmem_put_signal(table, big, 1, (uint64_t *)local, 1, 0, 1)": "sig_addr is not symmetric",
    "shmem_put_signal(table, big, 1, (uint64_t *)block, 1, 7, 1)": "sig_op must be",
    "shmem_set_lock(local)": "lock is not symmetric",
    "shmem_clear_lock(table)": "lock is not held",
    f"shmem_sum_reduce({WORLD}, table, local, 1)": "source is not symmetric",
    f"shmem_sum_reduce({WORLD}, big, big + 1, 2)": "overlap",
    f"shmem_fcollect({WORLD}, table, big, 3)": "dest reaches past the end.*needs 48",
    f"shmem_collect({WORLD}, table, big, 3)": "total size is 6.*room for 4",
    f"shmem_collect({WORLD}, local, big, 1)": "dest is not symmetric",
    f"shmem_alltoall({WORLD}, big, table, 3)": "source reaches past the end",
    f"shmem_broadcast({WORLD}, table, big, 1, 2)": "PE_root is 2",
    "shmem_team_sync(SHMEM_TEAM_INVALID)": "team is SHMEM_TEAM_INVALID",
    f"shmem_team_split_strided({WORLD}, 0, 1, 2, 0, 0, &team); shmem_team_destroy(team); "
    "shmem_team_sync(team)": "team has been destroyed",
    "shmem_ctx_create(0, &ctx); shmem_ctx_destroy(ctx); shmem_p(ctx, table, 1, 0)": "ctx has been",
    "shmem_p(SHMEM_CTX_INVALID, table, 1, 0)": "ctx is SHMEM_CTX_INVALID",
    "shmem_barrier(0, 1, 2, psync)": "does not lie within the job's 2 PEs",
    "shmem_barrier(1 - shmem_my_pe(), 0, 1, psync)": "is not in the active set",
    "shmem_barrier(0, 0, 2, local)": "pSync is not symmetric",
    "shmem_finalize(); shmem_barrier_all()": "shmem_barrier_all: the library is not initialised",
}
MISMATCHES = {
    "shmem_malloc(8 + shmem_my_pe())": "disagree on the symmetric heap",
    f"shmem_broadcast({WORLD}, table, big, 1, shmem_my_pe())": "root=1",
}
CASES = [*MISTAKES, *MISMATCHES]
PROGRAM = (
    BEFORE
    + "".join(f"    case {k}: {call}; break;\n" for k, call in enumerate(CASES, 1))
    + "    }\n    shmem_finalize();\n}\n"
)


@pytest.mark.parametrize("call", MISTAKES)
def test_a_bad_argument_is_an_error_at_its_line(lab, call):
    number = CASES.index(call) + 1
    with pytest.raises(pgaslab.PEError, match=MISTAKES[call]) as caught:
        lab.run(PROGRAM, number, lang="c", trace=bool(number % 2), timeout=30)
    assert f"line {BEFORE.count(chr(10)) + number}" in str(caught.value)
    assert not lab.get("table").any() and lab.get("guard").tolist() == [7, 7]


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ("to = block + 2", "dest reaches past the end"),
        ("to = (long *)((char *)block + 12)", "dest reaches past the end"),
        ("from = NULL", "source is NULL"),
        ("from = (long *)&narrow", "source reaches past the end of `narrow`"),
        ("shmem_free(block)", "has been freed"),
        ("pe = 2", "pe is 2"),
        ("shmem_finalize()", "not initialised"),
    ],
)
def test_a_line_that_has_often_been_right_is_still_checked(lab, then, message):
    text = f"""#include <shmem.h>
    int narrow;
    int main(void) {{
        shmem_init();
        long *block = shmem_calloc(2, 8), one = 1, *volatile to = block, *volatile from = &one;
        for (volatile int k = 0, pe = 1; k < 9; k++) {{
            if (k == 8) {then};
            shmem_long_put(to, from, 1, pe);
        }}
    }}"""
    with pytest.raises(pgaslab.PEError, match=message):
        lab.run(text, lang="c", trace=False, timeout=30)


def test_a_call_before_shmem_init_is_an_error(lab):
    with pytest.raises(pgaslab.PEError, match=r"shmem_my_pe: .*Call shmem_init\(\) before"):
        lab.run(PROGRAM, 0, lang="c", timeout=30)


@pytest.mark.parametrize("call", MISMATCHES)
def test_pes_that_disagree_are_told_so(lab, call):
    with pytest.raises(pgaslab.MismatchError, match=MISMATCHES[call]):
        lab.run(PROGRAM, CASES.index(call) + 1, lang="c", timeout=30)
