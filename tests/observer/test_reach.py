"""Whose code is rewritten, and what is reported as unseen."""

import ast
import ctypes
import pickle
import sys
from contextlib import contextmanager

import cloudpickle
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgaslab import observer

EARLIER = """
import contextlib, dataclasses, functools, threading
from concurrent.futures import ThreadPoolExecutor
def plain(): return x[0]
first, second = (lambda: x[1]), (lambda: x[2])
def enclosing(k): return lambda: x[k]
closure = enclosing(3)
class Grid:
    def __init__(self, data): self.data = data
    def __getitem__(self, k): return self.data[k]
    def __add__(self, other): return other[6]
    corner = property(lambda self: self.data[5])
@functools.cache
def cached(k): return x[k]
@contextlib.contextmanager
def managed(array): yield array[8]
@dataclasses.dataclass
class Holder:
    data: object
def started():
    while True: yield x[20]
running = started()
"""
LATER = """
plain(), second(), closure(), Grid(x)[4], Grid(x).corner, Grid(x) + x, cached(7), Holder(x)
with managed(x): pass
sorted([9, 10], key=lambda k: x[k])
thread = threading.Thread(target=lambda a: a[11], args=(x,))
thread.start(), thread.join()
with ThreadPoolExecutor(1) as pool: pool.submit(x[12:13].sum).result()
str(Holder(x[13:14])), any(x[14:])
def made(): return x[21]
"""


@contextmanager
def checked(sink):
    with observer.observing():
        sink.checking = True
        yield
    sink.checking = False


def test_earlier_functions_are_seen_whoever_calls_them_and_are_restored_afterwards(sink):
    sink.pool[15] = 1
    names = sink.run(EARLIER, {"x": sink.pool, "__name__": "__main__"})
    code = names["plain"].__code__
    with checked(sink):
        sink.run(LATER, names)
        assert (sink.words(sink.reads), sink.misses) == ({0, *range(2, 16)}, [])
        sink.run("for _ in running: break\nnext(running)", names)
        reason = "the generator started() was started before this run"
        assert [each for each, _ in sink.misses] == [reason, reason]
    assert sink.misses[-1][0].startswith("a second thread")
    assert names["plain"].__code__ is code
    assert names["made"].__code__.co_consts == (lambda: sink[21]).__code__.co_consts
    assert pickle.loads(cloudpickle.dumps(names["made"]))() == 0


def test_modules_are_seen_and_one_that_was_edited_is_reported_as_unseen(
    sink, tmp_path, monkeypatch
):
    for name in ("early", "late", "edited"):
        text = "import numpy\ndef get(x): return x[0] + 1\nclass A:\n  __neg__ = lambda a: a.x[1]\n"
        (tmp_path / f"observed_{name}.py").write_text(text)
        monkeypatch.setitem(sys.modules, f"observed_{name}", None)
        del sys.modules[f"observed_{name}"]
    monkeypatch.syspath_prepend(tmp_path)
    names = sink.run("import observed_early as early, observed_edited as edited", {"x": sink.pool})
    (tmp_path / "observed_edited.py").write_text(text.replace("+", "-"))
    text = """
import observed_late as late
a = late.A(); a.x = x; -a
early.get(x[2:])
r = edited.get(x[3:])
"""
    with checked(sink):
        sink.run(text, names)
    assert (sink.words(sink.reads), names["r"]) == ({1, 2}, 1)
    assert sink.misses == [("the source of get() is missing, or has changed since", 5)]
    assert type(names["late"].__loader__) is type(names["early"].__loader__)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("import ctypes; ctypes.memset(x.ctypes, 0, 8)", "ctypes"),
        ("import ctypes; ctypes.memset(x.ctypes.data, 0, 8)", "ctypes"),
        ("import ctypes; x.ctypes.data_as(ctypes.c_void_p)", "data_as"),
        ("import ctypes; ctypes.c_double.from_buffer(x)", "from_buffer"),
        ("exec('x[0] = 1')", "exec"),
        ("import timeit; timeit.timeit('x[0]', number=1, globals=globals())", "timeit"),
        ("import difflib; difflib.SequenceMatcher(None, [x], [])", "SequenceMatcher"),
        ("import struct; struct.pack_into('d', x, 0, 1.0)", "struct.pack_into"),
        ("[x[:1]] == [x[1:2]]", "compared"),
        ("np.empty(1, object)[0] = x", "objects"),
        ("np.fromfunction(lambda i: x, (1,))", "returned to numpy"),
        ("np.nditer(x)", "nditer"),
        ("import difflib; difflib.SequenceMatcher(None, [(k,) for k in range(2000)] + [x])", "Seq"),
        ("import difflib; difflib.SequenceMatcher(None, [[[[[[[[[[[[x]]]]]]]]]]]])", "Seq"),
        ("import _thread; _thread.start_new_thread(int, ())", "a second thread"),
        ("from scipy.linalg import blas; blas.daxpy(x, x)", "daxpy"),
        ("from scipy import sparse; sparse.csr_array((x, [0] * 48, [0, 48]))", "csr_array"),
        ("class A:\n  __array__ = lambda *_, **k: x\na = A(); a.x = x; np.array(a)", "class A"),
    ],
)
def test_what_cannot_be_seen_is_reported(watching, text, named):
    watching.run(text, {"x": watching.pool, "np": np, "__name__": "__main__"})
    reason, line = watching.misses[0]
    assert named in reason and line == text.count("\n") + 1


@pytest.mark.parametrize(
    "text", ["matrix @ np.ones(1)", "matrix.sum()", "series + 1", "series[0]", "np.sum(series)",
             "str(series)", "pointer[0] = 1"]
)  # fmt: skip
def test_a_librarys_object_that_got_the_memory_earlier_is_reported_as_unseen(watching, text):
    for x, count in ((np.zeros(48), 0), (watching.pool, 1)):
        names = {
            "matrix": sparse.csr_array((x, [0] * 48, [0, 48])),
            "series": pd.Series(x, copy=False),
            "pointer": x.ctypes.data_as(ctypes.POINTER(ctypes.c_double)),
        }
        watching.run(text, names | {"np": np})
        assert len(set(watching.misses)) == count


def test_memory_far_inside_a_librarys_object_is_reported_as_unseen(watching):
    graph = nx.path_graph(500)
    watching.run("graph[0], graph[1]", {"graph": graph.copy()})
    assert watching.misses == []
    graph.nodes[250]["data"] = watching.pool
    watching.run("graph[0]", {"graph": graph})
    assert "this Graph has symmetric memory" in watching.misses[0][0]


def test_an_array_behind_many_others_or_in_a_cycle_is_read(watching):
    text = "np.sum([[0.0]] * 2000 + [x[3:4]])\nring = [x[5:6]]\nring.append(ring)\nstr(ring)"
    watching.run(text, {"x": watching.pool, "np": np})
    assert (watching.words(watching.reads), watching.misses) == ({3, 5}, [])


EDITS = [
    ("x[0] + 1", "x[0] + 2"), ("x[0] + 1", "x[0] - 1"), ("x[0] + 1", "x[1] + 1"),
    ("-(x[0] + 1)", "+(x[0] + 1)"), ("(x[0], 1)", "[x[0], 1]"), ("x[0] or  3", "x[0] and 3"),
    ("1 if x is     None else 2", "1 if x is not None else 2"), ("x[0] < 1", "x[0] > 1"),
    ("[k + 1 for k in (0, 1)]", "[k + 2 for k in (0, 1)]"), ("(lambda: 1)()", "(lambda: 2)()"),
    ("x[1:2].shape", "x[1:3].shape"), ("f'{x[0]!r}'", "f'{x[0]!s}'"),
]  # fmt: skip


def test_an_edited_file_never_runs_in_place_of_the_imported_function(sink, tmp_path):
    path = tmp_path / "edited.py"
    before, after = (
        "".join(f"def f{k}(x): return {pair[side]}\n" for k, pair in enumerate(EDITS))
        for side in (0, 1)
    )
    sink.pool[1] = 5
    names = {"x": sink.pool, "__name__": "__main__"}
    exec(compile(before, path, "exec"), names)
    path.write_text(after)
    text = f"results = [{', '.join(f'f{k}(x)' for k in range(len(EDITS)))}]"
    expected = sink.run(text, names)["results"]
    with checked(sink):
        assert sink.run(text, names)["results"] == expected
    for k in range(len(EDITS)):
        assert any(reason.startswith(f"the source of f{k}()") for reason, _ in sink.misses)


def test_a_function_that_ipython_compiled_apart_from_its_imports_is_seen(sink):
    text = "import numpy as np\ndef total(x): return np.sum(x[:2])"
    file, names = sink.compile(text).co_filename, {"x": sink.pool, "__name__": "__main__"}
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)
    with checked(sink):
        sink.run("total(x)", names)
    assert (sink.words(sink.reads), sink.misses) == ({0, 1}, [])


def test_foreign_code_is_not_reported_while_it_has_only_private_memory(watching):
    text = """
import ctypes, difflib, heapq, queue, time
p = np.zeros(4)
ctypes.memset(p.ctypes.data, 0, 8), difflib.SequenceMatcher(None, [p], []), np.nditer(p)
print(hex(x.ctypes.data), time.time())
heapq.heappush([], (1, x)), queue.Queue().put(x), [].append(x), dict(a=x), ValueError(x)
"""
    watching.run(text, {"x": watching.pool, "np": np})
    assert (watching.log, watching.misses) == ([], [])
