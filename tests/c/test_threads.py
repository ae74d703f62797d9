"""A C program's own threads: they may all call at once, and none outlives or hides a failure."""

from contextlib import suppress

import psutil
import pytest

import pgaslab
from pgaslab.c import building, programs

pytestmark = [pytest.mark.linux, pytest.mark.slow]

PROGRAM = """#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define IS(name) (!strcmp(what, name))
long count, locked, lock, flag, inbox[4], totals[4];
shmem_team_t teams[4];
const char *what;
int me;

void *work(void *number) {
    long k = (long)number;
    shmem_ctx_t ctx;
    shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx);
    for (int step = 0; step < 5000; step++) {
        shmem_atomic_inc(ctx, &count, 0);
        if (k == 0 && step % 500 == 0) shmem_free(shmem_malloc(64));
    }
    shmem_atomic_set(ctx, &inbox[k], k + 1, 1 - me);
    shmem_ctx_destroy(ctx);
    shmem_wait_until(&inbox[k], SHMEM_CMP_NE, 0);
    shmem_sum_reduce(teams[k], &totals[k], &inbox[k], 1);
    return NULL;
}

void *other(void *unused) {
    if (IS("late")) usleep(400000), shmem_atomic_set(&flag, 1, 1 - me);
    if (IS("thread fails") && me) shmem_p(&flag, 1, 7);
    if (IS("thread crashes") && me) *(volatile long *)unused = 1;
    if (!IS("late")) shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    return NULL;
}

void *hide(void *unused) {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "hidden");
    for (shmem_atomic_inc(&flag, me);;) {}
}

void *read_on(void *stream) {
    for (flockfile(stream), shmem_atomic_inc(&flag, me);;) getc(stream);
}

int main(int argc, char **argv) {
    pthread_t threads[4];
    int level;
    what = argv[1];
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level);
    me = shmem_my_pe();
    for (int k = 0; k < 4; k++)
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, 0, 0, teams + k);
    if (IS("pthreads")) {
        for (long k = 0; k < 4; k++) pthread_create(threads + k, NULL, work, (void *)k);
        for (long k = 0; k < 4; k++) pthread_join(threads[k], NULL);
    }
    if (IS("late") || !strncmp(what, "thread", 6) || IS("main fails")) {
        pthread_create(threads, NULL, other, NULL);
        if (IS("main fails") && me) shmem_p(&flag, 1, 7);
        if (IS("late")) shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
        pthread_join(threads[0], NULL);
    }
    if (IS("left running")) {
        int ends[2];
        pthread_create(threads, NULL, hide, NULL);
        if (!pipe(ends)) pthread_create(threads, NULL, read_on, fdopen(ends[0], "r"));
        shmem_wait_until(&flag, SHMEM_CMP_EQ, 2);
        _exit(0);
    }
    #pragma omp parallel num_threads(4) if (strstr(what, "openmp") != NULL)
    {
        long k = omp_get_thread_num();
        if (IS("openmp")) work((void *)k);
        if (IS("openmp barriers")) me ? shmem_barrier_all() : (void)pause();
        #pragma omp critical
        if (me && k == (IS("openmp worker fails") ? 2 : IS("openmp master fails") ? 0 : -1))
            shmem_p(&flag, 1, 7);
    }
    if (IS("idle openmp")) shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (strstr(what, "loop") && me) shmem_p(&flag, 1, 7);
    while (IS("empty loop") && !*(volatile long *)&flag) {}
    while (IS("loop of gets") && !shmem_g(&flag, 1)) {}
    while (IS("loop of sleeps")) sleep(100);
    for (char *a = strstr(what, "copies") ? calloc(2, 1 << 22) : NULL; a;) {
        memcpy(a, a + (1 << 22), 1 << 22);
        __asm__ volatile("" ::: "memory");
    }
    shmem_barrier_all();
    printf("%d %ld %ld %ld", level, shmem_g(&count, 0), totals[0], totals[3]);
    shmem_finalize();
}
"""
WORKED = ["3 40000 2 8"] * 2


@pytest.fixture
def lab(labs):
    lab = labs(2)
    run(lab, "nothing")
    threads = [psutil.Process(pid).num_threads() for pid in lab.pids]
    yield lab
    assert lab.run("__import__('os').getpid()").values == lab.pids
    assert [psutil.Process(pid).num_threads() for pid in lab.pids] == threads


def run(lab, what, **options):
    return lab.run(PROGRAM, what, lang="c", cflags=["-fopenmp"], timeout=120, **options)


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("what", ["pthreads", "openmp"])
def test_threads_may_call_at_once_and_every_call_is_counted(lab, what, trace):
    done = run(lab, what, trace=trace)
    assert done.stdout == WORKED
    assert (done.traffic // 8).tolist() == [[20001, 4], [20005, 0]]


@pytest.mark.parametrize("what", ["thread", "main", "openmp worker", "openmp master"])
def test_a_failure_in_any_thread_ends_them_all(lab, what):
    with pytest.raises(pgaslab.PEError, match=r"(?s)PE 1 raised.*pe is 7"):
        run(lab, f"{what} fails")
    assert run(lab, "openmp").stdout == WORKED


def test_threads_that_fail_together_give_one_error_and_leave_none_for_the_next_program(lab):
    text = """#include <stdlib.h>
    int main(int argc, char **argv) {
        #pragma omp parallel num_threads(4)
        if (argc > 1) abort();
    }"""
    binary = building.from_text("<together>", text, "c", ["-fopenmp"], observed=False)

    def alternate(binary):
        for _ in range(20):
            with suppress(AssertionError):
                programs.run(binary, ["together", "fail"])
                return "it did not fail"
            programs.run(binary, ["together"])

    done = lab.run(alternate, binary, timeout=120)
    assert (done.values, done.stderr) == ([None] * 2, [""] * 2)


def test_a_threads_null_pointer_spares_the_lab(lab):
    with pytest.raises(pgaslab.PEError, match=r"(?s)PE 1 raised.*in other.*null pointer"):
        run(lab, "thread crashes")


def test_threads_end_with_the_program_though_they_block_signals_or_hold_a_stream(lab):
    run(lab, "left running")
    assert run(lab, "openmp").stdout == WORKED


GATED = """#define _GNU_SOURCE
#include <pthread.h>
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static pthread_t thread;
static struct Gate { pthread_spinlock_t lock; volatile int thread; } *gate;

static void *straggle(void *unused) {
    /* It spins in the C library, where it cannot be stopped. */
    gate->thread = gettid(), pthread_spin_lock(&gate->lock);
    abort();
}

void leave_a_thread(void *memory) {
    pthread_spin_init(&(gate = memory)->lock, 0), pthread_spin_lock(&gate->lock);
    pthread_create(&thread, NULL, straggle, NULL);
    while (!gate->thread) usleep(1000);
}
"""


def test_a_thread_that_outlives_its_program_cannot_touch_the_next(lab):
    main = """int main(int argc, char **argv) {
        gate = (void *)atol(argv[2 + (shmem_init(), shmem_my_pe())]);
        if (*argv[1] == 'l') {
            clockid_t clock;
            struct timespec used = {0};
            leave_a_thread(gate);
            /* Once it has used this much CPU time, it is in the loop. */
            pthread_getcpuclockid(thread, &clock);
            while (!used.tv_sec && used.tv_nsec < 20000000) clock_gettime(clock, &used);
            return 0;
        }
        pthread_spin_unlock(&gate->lock);
        while (!tgkill(getpid(), gate->thread, 0)) usleep(1000);
        shmem_barrier_all();
        printf("unharmed");
    }"""
    gates = lab.run("gate = np.zeros(2, 'i4'); gate.ctypes.data").values
    lab.run(GATED + main, "leave", *gates, lang="c")
    done = lab.run(GATED + main, "release", *gates, lang="c", timeout=60)
    assert (done.stdout, done.stderr) == (["unharmed"] * 2, [""] * 2)


def test_a_thread_that_fails_between_calls_is_reported_and_fails_no_later_one(lab):
    lab.run(GATED, lang="c")
    done = lab.run("""
import ctypes, os, time
gate = np.zeros(2, "i4")
leave_a_thread(gate)
ctypes.CDLL(None).pthread_spin_unlock(ctypes.c_void_p(gate.ctypes.data))
while os.path.exists(f"/proc/self/task/{gate[1]}"):
    time.sleep(0.001)
shmem.barrier_all()
""")
    assert all("line 14. AssertionError: the program called abort" in each for each in done.stderr)
    assert run(lab, "openmp").stdout == WORKED


@pytest.mark.parametrize("what", ["empty loop", "loop of gets", "loop of sleeps", "loop of copies"])
def test_a_pe_that_is_in_no_wait_is_stopped_too(lab, what):
    with pytest.raises(pgaslab.PEError, match="pe is 7") as caught:
        run(lab, what)
    assert "did not stop" not in str(caught.value)


def test_two_threads_in_one_teams_collective_is_an_error(lab):
    with pytest.raises(pgaslab.PEError, match="another thread of this PE is in a collective"):
        run(lab, "openmp barriers")


def test_a_thread_that_may_yet_act_is_no_deadlock(lab):
    assert run(lab, "late").stdout == ["3 0 0 0"] * 2


def test_idle_threads_do_not_hide_a_deadlock(lab):
    with pytest.raises(pgaslab.DeadlockError, match="wait_until"):
        run(lab, "idle openmp")
