"""The functions of a C cell with no `main`, called from Python."""

import pytest

import pgaslab

pytestmark = [pytest.mark.linux, pytest.mark.slow]

KERNELS = """#include <assert.h>
#include <complex.h>
#include <shmem.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
struct body { char kind; double at[2]; };
static int hidden(void) { return 1; }
void axpy(size_t n, double a, const double *x, double *y) { while (n--) y[n] += a * x[n]; }
double many(int8_t a, float b, uint64_t c, double d, short e, long f, int g, int h, int i, bool j) {
    return a + b + (c >> 60) + d + e + f + g + h + i + j + hidden();
}
float complex turn(float complex z) { return z * I; }
int corner(int rows, int a[][3]) { return a[rows - 1][2]; }
double second(const struct body *bodies) { return bodies[1].at[1]; }
const char *rest(const char *text, char from) { while (*text != from) text++; return text; }
long *make(long value) { long *kept = malloc(8); *kept = value; return kept; }
long take(long *kept) { return kept ? *kept : -1; }
double by_value(struct body body) { return body.at[0]; }
void say(int lambda) { printf("<%d>", lambda); }
void positive(int k) {
    assert(k > 0);
}
void pass_on(long *to, long value) {
    shmem_long_p(to, value, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_barrier_all();
}
int size(shmem_team_t team) { return shmem_team_n_pes(team); }
int size_of(shmem_ctx_t ctx) { shmem_team_t t; shmem_ctx_get_team(ctx, &t); return size(t); }
#define FOUR 4u
void scale(double a[], int n) { for (int k = 0; k < n; k++) a[k] *= 2; }
double last(int n, const double a[n + 1]) { return a[n]; }
double fourth(const double a[static FOUR]) { return a[3]; }
double cell(int n, int m, double a[restrict n][m]) { return a[n - 1][m - 1]; }
void fetch(double *to, double *from, int n) { shmem_double_get(to, from, n, 0); }
void one_by_one(double *to, double *from, int n) { for (; n--; to++) fetch(to, from, 1); }
void column(double *a, int n) { for (int k = 0; k < n; k++) a[4 * k + 3] = 1; }
void both(double *a, double *b, int n) { scale(a, n), scale(b, n); }
void with_its_own(double *a) { double *b = shmem_calloc(8, 8); both(a, b, 8), shmem_free(b); }
"""


@pytest.fixture(scope="module", params=["gcc", "clang"])
def lab(labs, request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", request.param)
        labs(2).run(KERNELS, lang="c")
    return labs(2)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("y = np.ones(3); axpy(3, 2, np.arange(3.0), y=y); y.tolist()", [1, 3, 5]),
        ("many(-128, 0.5, 2**64 - 1, 0.25, -3, 2**40, 1, 2, np.int8(3), True)", 2**40 - 107.25),
        ("turn(1 + 2j)", -2 + 1j),
        ("corner(2, np.arange(6, dtype='i4').reshape(2, 3))", 5),
        ("second(np.array([(0, (1, 2)), (0, (3, 4))], np.dtype('i1, 2f8', align=True)))", 4),
        ("rest('héllo', 'l')", "llo"),
        ("take(make(9)), take(None)", (9, -1)),
        ("size(shmem.TEAM_WORLD), size(shmem.TEAM_INVALID)", (2, -1)),
        ("size_of(shmem.TEAM_WORLD.split_2d(1)[0].create_ctx())", 1),
        ("last(2, np.arange(3.0)), fourth(np.arange(5.0))", (2, 3)),
        ("cell(2, 3, np.arange(9.0).reshape(3, 3)), cell(2, 3, np.arange(6.0))", (5, 5)),
        ("repr(last)", "<C function double last(int n, const double a[n + 1])>"),
        ("'hidden' in globals()", False),
        ("repr(corner)", "<C function int corner(int rows, int (*a)[3])>"),
    ],
)
def test_arguments_and_results_cross_unchanged(lab, code, value):
    assert lab.run(code).values == [value] * 2


@pytest.mark.parametrize(
    ("code", "error"),
    [
        (
            "axpy(1, 1, np.ones(1), np.ones(1, 'f4'))",
            r"`double \*y` takes an array of float64, not",
        ),
        ("axpy(1, 1, np.ones(1), np.ones(1, '>f8'))", "not of >f8"),
        ("axpy(1, 1, [1.0], np.ones(1))", "takes a NumPy array of float64, or None, not a list"),
        ("axpy(1, 1, np.ones(4)[::2], np.ones(1))", "takes a contiguous array"),
        ("axpy(1, 1, np.ones((2, 3)).T, np.ones(1))", "in C order"),
        ("axpy(1, 1, np.zeros(17, 'u1')[1:].view('f8'), np.ones(1))", "aligned"),
        ("axpy(1, 1, *[np.frombuffer(bytes(8))] * 2)", r"`double \*y` may be written"),
        ("axpy(1, 1, upc.shared(4), None)", r"Pass its `\.local`"),
        ("axpy(-1, 1, None, None)", "OverflowError: .* holds 0 to 18446744073709551615, not -1"),
        ("axpy(1.0, 1, None, None)", "takes an integer, not 1.0"),
        ("axpy(1, 1j, None, None)", "takes a real number"),
        ("axpy(1)", "missing a required argument: 'a'"),
        ("many(128, *[0] * 9)", "holds -128 to 127"),
        ("many(0, 1e40, *[0] * 8)", "cannot hold 1e"),
        ("corner(1, np.zeros((3, 2), 'i4'))", r"shape \(3, 2\)"),
        ("second(np.zeros(2, 'i1, 2f8'))", "takes an array of"),
        ("last(3, np.ones(3))", r"a\[n \+ 1\]` takes 4 elements in this call, and the array has 3"),
        ("fourth(np.ones(3))", "takes 4 elements"),
        ("fourth(memoryview(np.ones(3)))", "takes 4 elements"),
        ("fourth(None)", "takes an array, not None"),
        ("cell(3, 3, np.ones((2, 3)))", "takes 9 elements"),
        ("cell(2, 2, np.ones((2, 3)))", r"rows of \[2\] in this call"),
        ("fetch(np.ones(3), shmem.zeros(9), 4)", "dest goes past .* `to`: .* 3, and there are 3"),
        ("one_by_one(np.ones(5), shmem.zeros(1), 6)", "element 5, and there are 5"),
        ("by_value(1)", "cannot be passed by value"),
        ("positive(0)", r"(?s)line 1.*line 23.*assert\(k > 0\) failed"),
        ("pass_on(np.zeros(1, 'i8'), 1)", "(?s)line 26.*not symmetric"),
    ],
)
def test_a_wrong_call_is_refused(lab, code, error):
    with pytest.raises(pgaslab.PEError, match=error):
        lab.run(code)


def test_the_library_works_on_pythons_arrays_and_after_a_program(lab):
    lab.run("#include <shmem.h>\nint main(void) { shmem_init(); shmem_finalize(); }", lang="c")
    run = lab.run("x = shmem.zeros(3, 'i8'); pass_on(x[1:], 5 + me); x.tolist()")
    assert run.values == [[0, 6, 0], [0, 5, 0]]
    assert run.traffic.tolist() == [[0, 8], [8, 0]]


def test_output_keeps_its_order(lab):
    assert lab.run("print(1, end=''); say(lambda_=2); print(3)").stdout == ["1<2>3\n"] * 2


def test_a_checked_run_sees_inside_a_function(lab):
    code = "x = shmem.zeros(1); shmem.p(x, 1, 1 - me); axpy(1, 1, np.ones(1), x)"
    assert any(10 in each.lines for each in lab.run(code, check=True).findings)


#: Two symmetric arrays, of which the second begins where the first ends.
NEIGHBOURS = """made = [shmem.zeros(8) for _ in range(40)]
x, y = next(p for p in zip(made, made[1:]) if p[1].ctypes.data - p[0].ctypes.data == 64)"""


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("scale(np.ones(5), 6)", "(?s)line 32.*reads past the end .* `a`: it reaches element 5"),
        ("scale(np.ones(5)[3:], 3)", "element 2, and there are 2"),
        ("column(np.ones(8), 3)", "writes past the end .* element 11, and there are 8"),
        (f"{NEIGHBOURS}; scale(x, 9)", "past the end .* element 8, and there are 8"),
    ],
)
def test_a_checked_run_stops_a_function_at_the_end_of_an_array(lab, code, error):
    with pytest.raises(pgaslab.PEError, match=error):
        lab.run(code, check=True)


def test_a_function_may_go_from_one_array_to_the_next_or_beyond_a_view(lab):
    code = f"""{NEIGHBOURS}
own = np.ones(4)
both(x, y, 8), with_its_own(y), scale(own[:1], 4), scale(np.ones(0), 0)
own.tolist()"""
    run = lab.run(code, check=True)
    assert (run.values, run.findings) == ([[2] * 4] * 2, [])


def test_an_overloaded_function_is_refused_and_the_others_work(labs):
    lab = labs(2)
    text = "int f(int) { return 1; } int f(double) { return 2; } void bump(long &k) { k++; }"
    lab.run(text, lang="c++")
    assert lab.run("k = np.ones(1, 'i8'); bump(k); int(k[0])").values == [2, 2]
    with pytest.raises(pgaslab.PEError, match="f: it is overloaded"):
        lab.run("f(1)")


def test_a_cells_block_outlasts_a_program(labs):
    lab = labs(2)
    text = """#include <shmem.h>
    long *kept;
    void keep(void) { kept = shmem_malloc(8), *kept = 7; }
    long back(void) { long value = shmem_long_g(kept, 0); shmem_free(kept); return value; }"""
    lab.run(text, lang="c")
    lab.run("keep()")
    lab.run("#include <shmem.h>\nint main(void) { shmem_init(); shmem_malloc(8); }", lang="c")
    assert lab.run("back()").values == [7, 7]


def test_a_cell_keeps_its_globals_until_it_is_replaced(labs):
    lab, held = labs(2), []
    for step in (1, 10, 100):
        lab.run(f"long total; long count(void) {{ return total += {step}; }}", lang="c")
        assert lab.run("count(), count()").values == [(step, 2 * step)] * 2
        assert lab.get("total").tolist() == [2 * step] * 2
        held.append((len(lab.heap()), lab.run("len(__import__('os').listdir('/dev/fd'))").values))
    assert held[0] == held[2]
