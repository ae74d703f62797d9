"""The checker on C: pairs of a faulty program and the nearest correct one, with gcc and clang.

All the cases are functions of one program, which is built once with `BAD` and once without. The
lines that a case's one finding must name end in `//`.
"""

import platform
import re
import subprocess
import sys

import pytest

from pgaslab import PEError

pytestmark = [pytest.mark.linux, pytest.mark.slow]

HEAD = """\
#include <shmem.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#define SYNC() do { if (!BAD) shmem_barrier_all(); } while (0)
#define USE(value) (sink += (value))
static _Thread_local long sink;
static int me;
static FILE *nowhere;
struct cell { char tag; double mass[3]; };
static int ascending(const void *a, const void *b) { return *(long *)a - *(long *)b; }
"""


def reading(statement):
    """PE 1 does something to a text that PE 0 puts."""
    return (
        f"""\
        static char text[16] = "12 abc";
        char own[32] = "12 abd";
        if (me == 0) shmem_putmem(text, "3", 1, 1); //
        SYNC();
        if (me == 1) {statement}; //
    """,
        ["text[0]"],
    )


CASES = {
    "put_and_load": (
        """\
        static long x[4];
        if (me == 0) shmem_long_p(&x[2], 7, 1); //
        if (!BAD) shmem_quiet();
        shmem_sync_all();
        if (me == 1) USE(x[2]); //
        """,
        [
            "PE 1 reads x[2]",
            "call shmem_quiet() before shmem_sync_all(), or use shmem_barrier_all()",
        ],
    ),
    "store_and_get": (
        """\
        static int grid[4][8];
        for (int k = 2; k < 6; k++) grid[1][k] = k; //
        SYNC();
        int row[8];
        shmem_int_get(row, grid[1], 8, 1 - me); //
        """,
        ["grid[1][2..5]", "call shmem_barrier_all() between them"],
    ),
    "neighbours_in_one_word": (
        """\
        static char bytes[8];
        char *theirs = shmem_ptr(bytes, 0);
        for (int k = BAD ? 0 : me; k < 8; k += 2) theirs[k] = 1; //
        """,
        ["bytes[0..6 by 2]"],
    ),
    "member": (
        """\
        static struct cell cells[3];
        if (me == 0) shmem_double_p(&cells[2].mass[1], 1, 1); //
        if (me == 1) cells[2].mass[BAD ? 1 : 2] = 2; //
        """,
        ["cells[2].mass[1]"],
    ),
    "struct_copy": (
        """\
        struct cell *made = shmem_malloc(2 * sizeof *made), copy;
        made[1].tag = made[1].mass[0] = made[1].mass[1] = made[1].mass[2] = 0;
        shmem_barrier_all();
        if (me == 0) shmem_char_p(&made[1].tag, 1, 1); //
        SYNC();
        copy = made[1]; //
        USE(copy.tag);
        """,
        ["made[1].tag"],
    ),
    "lost_update": (
        """\
        static long count, lock;
        long *there = shmem_ptr(&count, 0);
        if (!BAD) shmem_set_lock(&lock);
        ++*there; //
        if (!BAD) shmem_clear_lock(&lock);
        """,
        ["count", "shmem_atomic_add()"],
    ),
    "uninitialised": (
        """\
        double *fresh = shmem_malloc(64 * sizeof(double));
        if (!BAD) fresh[0] = 1;
        for (int k = 1; k < 64; k++) fresh[k] = fresh[k - 1]; //
        """,
        ["reads fresh[0] at", "shmem_calloc()"],
    ),
    "volatile_flag": (
        """\
        static long data;
        static volatile int flag;
        if (me == 0) shmem_long_p(&data, 1, 1); //
        if (me == 0 && !BAD) shmem_fence();
        if (me == 0) shmem_int_atomic_set((int *)&flag, 1, 1);
        if (me == 1) shmem_int_wait_until((int *)&flag, SHMEM_CMP_EQ, 1), USE(flag), flag = 0;
        if (me == 1) USE(data); //
        """,
        ["call shmem_fence() before the atomic_set"],
    ),
    "spinning": (
        """\
        static volatile int done;
        if (me == 0) shmem_int_atomic_set((int *)&done, 1, 1); //
        if (me == 1 && BAD) while (!done) {} //
        if (me == 1) shmem_int_wait_until((int *)&done, SHMEM_CMP_EQ, 1);
        """,
        ["shmem_atomic_fetch()"],
    ),
    "active_set": (
        """\
        static long sync[SHMEM_REDUCE_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], part, sum;
        for (int k = 0; k < SHMEM_REDUCE_SYNC_SIZE; k++) sync[k] = SHMEM_SYNC_VALUE;
        shmem_barrier_all();
        part = me;
        if (me == 1) sum = 0; //
        SYNC();
        shmem_long_sum_to_all(&sum, &part, 1, 0, 0, 2, work, sync); //
        USE(sum), part = 0;
        """,
        ["sum", "shmem_sync_all() first"],
    ),
    "active_barrier": (
        """\
        static long sync[SHMEM_BARRIER_SYNC_SIZE], gift;
        shmem_long_p(&gift, 1, 1 - me); //
        if (!BAD) shmem_barrier(0, 0, 2, sync);
        USE(gift); //
        """,
        ["gift"],
    ),
    "psync_reused": (
        """\
        static long sync[2][SHMEM_BCAST_SYNC_SIZE], from, to[2];
        shmem_broadcast64(to, &from, 1, 0, 0, 0, 2, sync[0]); //
        shmem_broadcast64(to + 1, &from, 1, 0, 0, 0, 2, sync[!BAD]); //
        """,
        ["sync as its pSync too early", "shmem_barrier_all() between them, or give each"],
    ),
    "pwrk_in_a_loop": (
        """\
        static long sync[2][SHMEM_REDUCE_SYNC_SIZE], work[2][8], part, sums[6];
        for (int k = 0; k < 6; k++)
            shmem_long_sum_to_all(sums + k, &part, 1, 0, 0, 2, work[k % 2 * !BAD], sync[k % 2]); //
        """,
        ["work as its pWrk too early", "use two pWrk arrays in turn"],
    ),
    "psyncs_in_turn_do_not_stop_a_root": (
        """\
        static long sync[2][SHMEM_BCAST_SYNC_SIZE], from, to[4];
        for (int k = 0; k < 4; k++) {
            shmem_broadcast64(to + k, &from, 1, 0, 0, 0, 2, sync[k % 2]); //
            SYNC();
        }
        """,
        ["call shmem_barrier_all() after each broadcast."],
    ),
    "only_barriers_share_a_psync": (
        """\
        static long sync[2][SHMEM_SYNC_SIZE], from, to[2];
        for (int k = 0; k < 3; k++) shmem_barrier(0, 0, 2, sync[0]), shmem_sync(0, 0, 2, sync[0]);
        shmem_fcollect64(to, &from, 1, 0, 0, 2, sync[1]); //
        shmem_barrier(0, 0, 2, sync[BAD]); //
        """,
        ["the barrier at line", "still in the fcollect"],
    ),
    "psync_set_too_late": (
        """\
        static long sync[SHMEM_BARRIER_SYNC_SIZE];
        for (int k = 0; k < SHMEM_BARRIER_SYNC_SIZE; k++) sync[k] = SHMEM_SYNC_VALUE; //
        SYNC();
        shmem_barrier(0, 0, 2, sync); //
        """,
        ["sync as its pSync on PE", "call shmem_barrier_all() between them"],
    ),
    "psync_never_set": (
        """\
        long *sync = BAD ? shmem_malloc(64) : shmem_calloc(8, 8);
        shmem_barrier(0, 0, 2, sync); //
        """,
        ["which nothing has written", "SHMEM_SYNC_VALUE"],
    ),
    "buffer": (
        """\
        static long far[4];
        long near[4];
        shmem_long_get_nbi(&near[0], far, 4, 1 - me); //
        if (!BAD) shmem_quiet();
        USE(near[3]); //
        shmem_quiet();
        """,
        ["reads near at", "call shmem_quiet() between them"],
    ),
    "context": (
        """\
        static long sent;
        shmem_ctx_t ctx;
        shmem_ctx_create(0, &ctx);
        shmem_ctx_long_p(ctx, &sent, 1, 1 - me); //
        if (!BAD) shmem_ctx_quiet(ctx);
        shmem_barrier_all();
        USE(sent); //
        shmem_ctx_destroy(ctx);
        """,
        ["shmem_ctx_quiet() on its context"],
    ),
    "c11_release": (
        """\
        static long note;
        static atomic_int ready;
        if (me == 0) *(long *)shmem_ptr(&note, 1) = 1; //
        atomic_int *theirs = shmem_ptr(&ready, 1);
        memory_order order = BAD ? memory_order_relaxed : memory_order_release;
        if (me == 0) atomic_store_explicit(theirs, 1, order);
        while (me == 1 && !atomic_load_explicit(&ready, memory_order_acquire)) {}
        if (me == 1) USE(note); //
        """,
        ["release order"],
    ),
    "c11_fences": (
        """\
        static long letter;
        static int posted;
        if (me == 0) letter = 1; //
        __sync_synchronize();
        if (me == 0) __atomic_store_n((int *)shmem_ptr(&posted, 1), 1, __ATOMIC_RELAXED);
        while (me == 1 && !__atomic_load_n(&posted, __ATOMIC_RELAXED)) {}
        if (!BAD) atomic_thread_fence(memory_order_acquire);
        if (me == 1) USE(shmem_long_g(&letter, 0)); //
        """,
        ["letter"],
    ),
    "c11_relaxed_update": (
        """\
        static long part;
        static atomic_int left;
        if (me == 0) part = 1; //
        if (me == 0) atomic_fetch_add((atomic_int *)shmem_ptr(&left, 1), 1);
        while (me == 1 && !atomic_fetch_add_explicit(&left, 0, memory_order_release)) {}
        if (!BAD) atomic_thread_fence(memory_order_acquire);
        if (me == 1) USE(shmem_long_g(&part, 0)); //
        """,
        ["part"],
    ),
    "c11_acquire_after_relaxed": (
        """\
        static long piece;
        static atomic_int count;
        if (me == 0) piece = 1; //
        if (me == 0) atomic_fetch_add((atomic_int *)shmem_ptr(&count, 1), 1);
        while (me == 1 && !atomic_load_explicit(&count, memory_order_relaxed)) {}
        if (me == 1) atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
        if (me == 1 && !BAD) atomic_load(&count);
        if (me == 1) USE(shmem_long_g(&piece, 0)); //
        """,
        ["piece"],
    ),
    "c11_many_relaxed_loads": (
        """\
        static long whole;
        static atomic_int seen[20];
        if (me == 0) whole = 1; //
        if (me == 0) atomic_store((atomic_int *)shmem_ptr(seen, 1), 1);
        while (me == 1 && !atomic_load_explicit(seen, memory_order_relaxed)) {}
        for (int k = 1; k < 20; k++) atomic_load_explicit(seen + k, memory_order_relaxed);
        if (!BAD) atomic_thread_fence(memory_order_acquire);
        if (me == 1) USE(shmem_long_g(&whole, 0)); //
        """,
        ["whole"],
    ),
    "sync_lock": (
        """\
        static int taken, total;
        int *mutex = shmem_ptr(&taken, 0), *shared = shmem_ptr(&total, 0);
        while (!BAD && !__sync_bool_compare_and_swap(mutex, 0, 1)) {}
        *shared = me; //
        __sync_lock_release(mutex);
        """,
        ["total"],
    ),
    "two_kinds_of_atomic": (
        """\
        static long hits;
        if (me == 0) __sync_fetch_and_add(&hits, 1); //
        if (me == 1 && BAD) shmem_long_atomic_inc(&hits, 0); //
        if (me == 1 && !BAD) __sync_fetch_and_add((long *)shmem_ptr(&hits, 0), 1);
        """,
        ["use OpenSHMEM's for both"],
    ),
    "qsort": (
        """\
        static long keys[4] = {3, 1};
        if (me == 1) USE(shmem_long_g(keys + 3, 0)); //
        SYNC();
        if (me == 0) qsort(keys, 4, sizeof(long), ascending); //
        """,
        ["keys[3]"],
    ),
    "memcpy_from": reading("memcpy(own, text, 8)"),
    "memmove_to": reading("memmove(text, own, 8)"),
    "memset": reading("memset(text, 0, 8)"),
    "memcmp": reading("USE(memcmp(own, text, 4))"),
    "strlen": reading("USE(strlen(text))"),
    "strcpy": reading("strcpy(text, own)"),
    "strcmp": reading("USE(strcmp(text, own))"),
    "snprintf": reading('snprintf(text, 8, "%d", me)'),
    "printf": reading('fprintf(nowhere, "%*d %g %% %.3s", 2, 1, 1., text)'),
    "sscanf": reading('sscanf(own, "%*d %2s", text)'),
    "builtin": reading("__builtin_memcpy(own, text, 13)"),
    "strtoul": reading("USE(strtoul(text, 0, 10))"),
    "fopen": reading('USE(!fopen(text, "r"))'),
    "writev": reading("writev(fileno(nowhere), &(struct iovec){text, 4}, 1)"),
    "beyond_the_string": (
        """\
        static char word[8] = "ab";
        if (me == 0) shmem_char_p(word + (BAD ? 2 : 3), 0, 1); //
        if (me == 1) fprintf(nowhere, "%s", word); //
        """,
        ["word[2]"],
    ),
}


def program():
    text, marked = HEAD, {}
    for name, (body, _) in CASES.items():
        first = text.count("\n") + 2
        text += f"static void case_{name}(void) {{\n{body.rstrip()}\n}}\n"
        marked[name] = [first + k for k, line in enumerate(body.split("\n")) if line.endswith("//")]
    calls = "".join(f"case_{name}(); shmem_barrier_all();\n" for name in CASES)
    start = 'shmem_init(); me = shmem_my_pe(); nowhere = fopen("/dev/null", "w");'
    return f"{text}int main(void) {{ {start}\n{calls}shmem_finalize(); }}\n", marked


def checked(lab, text, *cflags):
    return lab.run(text, lang="c", check=True, cflags=["-w", *cflags])


def test_no_correct_program_is_flagged(labs, compiler):
    run = checked(labs(2), program()[0], "-DBAD=0")
    assert ([each.message for each in run.findings], run.unseen, run.complete) == ([], [], True)


def test_every_fault_is_found_with_its_lines_and_a_cure_in_c(labs, compiler):
    text, marked = program()
    run = checked(labs(2), text, "-DBAD=1")
    found = {tuple(sorted(each.lines)): each.message for each in run.findings}
    wrong = {
        name: message
        for name, (_, words) in CASES.items()
        if not all(map((message := found.pop(tuple(marked[name]), "")).__contains__, words))
    }
    assert (wrong, found, run.complete) == ({}, {}, True)
    assert not any("shmem." in each.message for each in run.findings)


def test_what_cannot_be_seen_is_reported_with_its_line(labs, compiler):
    text = """\
#include <pthread.h>
#include <shmem.h>
#include <string.h>
char words[8] = "a b";
void *work(void *unused) { words[5] = 1; return 0; }
int main(void) {
    shmem_init();
    strtok(words, " ");
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
    shmem_barrier_all();
    shmem_char_g(words, 0);
    shmem_finalize();
}
"""
    run = checked(labs(2), text)
    assert not run.complete and not run.findings
    said = "\n".join(run.unseen)
    for words in ("line 8: strtok()", "line 5: a second thread"):
        assert words in said


UNHOOKED = r"""#include <math.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <wchar.h>
#include <setjmp.h>
#include <unistd.h>
#define RANDOM (rand() + getuid())
#define BARRIER() __asm__ volatile("" ::: "memory")
struct stat status;
struct rusage usage;
jmp_buf back;
double x[8];
int main(void) {
    shmem_init();
    wchar_t *wide = shmem_malloc(32);
    for (int k = 0; k < 8; k++) {
        x[k] = k, x[k] += sin(x[k]) + ldexp(x[k], 2) + RANDOM + getpriority(0, 0) + clock();
        BARRIER();
    }
    getrusage(RUSAGE_SELF, &usage);
    if (!setjmp(back)) longjmp(back, 1);
    char *text;
    asprintf(&text, "%d %g %d", 7, 0.5, atoi("8"));
    printf("%s %ld\n", text, ldiv(7, 2).rem);
    if (BAD) stat("/", &status);
    if (BAD) modf(1.5, &x[1]);
    if (BAD) wmemset(wide, 1, 8), x[2] = wide[3];
    if (BAD) dprintf(1, "%d%d%d%d%d%g\n", 1, 2, 3, 4, 5, 6.0);
    shmem_barrier_all();
    shmem_double_g(x, 0), shmem_char_g((char *)&status, 0);
    shmem_finalize();
}
"""


def test_a_routine_without_a_hook_is_reported_only_if_it_could_hide_a_race(labs, compiler):
    ordinary = checked(labs(2), UNHOOKED, "-D_GNU_SOURCE", "-DBAD=0")
    assert (ordinary.unseen, ordinary.findings, ordinary.stdout) == ([], [], ["7 0.5 8 1\n"] * 2)
    run = checked(labs(2), UNHOOKED, "-D_GNU_SOURCE", "-DBAD=1")
    assert (run.findings, run.stdout) == ([], ["7 0.5 8 1\n123456\n"] * 2)
    said = sorted(re.search(r"line (\d+): (\w+)", each).groups() for each in run.unseen)
    assert said == [("29", "stat"), ("30", "modf"), ("31", "wmemset"), ("32", "dprintf")]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the assembly is x86's")
def test_assembly_and_intrinsics_are_reported_only_if_they_touch_memory(labs, compiler, tmp_path):
    (tmp_path / "store.h").write_text('#define STORE(x) __asm__("movq $1, %0" : "=m"(x))\n')
    text = """#include <shmem.h>
    #include <emmintrin.h>
    #include "store.h"
    long x[2];
    int main(void) {
        unsigned low, high; long own, *p = x;
        __asm__ volatile("rdtsc; pause; mfence" : "=a"(low), "=d"(high) :: "memory");
        __asm__ volatile("lock; addl $0, (%%rsp); prefetcht0 (%0)" :: "r"(x));
        STORE(own);
        STORE(x[1]);
        __asm__ volatile("stosq" : "+D"(p) : "a"(1L) : "memory");
        _mm_maskmoveu_si128(_mm_set1_epi8(1), _mm_set1_epi8(-1), (char *)x);
    #if 0
        STORE(x[0]);
    #endif
    }"""
    run = checked(labs(2), text, f"-I{tmp_path}")
    said = [re.search(r"intrinsic at .*line (\d+)", each)[1] for each in run.unseen]
    assert sorted(map(int, said)) == [10, 11, 12]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86's moves are given hooks")
def test_structs_that_a_call_takes_or_returns_are_seen_and_unharmed(labs, compiler):
    lengths = (1, 2, 3, 9, 40, 3000)
    text = "#include <shmem.h>\n#include <assert.h>\n"
    for n in lengths:
        text += f"""typedef struct {{ double a[{n}]; }} T{n}; T{n} in{n}[2], out{n}[2];
        T{n} next{n}(double x, T{n} t, long k) {{ t.a[{n} - 1] += x + k; return t; }}
        void case{n}(int me, T{n} *from) {{
            if (me == 0) shmem_double_p(from->a + {n} - 1, 0, 1), shmem_double_g(out{n}[1].a, 1);
            if (me == 1) out{n}[me] = next{n}(0.5, *from, 2);
            assert(me == 0 || out{n}[1].a[{n} - 1] == 2.5);
        }}\n"""
    calls = "".join(f"case{n}(shmem_my_pe(), in{n} + 1); " for n in lengths)
    text += f"int main(void) {{ shmem_init(); {calls} shmem_finalize(); }}"
    for flags in ([], ["-march=native"]):
        run = checked(labs(2), text, *flags)
        found = sorted(each.variable for each in run.findings)
        assert found == sorted(f"{side}{n}" for side in ("in", "out") for n in lengths)


def test_what_a_stream_extracts_into_symmetric_memory_is_reported(labs):
    text = """#include <iostream>
    #include <shmem.h>
    #include <sstream>
    long sent, kept;
    int main() {
        shmem_init(); long own;
        std::istringstream in("1 2 3"); in >> own >> kept;
        in >> sent;
        shmem_barrier_all();
        std::cout << own << kept << shmem_long_g(&sent, 0) << std::endl;
    }"""
    run = labs(2).run(text, lang="c++", check=True)
    (unseen,) = run.unseen
    assert "line 8: operator>>() is given symmetric memory" in unseen
    assert run.stdout == ["123\n"] * 2


STRAY = {
    "a[8] = 1": "writes past the end of `a`: it reaches index 8, and the last is 7",
    "return b[9]": "reads past the end of `b`: it reaches index 9",
    "((long *)shmem_ptr(a, 0))[8] = 1": "writes past the end of `a`",
    "memset(a, 1, 200)": "writes past the end of `a`: it reaches index 8",
    "for (int k = 0; k <= 8; k++) low[k] = 1": "writes past the end of `low`",
    "for (int k = 0; k <= 8; k++) high[k] = 1": "writes past the end of `high`",
    # Far beyond whatever earlier tests have left in this lab.
    "b[1 << 23] = 1": "writes a part of the symmetric heap that is not allocated",
    "shmem_free(a), a[0] = 1": "writes `a`, which has been freed",
}


def test_a_plain_access_outside_a_block_or_a_global_is_an_error_at_its_line(labs, compiler):
    cases = "".join(f"if (atoi(argv[1]) == {k}) {line};\n" for k, line in enumerate(STRAY))
    text = f"""{HEAD}long low[8], high[8];
        int main(int argc, char **argv) {{
        shmem_init(); long *a = shmem_calloc(8, 8), *b = shmem_calloc(8, 8);
        {cases}}}"""
    lab = labs(2)
    for k, words in enumerate(STRAY.values()):
        with pytest.raises(PEError, match=words) as caught:
            lab.run(text, k, lang="c", check=True, cflags=["-w"])
        assert f"line {HEAD.count(chr(10)) + 4 + k}" in str(caught.value)
        assert not lab.get("b").any()


def test_a_kernel_races_with_python_and_one_without_hooks_is_reported(labs):
    lab = labs(2)
    lab.run("void fill(long *to, int n) {\n  while (n--) to[n] = n;\n}", lang="c")
    cell = "x = shmem.empty(4, 'i8')\nfill(x, 4)\n{}\nshmem.g(x[3:], 1 - me)"
    (race,) = lab.run(cell.format(""), check=True).findings
    assert (sorted(race.lines), race.variable) == ([2, 4], "x")
    cured = lab.run(cell.format("shmem.barrier_all()"), check=True)
    assert cured.complete and not cured.findings
    lab.run("int calls;\nvoid fill(long *to, int n) { while (n--) to[n] = calls++; }", lang="c")
    blind = lab.run(cell.format("shmem.barrier_all()"), check=True)
    assert not blind.findings and "no hooks" in blind.unseen[0]
    assert "run that cell again with --check" in blind.unseen[0]


def test_long_doubles_are_checked_with_gcc_and_clang_says_so(labs, compiler):
    text = """#include <shmem.h>
    long double x;
    int main(void) { shmem_init(); x = 1; shmem_longdouble_g(&x, 1 - shmem_my_pe()); }"""
    run = checked(labs(2), text)
    if run.complete:
        assert [each.variable for each in run.findings] == ["x"]
    else:
        assert compiler == "clang" and "set PGASLAB_CC to gcc" in run.unseen[0]


def test_openmp_is_checked_while_only_one_thread_touches_symmetric_memory(labs):
    text = """#include <shmem.h>
    long total, each[2];
    int main(void) {
        long sum = 0, own[2];
        shmem_init();
        #pragma omp parallel for reduction(+: sum) num_threads(2)
        for (int k = 0; k < 2; k++) sum += INTO[k] = k;
        shmem_long_p(&total, sum, 1 - shmem_my_pe());
        shmem_finalize();
    }"""
    run = checked(labs(2), text, "-fopenmp", "-DINTO=own")
    assert run.complete and not run.findings
    assert "a second thread" in checked(labs(2), text, "-fopenmp", "-DINTO=each").unseen[0]


def test_an_access_in_a_template_of_the_library_has_the_users_line(labs):
    text = """\
#include <algorithm>
#include <shmem.h>
namespace app { long data[8]; }
int main() {
    shmem_init();
    std::fill(app::data, app::data + 8, 3L);
    shmem_long_p(&app::data[2], 1, 1 - shmem_my_pe());
    shmem_finalize();
}
"""
    run = labs(2).run(text, lang="c++", check=True)
    assert [(sorted(each.lines), each.variable) for each in run.findings] == [([6, 7], "data")]
    assert run.complete


def test_a_linked_program_is_checked_and_a_foreign_object_is_reported(tmp_path):
    (tmp_path / "part.c").write_text("long time;\nvoid set(void) { time = 1; }\n")
    (tmp_path / "main.c").write_text(
        "#include <shmem.h>\nextern long time; void set(void);\n"
        "int main(void) { shmem_init(); set();\n"
        "shmem_long_g(&time, 1 - shmem_my_pe()); shmem_finalize(); }\n"
    )

    def call(*words):
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    def report(compiler):
        assert call(*compiler, "-O2", "-fPIC", "-c", "part.c").returncode == 0
        assert call(*ours, "cc", "-O2", "main.c", "part.o").returncode == 0
        return " ".join(call(*ours, "run", "-n", "2", "--check", "./a.out").stderr.split())

    ours = [sys.executable, "-m", "pgaslab"]
    seen = report([*ours, "cc"])
    assert "write at part.c, line 2 races with PE 1's get of time on PE 0 at main.c, line 4" in seen
    blind = report(["gcc"])
    assert "no hooks to part.c" in blind and "with `pgaslab cc`" in blind
