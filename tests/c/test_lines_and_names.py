"""What the lab says of a C program: by its lines, with its names, and in its words."""

import numpy as np
import pytest

import pgaslab
from pgaslab import DeadlockError, MismatchError, PEError

pytestmark = [pytest.mark.linux, pytest.mark.slow]

NAMED = """\
#include <shmem.h>
struct body { int id; double at[2]; } bodies[2];
const short primes[] = {2, 3, 5};
static long inbox;
static void *got(size_t n) { return shmem_calloc(1, n); }
#define SEND(to) shmem_long_p(&inbox, 7, to)
static inline void meet(void) { shmem_barrier_all(); }
static int *other(void) { static int grid; return &grid; }
int main(void) {
    static float grid[2][3];
    shmem_init();
    int me = shmem_my_pe(), *a = shmem_malloc(8), *b = (int *)shmem_malloc(12);
    double (*rows)[4] = got(64);
    if (me == 0) SEND(1);
    else SEND(0);
    shmem_float_p(&grid[1][2], me + 1, 1 - me);
    shmem_int_p(other(), shmem_short_g(&primes[2], 0), me);
    shmem_double_p(&rows[1][3], 0.5, 1 - me);
    bodies[1].at[1] = a < b;
    meet();
    shmem_finalize();
}
"""


def test_events_have_their_lines_and_variables_their_names(labs, compiler, tmp_path):
    lab = labs(2)
    run = lab.run(NAMED, lang="c")
    run.save(tmp_path / "run.pgas")
    for each in (run, pgaslab.load(tmp_path / "run.pgas")):
        events = each.events.query("op in ('put', 'get') and pe == 1")
        assert events[["variable", "line", "offset"]].values.tolist() == [
            ["inbox", 15, 0],
            ["main::grid", 16, 20],
            ["primes", 17, 4],
            ["other::grid", 17, 0],
            ["rows", 18, 56],
        ]
    assert len({*run.events["file"]} - {""}) == 1
    assert run.phases.query("pe == 0")["line"].tolist()[:3] == [11, 7, 21]
    heap = lab.heap().set_index("name")
    assert heap.loc[
        ["a", "b", "rows", "main::grid"], ["dtype", "shape", "line"]
    ].values.tolist() == [
        ["int32", (2,), 12],
        ["int32", (3,), 12],
        ["float64", (2, 4), 13],
        ["float32", (2, 3), 10],
    ]
    assert lab.get("main::grid")[:, 1, 2].tolist() == [2, 1]
    assert lab.get("bodies", pe=1)["at"].tolist() == [[0, 0], [0, 1]]
    assert lab.get("inbox").tolist() == [7, 7]
    lab.put("rows", 2, index=np.s_[0], pe=1)
    assert lab.get("rows", pe=1).sum() == 8.5


def test_a_struct_of_any_length_has_its_members(labs, tmp_path):
    names = [f"member_number_{k}" for k in range(200)]
    text = f"""#include <shmem.h>
    struct wide {{ char tag; long {", ".join(names)}; }} one;
    int main(void) {{
        shmem_init();
        struct wide *many = shmem_calloc(2, sizeof *many);
        shmem_long_p(&many[1].{names[-1]}, 7, 1);
        one.{names[-2]} = 8;
    }}"""
    lab = labs(2)
    lab.run(text, lang="c").save(tmp_path / "run.pgas")
    assert lab.get("one").dtype.names == ("tag", *names)
    assert lab.get("one")[names[-2]].tolist() == [8, 8]
    assert lab.get("many")[names[-1]].tolist() == [[0, 0], [0, 7]]
    assert "many" in {*pgaslab.load(tmp_path / "run.pgas").events["variable"]}


def test_the_newer_of_two_arrays_with_one_name_is_meant_and_nothing_is_left_behind(labs):
    lab = labs(2, clean=True)
    lab.run("inbox = shmem.full(1, 1)")
    lab.run(NAMED, lang="c")
    assert lab.get("inbox", pe=0) == 7
    lab.run("inbox = shmem.full(1, 2)")
    assert lab.get("inbox", pe=0) == 2
    lab.run("int main(void) {}", lang="c")
    assert lab.heap()["name"].tolist() == ["inbox"]
    lab.run("del inbox")


def program(body):
    return f"""\
#include <shmem.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
long x[2][4], lock; struct {{ int a, flag; }} box;
int main(void) {{ shmem_init(); int me = shmem_my_pe();
{body}
shmem_finalize(); }}
"""


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        (
            "if (me == 1) {\nshmem_barrier_all(); }",
            DeadlockError,
            ["in shmem_finalize()", "call shmem_barrier_all(). Line 8 is inside `if (me == 1)`."],
        ),
        (
            "shmem_int_wait_until(&box.flag, SHMEM_CMP_GE, 2);",
            DeadlockError,
            ["shmem_int_wait_until(box.flag >= 2)", "line 7"],
        ),
        (
            "shmem_set_lock(&lock);",
            DeadlockError,
            ["shmem_set_lock(lock), held by PE", "must call shmem_clear_lock()"],
        ),
        ("shmem_malloc(8 + me);", MismatchError, ["calls shmem_malloc(9 bytes)", "same blocks"]),
        (
            "shmem_long_sum_reduce(SHMEM_TEAM_WORLD, x[0], x[1], 1 + me);",
            MismatchError,
            ["shmem_long_sum_reduce(2 x int64)", "line 7"],
        ),
        (
            "\nshmem_long_put(x[1], x[0], 5, 0);",
            PEError,
            ["line 8, in main\n    shmem_long_put(x[1], x[0], 5, 0);"],
        ),
    ],
    ids=["barrier", "flag", "lock", "allocation", "reduction", "argument"],
)
def test_a_mistake_is_told_in_the_words_of_c(labs, body, error, words):
    with pytest.raises(error) as caught:
        labs(2).run(program(body), lang="c")
    assert [each for each in words if each not in str(caught.value)] == [], str(caught.value)


def test_plain_time_is_sampled_by_line_and_a_sleep_is_not_cut_short(labs):
    body = """\
static char big[1 << 20]; struct timespec t; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
double start = t.tv_sec + t.tv_nsec / 1e9;
#define UNTIL(s) (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t), t.tv_sec + t.tv_nsec / 1e9 < start+s)
while (UNTIL(0.2)) for (volatile int k = 0; k < 100000; k++) {}
while (UNTIL(0.4)) memset(big, t.tv_nsec, sizeof big), shmem_char_p(big, 0, me);
if (usleep(200000)) abort();"""
    run = labs(1).run("#include <time.h>\n" + program(body), lang="c")
    work = run.profile().query("factor == 'execution' and line > 0")
    assert set(work.groupby("line")["seconds"].sum().nlargest(3).index) == {11, 12, 13}


def test_advice_is_in_the_words_of_c(labs):
    body = "static long y[9000];\nfor (int k = 0; k < 9000; k += 3) shmem_long_p(y + k, k, 1 - me);"
    run = labs(2).run(program(body), lang="c")
    (found,) = (each for each in run.advice() if each.kind == "small-transfers")
    assert (found.lines, found.variable) == ([8], "y")
    assert found.cure == "They are evenly spaced: use one shmem_iput()."


def test_watching_marks_plain_reads_and_writes(labs):
    run = labs(2).run(program("x[1][2] = x[0][me];"), lang="c", watch=True)
    trace = run._trace
    (block,) = (each for each in trace.allocations.values() if each.array.name == "x" and each.live)
    rows = trace.marks.bitmaps[trace.marks.bitmaps["allocation"] == block.id]
    marked = {
        (row["pe"], row["kind"]): np.flatnonzero(trace.marks.bits(row)).tolist()
        for row in rows[rows["kind"] < 2]
    }
    assert marked == {(0, 0): [0], (1, 0): [1], (0, 1): [6], (1, 1): [6]}
    assert trace.marks.watched and not trace.marks.missed


def test_each_step_shows_the_globals_as_its_phase_left_them(labs):
    lab = labs(2)
    body = "for (int k = 1; k < 3; k++) shmem_long_p(&lock, k + 10*me, !me), shmem_barrier_all();"
    future = lab.submit(program(body), lang="c", step=True)
    seen, held = [], future.wait(60)
    while held:
        seen.append(lab.get("lock").tolist())
        held = future.step(60)
    assert seen == [[0, 0], [11, 1], [12, 2], [12, 2]]


def test_shaking_shows_a_missing_fence(labs):
    body = """\
if (me == 0) { shmem_long_p(x[0], 7, 1); FENCE; shmem_int_atomic_set(&box.flag, 1, 1); }
if (me == 1) { shmem_int_wait_until(&box.flag, SHMEM_CMP_EQ, 1); x[1][0] = x[0][0]; }"""

    def seen(fence, seed):
        labs(2).run(program(body), lang="c", cflags=[f"-DFENCE={fence}"], shake=seed)
        return labs(2).get("x", pe=1)[1, 0]

    assert any(seen("", seed) == 0 for seed in range(40))
    assert seen("shmem_fence()", 1) == 7
