"""`shmem.h` and its library: every routine, from each language and in each kind of run."""

import re
import subprocess
from pathlib import Path

import pytest

from pgaslab.records import Compare
from pgaslab.shmem import from_c

pytestmark = [pytest.mark.linux, pytest.mark.slow]

EVERY_ROUTINE = Path(__file__).with_name("every_routine.c")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{from_c.INCLUDE}"]
OLD_PROGRAM = """#include <mpp/shmem.h>
#include <shmemx.h>
#include <pshmem.h>
static long pSync[_SHMEM_BCAST_SYNC_SIZE] = {_SHMEM_SYNC_VALUE}, word;
static shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
int main(void) {
    start_pes(0);
    shmem_ctx_long_p(ctx, &word, 1, _my_pe());
    shmem_wait_until(&word, _SHMEM_CMP_EQ, 1);
    shmem_sync(0, 0, _num_pes(), pSync);
    shmem_global_exit(shmem_team_my_pe(SHMEM_TEAM_INVALID));
}
"""


def symbols(path, *options):
    listed = subprocess.check_output(["nm", "-j", *options, path], text=True).split()
    return {name for name in listed if re.match("p?(shm|shf|shr|start_pes|_my_pe|_num_pes)", name)}


@pytest.fixture(scope="module")
def every_routine(tmp_path_factory):
    """The program, compiled once, with its `main` renamed."""
    made = tmp_path_factory.mktemp("library") / "every.o"
    flags = ["-fPIC", "-g1", "-Dmain=every_routine", f"-I{from_c.INCLUDE}"]
    subprocess.run(["gcc", *flags, "-c", EVERY_ROUTINE, "-o", made], check=True)
    return made


def run_every_routine(lab, made, **options):
    text = "int every_routine(void); int main(void) { every_routine(); }"
    run = lab.run(text, lang="c", cflags=[made], timeout=100, **options)
    assert run.stdout == [f"PE {pe} is done\n" for pe in range(lab.n)]
    return run


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("standard", ["c89", "c99", "c11", "c17", "c++98", "c++20"])
def test_the_headers_compile_without_a_warning(compiler, standard):
    language = "c++" if "+" in standard else "c"
    # A program's macros may have the names that the standard gives to parameters.
    macros = [f"-D{name}=1" for name in ("dest", "source", "size", "pe", "npes", "value", "team")]
    words = [compiler, f"-std={standard}", *STRICT, *macros, "-fsyntax-only", "-x", language, "-"]
    done = subprocess.run(words, input=OLD_PROGRAM, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("call", ["shmem_put(&pair, &pair, 1, 0)", "shmem_atomic_inc(&real, 0)"])
def test_a_generic_name_refuses_a_type_that_the_standard_does_not_give_it(call):
    text = f"#include <shmem.h>\nstruct {{int a, b;}} pair; double real; void f(void) {{ {call}; }}"
    words = ["gcc", f"-I{from_c.INCLUDE}", "-fsyntax-only", "-x", "c", "-"]
    done = subprocess.run(words, input=text, capture_output=True, text=True)
    assert done.returncode and "_Generic" in done.stderr


def test_the_headers_comparisons_are_the_cores():
    found = re.findall(r"#define SHMEM_CMP_(\w+) (\d)", (from_c.INCLUDE / "shmem.h").read_text())
    assert {name: int(value) for name, value in found} == Compare.__members__


def test_the_program_calls_all_that_the_library_has(every_routine):
    called = symbols(every_routine, "-u")
    assert symbols(from_c.LIBRARY, "-D") == called | {f"p{name}" for name in called}


@pytest.mark.parametrize("options", [{}, {"trace": False}, {"shake": 1}], ids=str)
def test_every_routine_does_what_the_standard_says(labs, every_routine, options):
    run_every_routine(labs(3), every_routine, **options)


def test_every_routine_works_through_a_transport(jobs, every_routine):
    run_every_routine(jobs.emulated(2, "latency=20us"), every_routine, trace=False)


def test_repeated_calls_move_and_count_the_same_traced_or_not(labs):
    text = """#include <shmem.h>
    #include <stdio.h>
    long words[100], copies[100], total;
    int main(void) {
        shmem_init();
        long me = shmem_my_pe(), sum = 0, olds = 0;
        for (int k = 0; k < 100; k++) {
            shmem_long_p(&words[k], k + me, 1 - me);
            shmem_quiet();
            olds += shmem_long_atomic_fetch_add(&total, 2, 1 - me);
            shmem_barrier_all();
            olds += shmem_long_atomic_compare_swap(&words[k], k + me, k * k, 1 - me);
            shmem_long_get(&copies[k], &words[k], 1, 1 - me);
            sum += shmem_long_g(&words[k], 1 - me) + copies[k];
        }
        printf("%ld %ld", sum, olds - 100 * me);
        shmem_finalize();
    }"""
    for trace in (True, False):
        run = labs(2).run(text, lang="c", trace=trace, timeout=30)
        assert run.stdout == [f"{2 * sum(k * k for k in range(100))} {3 * 4950}"] * 2
        assert run.traffic.tolist() == [[0, 4000], [4000, 0]]


def test_the_generic_names_are_overloads_in_cxx(labs):
    text = """#include <shmem.h>
    #include <iostream>
    template <class T> T passed(T value) {
        static T box, total;
        shmem_p(SHMEM_CTX_DEFAULT, &box, value, 1 - shmem_my_pe());
        shmem_barrier_all();
        shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &box, 1);
        shmem_sync(SHMEM_TEAM_WORLD);
        return total + box;
    }
    int main() {
        shmem_init();
        short whole = passed<short>(shmem_my_pe() + 1);
        std::cout << whole << " " << passed(0.25 + shmem_my_pe()) << std::endl;
        shmem_finalize();
    }"""
    assert labs(2).run(text, lang="c++").stdout == ["5 2.75\n", "4 1.75\n"]


def test_a_new_block_holds_nothing_of_an_earlier_programs(labs):
    text = """#include <shmem.h>
    #include <stdio.h>
    int main(void) {
        shmem_init();
        long *block = shmem_malloc(8);
        printf("%ld", *block);
        *block = 5;
    }"""
    assert [labs(2).run(text, lang="c").stdout for _ in range(4)] == [["0", "0"]] * 4


def test_a_tool_can_replace_a_routine_and_still_reach_it(labs):
    text = """#include <pshmem.h>
    #include <stdio.h>
    int shmem_my_pe(void) { return 10 + pshmem_my_pe(); }
    int main(void) { shmem_init(); printf("%d", shmem_my_pe()); shmem_finalize(); }"""
    assert labs(2).run(text, lang="c").stdout == ["10", "11"]
