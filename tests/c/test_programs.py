"""C programs in a lab: how they start, how they end, and what they leave behind."""

import os
import re
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import pgaslab
from pgaslab.c import building, programs

pytestmark = [pytest.mark.linux, pytest.mark.slow]

HEADERS = [
    f"-include{name}.h"
    for name in (
        *("assert", "dirent", "fcntl", "fenv", "pthread", "shmem", "signal", "stdio", "stdlib"),
        *("string", "sys/mman", "sys/socket", "sys/wait", "unistd"),
    )
]
RING = """long inbox = -1;
const long primes[] = {2, 3, 5, 7};
static char large[64 << 20];
int main(void) {
    static int seen[3];
    shmem_init();
    int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes();
    long *block = shmem_calloc(2, sizeof *block);
    shmem_long_p(&inbox, shmem_long_g(&primes[me], next), next);
    shmem_int_atomic_add(&seen[2], me + 1, 0);
    shmem_char_p(&large[sizeof large - 1], 'a' + me, next);
    shmem_long_p(&block[1], 40 + me, next);
    shmem_barrier_all();
    printf("%ld %d %c %d\\n", inbox, seen[2], large[sizeof large - 1], large[12345]);
    large[12345] = 1;
    shmem_finalize();
}
"""


def run(lab, text, *args, lang="c", cflags=()):
    return lab.run(text, *args, lang=lang, cflags=[*HEADERS, *cflags], timeout=60)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_globals_statics_and_constants_are_symmetric_and_fresh(lab, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    for _ in range(2):
        assert run(lab, RING).stdout == ["3 3 b 0\n", "2 0 a 0\n"]
    assert lab.get("inbox").tolist() == [3, 2]
    assert lab.get("block").tolist() == [[0, 41], [0, 40]]
    run(lab, "int main(void) {}")
    with pytest.raises(NameError):
        lab.get("inbox")


def test_a_program_runs_on_an_emulated_network(jobs):
    assert run(jobs.emulated(2, "latency=20us"), RING).stdout == ["3 3 b 0\n", "2 0 a 0\n"]


def test_a_programs_names_are_its_own_even_if_the_c_library_has_them(lab, tmp_path):
    (other := tmp_path / "other.c").write_text("int err = 5; int fork(void) { return 8; }")
    text = 'extern int err; int main(void) { printf("%d %d", err, fork()); }'
    assert run(lab, text, cflags=["-fno-builtin", other]).stdout == ["5 8"] * 2


def test_a_program_may_finalize_again_as_it_exits(lab):
    text = 'int main(void) { shmem_init(); atexit(shmem_finalize); shmem_finalize(); puts("ok"); }'
    assert run(lab, text).stdout == ["ok\n"] * 2


def test_flags_and_arguments_are_no_shell_text(lab, tmp_path):
    word = f"$(touch {tmp_path}/x); `touch {tmp_path}/x` > {tmp_path}/x"
    text = "int main(int n, char **v) { puts(TEXT); while (*++v) puts(*v); }"
    done = run(lab, text, word, "", 5, cflags=[f'-DTEXT="{word}"'])
    assert done.stdout == [f"{word}\n{word}\n\n5\n"] * 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_compilers_words_appear_once_with_the_cells_lines(lab, monkeypatch, capsys, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(pgaslab.CompileError) as caught:
        lab.run("int main(void) {\n    return nothing;\n}", lang="c")
    assert len(re.findall(r"^<run \d+>:2:12: error", str(caught.value), re.MULTILINE)) == 1
    assert "return nothing;" in str(caught.value)
    with pytest.raises(pgaslab.CompileError, match=r"(?m)^<run \d+>:3: undefined .*absent"):
        lab.run("void absent(void);\nint main(void) {\n    absent();\n}", lang="c")
    lab.run("\n#warning mind\nint main(void) {}", lang="c")
    assert len(re.findall(r"<run \d+>:2:2: warning", capsys.readouterr().err)) == 1


def test_with_no_compiler_the_message_says_how_to_get_one(lab, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.delenv("CC", raising=False)
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(pgaslab.CompileError, match=r"no C compiler.*apt install"):
            run(lab, "int main(void) {}")
        patch.setenv("CC", "icx")
        with pytest.raises(pgaslab.CompileError, match="CC names the compiler 'icx'"):
            run(lab, "int main(void) {}")


ENDINGS = """static void bye(void) { printf(" handler"); }
__attribute__((constructor)) static void first(void) { printf("constructor "); }
__attribute__((destructor)) static void last(void) { printf(" destructor"); }
int main(void) {
    shmem_init();
    if (shmem_my_pe() == 0) return 0;
    atexit(bye);
    printf("main");
    ENDING;
}"""


@pytest.mark.parametrize(
    ("ending", "handlers", "error"),
    [
        ("return 0", True, None),
        ("exit(0)", True, None),
        ("_exit(0)", False, None),
        ("shmem_global_exit(0)", False, None),
        ("return 3", True, "main returned 3"),
        ("exit(4)", True, r"line 9.*exit\(4\)"),
        ("_Exit(5)", False, r"line 9.*exit\(5\)"),
        ("shmem_global_exit(6)", False, r"line 9.*shmem_global_exit\(6\)"),
        ("abort()", False, r"line 9.*called abort"),
        ("assert(1 + 1 == 3)", False, r"line 9.*assert\(1 \+ 1 == 3\) failed"),
        ("shmem_barrier_all()", False, r"no PE can go on.*line 9"),
    ],
)
def test_each_ending_keeps_the_output_and_the_lab(lab, ending, handlers, error):
    text = ENDINGS.replace("ENDING", ending)
    if error is None:
        done = run(lab, text)
    else:
        with pytest.raises(pgaslab.PgasError, match=f"(?s){error}") as caught:
            run(lab, text)
        done = caught.value.run
    assert done.stdout[1] == "constructor main" + (" handler destructor" if handlers else "")


@pytest.mark.parametrize(
    "loop",
    ["for (;;) count++", "for (;;) count += rand()", "for (;;) sleep(9)", "shmem_barrier_all()"],
)
def test_the_stop_button_ends_a_loop_or_a_wait(lab, loop):
    text = f"""volatile long count; long begun;
    int main(void) {{ shmem_init(); printf("begun"); shmem_long_p(&begun, 1, shmem_my_pe());
        if (shmem_my_pe()) {loop}; else shmem_long_wait_until(&begun, SHMEM_CMP_EQ, 2); }}"""
    run(lab, "int main(void) {}")
    future = lab.submit(text, lang="c", cflags=HEADERS)
    deadline = time.monotonic() + 60
    while "begun" not in lab.status.arrays() or not lab.get("begun").all():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert future.cancel()
    assert lab.last_run.stdout == ["begun"] * 2
    assert "did not stop" not in lab.last_run.error


def test_a_rerun_finds_the_c_library_as_a_new_process_would(lab, tmp_path):
    text = """static void ring(int number) {}
    int main(int argc, char **argv) {
        static char setting[] = "LEFT=1", buffer[4096];
        struct sigaction before;
        sigaction(SIGUSR2, NULL, &before);
        printf("%c %d %ld %d ", getopt(argc, argv, "ab"), rand(), lrand48(), !getenv("LEFT"));
        printf("%d %d ", before.sa_handler == SIG_DFL, fegetround());
        printf("%d %s", alarm(999), getcwd(NULL, 0));
        fflush(stdout);
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
        srand48(5), putenv(setting), signal(SIGUSR2, ring), fesetround(FE_UPWARD);
        if (chdir(argv[2]) || !freopen("redirected", "w", stdout)) return 1;
        printf("elsewhere");
        fclose(stdout), fclose(stderr), fclose(stdin);
    }"""
    first, second = (run(lab, text, "-ab", tmp_path).stdout for _ in range(2))
    assert first == second == [f"a 1804289383 0 1 1 0 0 {os.getcwd()}"] * 2
    assert (tmp_path / "redirected").read_text() == "elsewhere"
    after = lab.run("import os, signal; print('back', signal.alarm(0)); os.getcwd()")
    assert (after.stdout, after.values) == (["back 0\n"] * 2, [os.getcwd()] * 2)


def test_what_a_program_has_given_back_is_not_taken_again(lab):
    text = """#include <sys/syscall.h>
    int main(void) {
        char *pages = mmap(0, 3 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(pages + (1 << 16), 1 << 16);
        closedir(fdopendir(open("/", O_RDONLY)));
        /* As another thread of the PE might, take that number and those addresses. */
        printf("%ld ", syscall(SYS_dup, 0));
        long flags = MAP_PRIVATE | MAP_ANONYMOUS;
        printf("%ld", syscall(SYS_mmap, pages + (1 << 16), 1L << 16, PROT_READ, flags, -1L, 0L));
    }"""
    lab.run(f"""
import ctypes, os
descriptor, address = map(int, {run(lab, text).stdout}[me].split())
os.close(descriptor)
page = ctypes.c_void_p(address), ctypes.c_size_t(1 << 16)
assert ctypes.CDLL(None).msync(*page, 0) == ctypes.CDLL(None).munmap(*page) == 0
""")


def test_a_forked_child_has_globals_of_its_own(lab):
    text = """int value = 1;
    int main(void) {
        int status;
        if (fork() == 0) { value = 2; return 7; }
        wait(&status);
        printf("%d %d", value, WEXITSTATUS(status));
    }"""
    assert run(lab, text).stdout == ["1 7"] * 2


@pytest.mark.parametrize("call", ["shmem_int_p(&x, 1, 0)", "shmem_finalize()"])
def test_a_forked_child_is_refused_the_library(lab, call):
    text = f"""int x;
    int main(void) {{
        int status;
        shmem_init();
        shmem_int_p(&x, 0, 0);
        if (fork() == 0) {{ {call}; return 0; }}
        wait(&status);
        shmem_barrier_all();
        printf("%d %d", x, WEXITSTATUS(status));
    }}"""
    done = run(lab, text)
    assert done.stdout == ["0 1"] * 2
    assert "line 6: this process was forked from PE 1 " in done.stderr[1]


def test_main_may_leave_its_threads_to_finish(lab):
    text = """static void *late(void *unused) { usleep(50000); printf("late"); return NULL; }
    int main(void) { pthread_t t; pthread_create(&t, NULL, late, NULL); pthread_exit(NULL); }"""
    assert run(lab, text).stdout == ["late"] * 2


def test_openmp_threads_survive_a_rerun(lab):
    text = """int main(void) { int sum = 0;
    #pragma omp parallel for reduction(+ : sum) num_threads(3)
    for (int k = 0; k < 100; k++) sum += k;
    printf("%d", sum); }"""
    for _ in range(2):
        assert run(lab, text, cflags=["-fopenmp"]).stdout == ["4950"] * 2


def test_cxx_starts_afresh_and_an_uncaught_exception_spares_the_lab(lab):
    text = """#include <iostream>
    #include <vector>
    inline int &counter() { static int count; return count; }
    struct Library { Library() { shmem_init(); } ~Library() { shmem_finalize(); } } library;
    int main(int argc, char **) {
        std::cout << 255 + counter()++ << std::hex << ' ' << shmem_n_pes() << std::flush;
        shmem_barrier_all();
        return std::vector<int>(2).at(shmem_my_pe() ? 0 : argc);
    }"""
    with pytest.raises(pgaslab.PEError, match="abort") as caught:
        run(lab, text, "beyond", lang="c++")
    assert "std::out_of_range" in caught.value.run.stderr[0]
    assert caught.value.run.stdout == run(lab, text, lang="c++").stdout == ["255 2"] * 2


CARELESS = """long lock; char statics[1 << 20];
int main(int argc, char **argv) {
    shmem_init();
    shmem_team_t team; shmem_ctx_t ctx;
    assert(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &team));
    assert(!shmem_ctx_create(0, &ctx) && shmem_calloc(1, 1 << 20));
    char *blocks[1000], *line = malloc(1);
    size_t size = 1;
    for (int k = 0; k < 1000; k++) blocks[k] = memset(malloc(2000), 1, 2000);
    for (int k = 0; k < 1000; k += 3) free(blocks[k]);
    assert(getline(&line, &size, fopen("/proc/self/maps", "r")) > 9 && open("/", O_RDONLY) > 2);
    int ends[2];
    assert(!pipe(ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && !close(ends[0]));
    assert(socket(AF_UNIX, SOCK_STREAM, 0) > 2 && dup(1) > 2 && opendir("/"));
    char *pages = mmap(0, 3 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(!munmap((char *)memset(pages, 1, 3 << 18) + (1 << 18), 1 << 18));
    if (shmem_my_pe() == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    assert(argc == 1);
}"""


def test_hundreds_of_reruns_leak_nothing(lab):
    binary = building.from_text("<careless>", CARELESS, "c", [*HEADERS, "-O0"], observed=False)

    def rerun(binary, times):
        for k in range(times):
            with suppress(*[AssertionError] * (k % 2)):
                programs.run(binary, ["careless", "fail"][: 1 + k % 2])

    def held(times):
        lab.run(rerun, binary, times, trace=False)
        pe = psutil.Process(lab.pids[0])
        maps = len(pe.memory_maps(grouped=False))
        return np.array(
            [len(lab.heap()), pe.num_fds(), pe.num_threads(), maps, pe.memory_info().rss]
        )

    before = held(10)
    growth = held(300) - before
    assert growth[:3].tolist() == [0, 0, 0]
    # Each run abandons over 3 MiB. Python's own allocator may take a few more arenas.
    assert growth[3] < 10 and growth[4] < 8 << 20
