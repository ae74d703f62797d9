"""A crash names its line, and costs the PE only where the PE may have been damaged."""

import signal
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from pgaslab import PECrashError, PEError
from pgaslab.core import _core

pytestmark = [pytest.mark.linux, pytest.mark.slow]

CRASHES = """\
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
long x[4], *volatile nowhere; volatile int zero; void (*volatile nothing)(void);
int deeper(int n) { volatile char room[99] = {n}; return zero ? 0 : deeper(n + 1) + room[0]; }
int main(int argc, char **argv) {
    shmem_init();
    printf("last words"), x[3] = 5;
    switch (shmem_my_pe() ? atoi(argv[1]) : 0) {
    case 7: deeper(0); break;
    case 13: *nowhere = 1; break;
    case 14: memcpy(x, nowhere + (1L << 40), 30 + zero); break;
    case 15: shmem_long_put(x, nowhere + 1, 4, 0); break;
    case 16: x[0] = x[1] / zero; break;
    case 17: x[0] = *(long *)mmap(0, 8, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0); break;
    case 18: nothing(); break;
    case 19: nowhere[1L << 40] = 1; break;
    }
    shmem_finalize();
}
"""
NULL, STACK = "it used a null pointer", "its stack overflowed"
DIVISION, WILD = "it divided an integer by zero", "it used an address with no memory"


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    (folder / "crash.c").write_text(CRASHES)
    command = [sys.executable, "-m", "pgaslab"]
    subprocess.run([*command, "cc", "-O2", "crash.c", "-o", "crash"], cwd=folder, check=True)
    return [*command, "run", "-n", "2", str(folder / "crash")]


@pytest.mark.parametrize(
    ("line", "name", "words"),
    [
        (7, "SIGSEGV", ["line 7, in deeper", f"crashed with SIGSEGV: {STACK}"]),
        (14, "SIGSEGV", ["killed by SIGSEGV", f"crash.c, line 14: {WILD}"]),
        (15, "SIGSEGV", ["killed by SIGSEGV", f"crash.c, line 15: {NULL}"]),
        (16, "SIGFPE", ["line 16, in main", f"crashed with SIGFPE: {DIVISION}"]),
        (17, "SIGBUS", ["killed by SIGBUS", "crash.c, line 17."]),
    ],
)
def test_a_scripts_crash_has_its_pe_its_line_and_its_signals_status(crashing, line, name, words):
    done = subprocess.run([*crashing, str(line)], capture_output=True, text=True)
    assert [each for each in ["PE 1 ", *words] if each not in done.stderr] == [], done.stderr
    assert "last words" in done.stdout
    assert done.returncode == 128 + signal.Signals[name]


@pytest.mark.parametrize(("line", "cause"), [(7, STACK), (13, NULL), (16, DIVISION), (18, NULL)])
def test_a_crash_in_the_programs_own_code_spares_the_lab(lab, line, cause):
    lab.run("mine = me + 10")
    for _ in range(2):
        with pytest.raises(PEError, match=rf"(?s)PE 1 raised.*line {line}, in .*{cause}") as caught:
            lab.run(CRASHES, line, lang="c")
        assert caught.value.run.stdout[1] == "last words"
    assert lab.get("x", pe=1)[3] == 5
    assert lab.run("mine").values == [10, 11]


def test_so_does_one_in_a_function_for_python(lab):
    lab.run("long first(const long *a) {\n    return a[0];\n}", lang="c")
    with pytest.raises(PEError, match=rf"(?s)line 2, in first.*{NULL}"):
        lab.run("first(None)")
    assert lab.run("first(np.arange(7, 9))").values == [7, 7]


def test_a_child_that_crashes_dies_as_any_process_would(lab):
    text = """#include <stdio.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(void) {
        int status;
        if (!fork()) *(volatile int *)0 = 1;
        wait(&status);
        printf("%d", WTERMSIG(status));
    }"""
    assert lab.run(text, lang="c").stdout == [str(signal.SIGSEGV.value)] * 2


def test_a_wild_pointer_costs_the_pe_and_leaves_the_globals(labs):
    lab = labs(2)
    with pytest.raises(PECrashError, match=rf"PE 1 .*SIGSEGV.*, line 19: {WILD}"):
        lab.run(CRASHES, 19, lang="c")
    assert lab.get("x", pe=1)[3] == 5


def test_a_signals_handler_cannot_allocate_by_reading_a_threads_variable():
    """glibc's lookup may call `malloc`, and a tick that came inside `malloc` would hang the PE."""
    with open(_core.__file__, "rb") as file:
        names = {each.name for each in ELFFile(file).get_section_by_name(".dynsym").iter_symbols()}
    assert "sigaction" in names and "__tls_get_addr" not in names
