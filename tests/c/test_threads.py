"""A C program's own threads: they may all call at once, and none outlives or hides a failure."""

import psutil
import pytest

import pgaslab

pytestmark = [pytest.mark.linux, pytest.mark.slow]

PROGRAM = """#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <shmem.h>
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
    if (!IS("late")) shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
    return NULL;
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
    if (IS("late") || IS("thread fails") || IS("main fails")) {
        pthread_create(threads, NULL, other, NULL);
        if (IS("main fails") && me) shmem_p(&flag, 1, 7);
        if (IS("late")) shmem_wait_until(&flag, SHMEM_CMP_EQ, 1);
        pthread_join(threads[0], NULL);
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
    return lab.run(PROGRAM, what, lang="c", cflags=["-fopenmp"], timeout=30, **options)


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
