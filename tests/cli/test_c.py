"""`pgaslab run prog.c`, and `pgaslab cc` in the place of `oshcc`."""

import shlex
import signal
import sys

import pytest

from tests.hosts import MPIEXEC

pytestmark = pytest.mark.linux

PROGRAM = """#include <assert.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
int number;
int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe(), typed = 0, found = scanf("%d", &typed);
    if (me == 0) shmem_int_p(&number, typed, 1);
    shmem_barrier_all();
    printf("%d %d %d %s", me, found, number, argv[argc - 1]);
    shmem_barrier_all();
    if (me == 1) { ENDING; }
}
"""
FILES = {
    "Makefile": """prog: main.o libring.a
\t$(CC) -static -o $@ main.o -L. -lring -lm
libring.a: ring.o unused.o
\tar rcs $@ $^
%.o: %.c
\t$(CC) -O2 -Wall -Werror -MMD -c $<
""",
    "main.c": """#include <math.h>
#include <shmem.h>
#include <stdio.h>
long pass_on(int wait);
int main(int argc, char **argv) {
    shmem_init();
    printf("%d: %g\\n", shmem_my_pe(), sqrt(pass_on(argc == 1)));
    shmem_finalize();
    return argc == 3 ? 5 : 0;
}
""",
    "ring.c": """#include <shmem.h>
static long inbox;
long pass_on(int wait) {
    shmem_long_p(&inbox, shmem_my_pe() ? 9 : 4, (shmem_my_pe() + 1) % shmem_n_pes());
    if (wait) shmem_barrier_all();
    return inbox;
}
""",
    "unused.c": "void absent(void);\nvoid unused(void) { absent(); }\n",
}


def run_program(shell, ending, *words):
    (shell.folder / "my prog.c").write_text(PROGRAM)
    flag = shlex.quote(f"-DENDING={ending}")
    return shell.start("run", "-np", 2, "--cflags", flag, "my prog.c", *words)


def test_a_file_runs_with_its_arguments_and_pe_0_has_the_input(shell):
    done = shell.finish(run_program(shell, "", "--cflags", "-n $HOME"), "42")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.split("\n")) == ["0 1 0 -n $HOME", "1 -1 42 -n $HOME"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("return 3", 3, "main returned 3"),
        ("exit(-1)", 255, "line 13"),
        ("shmem_global_exit(7)", 7, "PE 1 called global_exit(7)"),
        ("assert(me == 0)", 134, "assert(me == 0) failed"),
        ("*(volatile int *)8 = 1", 139, "line 13"),
        ("not C", 1, "my prog.c does not compile"),
    ],
)
def test_the_status_is_that_of_a_process(shell, ending, status, words):
    done = shell.finish(run_program(shell, ending, "x"), "1")
    assert (done.returncode, done.stderr.count(words)) == (status, 1), done.stderr
    assert status == 1 or "1 -1 1 x" in done.stdout


@pytest.mark.slow
def test_an_old_file_in_latin_1_that_counts_on_posix_names_runs_with_its_names(shell):
    text = """/* Größe */\r
#include <shmem.h>\r
#include <time.h>\r
struct timespec began;\r
int main(void) {\r
    start_pes(0);\r
    /* é */ long *a = shmalloc(8), *b = shmalloc(16);\r
    shmem_long_p(b + 2, 1, 0);\r
}\r
"""
    (shell.folder / "old.c").write_bytes(text.encode("latin-1"))
    done = shell.call("run", "-n", 2, "--cflags", "-std=c99", "old.c")
    assert "past the end of `b`" in done.stderr and "line 8" in done.stderr


@pytest.mark.slow
def test_ctrl_c_ends_a_plain_loop(shell):
    process = run_program(shell, 'puts(""); for (;;)')
    process.stdin.write("1\n")
    process.stdin.flush()
    while not process.stdout.readline().startswith("1 "):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    done = shell.finish(process)
    assert done.returncode == 130 and "Killed" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_makefile_builds_a_program_that_runs_every_way(shell, compiler):
    for name, text in FILES.items():
        (shell.folder / name).write_text(text)
    shell.env["PGASLAB_CC"] = compiler
    made = shell.call(f"CC={sys.executable} -m pgaslab cc", command=["make"])
    assert (made.returncode, made.stderr) == (0, "")
    assert (shell.folder / "ring.d").read_text().startswith("ring.o: ring.c")

    def outcome(*words, **options):
        done = shell.call(*words, **options)
        return done.returncode, sorted(done.stdout.splitlines())

    assert outcome("run", "-np", 2, "./prog") == (0, ["0: 3", "1: 2"])
    checked = shell.call("run", "-n", 2, "--check", "prog", "racy")
    assert checked.returncode == 1 and "read of inbox at ring.c, line 6" in checked.stderr
    assert outcome("a", "b", command=["./prog"]) == (5, ["0: 2"])
    if compiler == "gcc":
        assert outcome("-n", 2, "./prog", command=[MPIEXEC]) == (0, ["0: 3", "1: 2"])


@pytest.mark.slow
def test_a_configure_scripts_probes_get_a_compilers_answers(shell):
    def probe(text, *words):
        (shell.folder / "conftest.c").write_text(text)
        return shell.call("cc", *words, "conftest.c")

    assert shell.call("cc", "--version").stdout == shell.call("--version", command=["cc"]).stdout
    assert "long" in probe("#include <shmem.h>\n", "-E").stdout
    calling = "char {0}(); int main(void) {{ return {0}(); }}".format
    assert probe(calling("shmem_init")).returncode == 0 and (shell.folder / "a.out").exists()
    missing = probe(calling("shmem_teleport"), "-o", "conftest")
    assert missing.returncode == 1 and missing.stderr.count("undefined reference") == 1
    assert not (shell.folder / "conftest").exists()
    assert "undefined reference to `main'" in probe("int x;").stderr


@pytest.mark.slow
def test_what_cannot_run_is_refused_with_its_cure(shell):
    (shell.folder / "heat.upc").touch()
    (shell.folder / "heat.f90").touch()
    for name, words in (
        (sys.executable, "Build it again with `pgaslab cc`"),
        ("heat.upc", "UPC's C dialect is not taken"),
        ("heat.f90", "Fortran is not taken"),
        ("absent.c", "cannot read 'absent.c'"),
    ):
        done = shell.call("run", "-n", 2, name)
        assert done.returncode and words in done.stderr and done.stderr.count("\n") == 1
