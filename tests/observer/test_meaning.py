"""Rewritten code does what the plain code does."""

import traceback
import warnings

import pytest

from pgaslab.observer.instrumented import code_for

PROGRAMS = {
    "order": """
r = []
def f(k, v=None):
    r.append(k)
    return k if v is None else v
class Box:
    def __getitem__(self, k): return f("get", 1)
    def __setitem__(self, k, v): r.append(("set", k, v))
    def __contains__(self, k): return f("in", 7)
    def __bool__(self): return f("bool", False)
    a = property(lambda self: f("a", 1), lambda self, v: r.append(v))
f(1, Box())[f(2) : f(3), ...] += f(4)
f(5, Box()).a **= f(6)
f(7, Box())[f(8)] = f(9, Box()).a = f(10)
r.append(f(11) in f(12, Box()))
r.append(f(13) < f(14) > f(15) < f(16))
if Box() and f(17): pass
if not (Box() or Box()): f(18)
while (Box() if r else 0) and 1: pass
f(19, max)(*f(20, [1]), f(21), **f(22, {}))
n = 1
def bump():
    global n
    n = 10
    return 1
n += bump()
r.append(n)
""",
    "classes": """
import dataclasses, enum, typing, collections
class A:
    "Its docstring."
    __hidden = 1
    size: int = 3
    size += 1
    def __init_subclass__(cls): cls.seen = super().__init_subclass__
    def grow(self):
        self.__hidden += 1
        return self.__hidden
class B(A):
    def grow(self): return super().grow() + 1, __class__.__name__
class Colour(enum.Enum):
    RED = enum.auto()
    BLUE = RED + 1
@dataclasses.dataclass
class Point:
    x: list[int]
    y: typing.ClassVar[int] = 2
Pair = collections.namedtuple("Pair", "a b")
r = B().grow(), A.__doc__, sorted(vars(A)), A.size, Point([1]), Pair.__module__
r += tuple(enumerate(map(str, Colour)))
""",
    "names": """
import sys
def f(a, /, *, b=1 + 1):
    c = [d for d in range(a) if (e := d)]
    del c[0]
    return sorted(locals()), sys._getframe().f_code.co_name, dir(), eval("a + b")
r = f(3), sorted(globals())
""",
    "annotations": """
from __future__ import annotations
def f(a: list[int] | None, *b: g(1)) -> 1 + 2:
    "Text."
x: dict[str, -1] = {}
r = f.__annotations__, f.__doc__, __annotations__
""",
    "generators": """
import asyncio
def inner():
    try:
        return (yield 1) + (yield 2)
    finally:
        r.append("closed")
def outer():
    box = [1]
    box[0] += yield from inner()
    yield box
r = []
g = outer()
r += [next(g), g.send(5), g.send(6)]
for a, b in zip(inner(), "xy"):
    break
async def count():
    for k in range(3):
        yield k, await asyncio.sleep(0, k) + 1
async def main():
    return [a * b async for a, b in count() if a]
r.append(asyncio.run(main()))
""",
    "match": """
def f(v):
    match v:
        case -1 | 1 + 2j: return "number"
        case [a, *b] if b[0] > 0: return a
        case {"k": int(n)}: return n
r = [f(v) for v in (-1, [3, 4], [3, 0], {"k": 2})]
""",
    "formats": """
w = 6
r = f"{w=} {w + 1:{w}.{w - 4}f} {'a'!r:>{w}}", "%d %s" % (w, [w]), (1, 2)[-1], "ab" * 2
""",
    "unpacking": """
def pairs():
    yield 1, 2
    yield [3, 4]
(a, b), [c, *d] = pairs()
e = f, g = 5, 6
r = a, b, c, d, e, f, g, [(h, i) for h, (i, *_) in {1: "xy"}.items()]
""",
    "proxies": """
class Proxy:
    def __getattr__(self, name): raise KeyError(name)
    def __call__(self, v): return v
r = Proxy()(1), list(map(Proxy(), [2])), sorted([3], key=Proxy()), Proxy() == Proxy()
""",
    "deep recursion": "def f(n): return n and f(n - 1) + 1\nr = f(700)",
    "a warning": "import warnings\ndef f(): warnings.warn('old', stacklevel=2)\n\nr = f()",
    "a bad operand": "def f(x):\n    return (x\n        + 'a')\nf(1)",
    "a bad index": "x = [1]\nx[\n  2\n] += 1",
    "a bad item": "(1,)[0] += 1",
    "a bad attribute": "x = 1\nx.y += 1",
    "a read-only attribute": "x = 1\nx.real = 1",
    "a bad callee": "x = 1\nx(2)",
    "a bad star": "x = 1\nlen(*x)",
    "a bad chain": "('a'\n  .upper()\n  .split(1)\n  .pop())",
    "a bad unpacking": "for a, b in [(1, 2),\n  3]:\n    pass",
    "too many values": "(a, b), c = iter([(1, 2), 3, 4])",
    "an unbound name": "def f():\n    n += 1\nf()",
    "a failed assertion": "x = 0\nassert x, f'{x} is nothing'",
}


def ending(code):
    names = {"__name__": "__main__"}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            exec(code, names)
        except Exception as error:
            return traceback.format_exception(error)
    return repr(names["r"]), [(w.filename, w.lineno, str(w.message)) for w in caught]


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_warnings_and_tracebacks_are_the_same(watching, name):
    code = watching.compile(PROGRAMS[name])
    expected = ending(code)
    fails = name.startswith(("a bad", "a read", "a failed", "an ", "too "))
    assert isinstance(expected, list) == fails, expected
    assert ending(code_for(code)) == expected
    assert [line for _, line in watching.misses] == ([6] if name == "names" else [])
