"""What is read from a shared object, against its source and against what C itself says."""

import ctypes
import linecache
import pickle
import subprocess

import numpy as np
import pytest

from pgaslab import dwarf
from pgaslab.dwarf import flags, source

pytestmark = [pytest.mark.linux, pytest.mark.slow]

HEADER = """\
#ifdef __clang__
__attribute__((nomerge))
#endif
long mark(int line);
static inline void in_header(void) { mark(-__LINE__); }
"""
MAIN = """\
#include <complex.h>
#include <stdlib.h>
#include "part.h"
#define TWICE() do { mark(__LINE__); mark(__LINE__); } while (0)
typedef struct node { char tag; double at[3]; struct node *next; unsigned bits : 3;
                      union { char less; short inner; }; } node;
node nodes[2][3] = {[1][2] = {'x', {1, 2, 3}, 0, 1, {.inner = 7}}};
volatile long flag = -5;
double complex z = 1 + 2 * I;
enum colour { RED, BLUE } colour = BLUE;
const int fixed = 3;
static int count = 1;
int *counts(int which) { static int count = 2; return which ? &count : 0; }
int *count_of_file(void) { return &count; }
static void last(void) { mark(__LINE__); }
__attribute__((noinline)) void tail(void) { mark(__LINE__); }
double scale(const double *restrict x, size_t n, float by, node *to, ...) { return x[n] * by; }
void run(int side) {
    TWICE();
    last();
    tail();
    in_header();
    if (side) mark(__LINE__);
    else
        mark(__LINE__);
}
void *made(size_t n) { void *p = malloc(n); /* q = malloc(1); */ return p; }
void allocate(node *to, long **out) {
    int *a = malloc(4), *b = (int *)calloc(1, 4);
    double (*rows)[4] = malloc(
        64);
    to[1].next->next = made(8);
    *out = made(8);
    mark(a < b && rows);
}
"""
OTHER = """\
static int count = 3;
int *count_of_other(void) { return &count; }
long marks[32][2], marked;
long mark(int line) {
    marks[marked][0] = line;
    marks[marked][1] = (long)__builtin_return_address(0);
    return marked++;
}
"""
BUILDS = [(cc, *how) for cc in ("gcc", "clang") for how in (("-O2", 5), ("-O2", 4), ("-O0", 5))]


@pytest.fixture(scope="module", params=BUILDS, ids=str)
def built(request, tmp_path_factory):
    cc, level, version = request.param
    folder = tmp_path_factory.mktemp("dwarf")
    for name, text in {"part.h": HEADER, "main.c": MAIN, "other.c": OTHER}.items():
        (folder / name).write_text(text)
    ours = flags.compile_flags(cc == "clang", False)
    command = [cc, level, f"-gdwarf-{version}", *ours, "-shared", "-fPIC", "main.c", "other.c"]
    subprocess.run([*command, "-o", "it.so"], cwd=folder, check=True)
    info, library = pickle.loads(pickle.dumps(dwarf.read(folder / "it.so"))), folder / "it.so"
    loaded = ctypes.CDLL(library)
    flag = next(each for each in info.variables if each.name == "flag")
    return (
        info,
        ctypes.addressof(ctypes.c_long.in_dll(loaded, "flag")) - flag.address,
        loaded,
        folder,
    )


def values(info, base):
    return {
        each.name: np.frombuffer(
            ctypes.string_at(base + each.address, each.nbytes), each.dtype
        ).reshape(each.shape)
        for each in info.variables
    }


def test_variables_have_their_names_types_and_values(built):
    held = values(*built[:2])
    assert set(held) == {
        *("nodes", "flag", "z", "colour", "marks", "marked", "fixed"),
        *("main.c::count", "counts::count", "other.c::count"),
    }
    assert (held["flag"], held["z"], held["colour"]) == (-5, 1 + 2j, 1)
    assert [held[f"{scope}::count"] for scope in ("main.c", "counts", "other.c")] == [1, 2, 3]
    node = held["nodes"][1, 2]
    assert (node["tag"], node["at"].tolist(), node["inner"]) == (ord("x"), [1, 2, 3], 7)


def test_each_call_returns_to_its_own_line(built):
    info, base, loaded, folder = built
    loaded.run(0), loaded.run(1)
    held = values(info, base)
    assert held["marked"] == 12
    for line, address in held["marks"][:12].tolist():
        site = info.lines.at(address - base - 1)[0]
        assert site[:2] == (str(folder / ("main.c" if line > 0 else "part.h")), abs(line))
    assert info.lines.at(0) == info.lines.at(1 << 40) == ()


def test_functions_have_their_signatures(built):
    functions = built[0].functions
    scale = functions["scale"]
    x, n, by, to = (held for _, held in scale.parameters)
    assert (scale.returns.dtype, scale.variadic, n.dtype, by.dtype) == ("f8", True, "u8", "f4")
    assert (x.spelling, x.target.dtype, x.target.const) == ("const double *", "f8", True)
    assert to.target.dtype.names == ("tag", "at", "next", "inner")
    assert functions["run"].returns.dtype is None and "last" not in functions


def test_the_result_of_a_call_has_the_name_and_type_of_its_pointer(built):
    info, file = built[0], str(built[3] / "main.c")
    found = {
        line: [(p.name, p.target.spelling.removesuffix(" int"), p.returns) for p in pointers]
        for (name, line), pointers in info.pointers.items()
        if name == file
    }
    assert found == {
        27: [("p", "void", True)],
        29: [("a", "int", False), ("b", "int", False)],
        30: [("rows", "double[4]", False)],
        31: [("rows", "double[4]", False)],
        32: [("to[1].next->next", "struct node", False)],
        33: [("*out", "long", False)],
    }
    assert info.unobserved == ["main.c", "other.c"]


def test_the_branches_and_loops_around_a_line(monkeypatch):
    text = """\
int main(void) {
    for (int k = 0; k < n; k++)
        if (f(k) == ')') { a(); /* } */
        } else if (k)
            b();
    if (g() == 0) c();
    d();
}
"""
    monkeypatch.setitem(linecache.cache, "<c>", (0, None, text.splitlines(True), "<c>"))
    loop = ("for (int k = 0; k < n; k++)", False)
    assert source.enclosing("<c>", 3) == [("if (f(k) == ')')", False), loop]
    assert source.enclosing("<c>", 5) == [("if (k)", False), ("if (f(k) == ')')", True), loop]
    assert source.enclosing("<c>", 6) == [("if (g() == 0)", False)]
    assert source.enclosing("<c>", 7) == []
