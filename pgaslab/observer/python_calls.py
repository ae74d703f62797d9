"""What the built-in functions and the standard library do with an array.

A function is listed as `module.name`, a method as `class.name`, and a whole module as `module.*`.
"""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.core import _hooks
from pgaslab.core._hooks import Attention
from pgaslab.observer import elements
from pgaslab.observer.call import Call
from pgaslab.observer.subscripts import fetching, storing_in

Rule = Callable[[Call], None]
_SEQUENCES: tuple[type[Any], ...] = (list, tuple, deque, type({}.values()))
_rules: dict[str, tuple[Attention, Rule]] = {}


def _rule(names: str, attention: Attention = Attention.CONTAINERS) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        for group in names.split(";"):
            owner, *members = group.split()
            _rules.update({f"{owner}.{member}": (attention, rule) for member in members})
        return rule

    return enter


def rule_for(owner: str, name: str) -> tuple[Attention, Rule] | None:
    return _rules.get(f"{owner}.{name}") or _rules.get(f"{owner}.*")


@_rule(
    """builtins len id type isinstance issubclass hasattr getattr delattr callable super locals
    globals vars dir hash memoryview slice object property classmethod staticmethod help
    breakpoint __import__; list *; dict *; tuple *; set *; deque *; OrderedDict *; defaultdict *;
    object *; BaseException *; atexit *;
    Queue *; SimpleQueue *; generator *; types *; typing *; weakref *;
    gc *; inspect *; dataclasses replace field fields; contextlib *; ExitStack *; Future *;
    sys getsizeof getrefcount; functools partial wraps update_wrapper; operator is_ is_not;
    heapq heappush heappop heappushpop heapreplace; itertools repeat;
    memoryview cast release toreadonly __len__ __enter__ __exit__""",
    Attention.NEVER,
)
def _keeps(call: Call) -> None:
    """It only keeps its arguments, or looks at what they are."""


@_rule(
    """builtins int float complex bool abs round divmod pow range bin hex oct chr bytes bytearray;
    math *; cmath *; operator *; statistics *; bisect *; struct pack unpack; zlib *; binascii *;
    base64 *; hashlib *; HASH update; int from_bytes; bytes *; bytearray *; time sleep; os write;
    BufferedWriter write; BufferedRandom write; FileIO write; BytesIO write; fractions *;
    memoryview tobytes tolist hex; list index count remove; tuple index count; copy copy;
    Random randrange randint uniform seed; json dumps dump""",
    Attention.ARGUMENTS,
)
def _reads(call: Call) -> None:
    bound = getattr(call.function, "__self__", None)
    call.reads(*map(elements.array_of, (bound, *call.given)))


@_rule(
    "copy deepcopy; pickle dump dumps; cloudpickle dump dumps; dataclasses asdict astuple",
    Attention.MEMORY,
)
def _copies(call: Call) -> None:
    call.copies(call.given)


@_rule("builtins print str repr ascii format; str format format_map; pprint *; IPython display")
def _shows(call: Call) -> None:
    call.shows(call.given)


@_rule("BufferedReader readinto; BufferedRandom readinto; FileIO readinto; BytesIO readinto")
def _fills(call: Call) -> None:
    def then(count: int | None) -> None:
        call.writes(memoryview(call.args[0]).cast("B")[: count or 0])

    call.then = then


@_rule("Random shuffle; heapq heapify")
def _rearranges(call: Call) -> None:
    call.reads(elements.array_of(call.args[0]))
    call.writes(elements.array_of(call.args[0]))


def _follow_callback(call: Call, place: int) -> None:
    """Have the function at `place` among the arguments, or given by name, watched when it runs."""
    call.args = tuple(_hooks.callee(x) if k == place else x for k, x in enumerate(call.args))
    for key in call.keywords.keys() & {"key", "func", "function", "target", "stmt"}:
        call.keywords[key] = _hooks.callee(call.keywords[key])


@_rule("builtins zip enumerate iter next; itertools *", Attention.ARGUMENTS)
def _iterates(call: Call) -> None:
    """It takes items as they are asked for, and hands them on."""
    count = 1 if call.name == "next" else len(call.args)
    call.args = (*map(_hooks.each, call.args[:count]), *call.args[count:])


@_rule(
    """builtins map filter; itertools takewhile dropwhile filterfalse; functools reduce;
    ThreadPoolExecutor map""",
    Attention.CALLBACKS,
)
def _maps(call: Call) -> None:
    if call.args[0] is None:
        call.args = (bool, *call.args[1:])
    _iterates(call)
    _follow_callback(call, 0)


@_rule("chain from_iterable; itertools starmap", Attention.CALLBACKS)
def _flattens(call: Call) -> None:
    *function, rows = call.args
    call.args = (*map(_hooks.callee, function), map(_hooks.each, _hooks.each(rows)))


@_rule("itertools accumulate groupby", Attention.CALLBACKS)
def _scans(call: Call) -> None:
    if call.name.endswith("accumulate") and len(call.args) == 1:
        call.keywords.setdefault("func", functools.partial(_hooks.operate, operator.add))
    _iterates(call)
    _follow_callback(call, 1)


@_rule("Thread __init__; threading Thread Timer", Attention.CALLBACKS)
def _starts(call: Call) -> None:
    _follow_callback(call, 1)


@_rule("thread start_new_thread start_new", Attention.ALWAYS)
def _starts_bare(call: Call) -> None:
    core.miss("a second thread is started here, and the checker follows only one")


@_rule("ThreadPoolExecutor submit", Attention.CALLBACKS)
def _submits(call: Call) -> None:
    call.args = (_hooks.callee(call.args[0]), *call.args[1:])


@_rule("timeit timeit repeat Timer", Attention.ALWAYS)
def _times(call: Call) -> None:
    if isinstance(call.keywords.get("stmt", call.args and call.args[0]), str):
        _runs_text(call)
    _follow_callback(call, 0)


@_rule("builtins reversed", Attention.ARGUMENTS)
def _reverses(call: Call) -> None:
    if isinstance(call.args[0], np.ndarray | memoryview):
        call.function, call.args = iter, (_hooks.each(call.args[0][::-1]),)


@_rule(
    """builtins list tuple set frozenset; list extend; set update; deque extend extendleft;
    collections deque Counter; array array"""
)
def _collects(call: Call) -> None:
    """It takes all the items, which for an array of several axes are only views."""
    for thing in call.given:
        array = elements.array_of(thing)
        if array is not None and (array.ndim <= 1 or isinstance(thing, np.flatiter)):
            call.reads(array)


@_rule("builtins dict; dict update")
def _pairs(call: Call) -> None:
    call.reads([elements.array_of(arg) for arg in call.args])


@_rule(
    """builtins sum min max sorted; list sort; math fsum prod; heapq nlargest nsmallest;
    bytes join""",
    Attention.CALLBACKS,
)
def _consumes(call: Call) -> None:
    """It computes with all the items, or with what `key` makes of them."""
    if len(call.args) == 1 and type(call.args[0]) is GeneratorType and not call.keywords:
        call.args = (map(_hooks.read, call.args[0]),)
    elif call.keywords.get("key") is not None:
        key = _hooks.callee(call.keywords["key"])
        call.keywords["key"] = lambda item: _hooks.read(key(item))
        _collects(call)
    elif call.name in ("min", "max") and len(call.args) > 1:
        _reads(call)
    else:
        place = call.name.startswith("heapq")
        call.args = tuple(_reading(x) if k == place else x for k, x in enumerate(call.args))
        bound = getattr(call.function, "__self__", None)
        lists = [
            x for x in (bound, *call.args) if isinstance(x, _SEQUENCES) and _hooks.holds(x, False)
        ]
        call.reads([elements.array_of(item) for items in lists for item in items])
        _reads(call)


def _reading(items: Any) -> Any:
    """Give the same items, such that those that are arrays are read as they come."""
    is_lazy = isinstance(items, Iterator) and not isinstance(items, np.flatiter)
    is_users = elements.is_users_object(items) and not isinstance(items, (*_SEQUENCES, np.ndarray))
    return (
        map(_hooks.read, items) if is_lazy or (is_users and isinstance(items, Iterable)) else items
    )


@_rule("builtins any all", Attention.CALLBACKS)
def _tests(call: Call) -> None:
    call.args = (map(_hooks.read, _hooks.each(call.args[0])), *call.args[1:])


@_rule("Random choice choices sample", Attention.ARGUMENTS)
def _picks(call: Call) -> None:
    if elements.array_of(call.args[0]) is not None:
        call.misses(f"{call.name} picks from symmetric memory")


@_rule("operator getitem")
def _getitem(call: Call) -> None:
    follow_special(call, "__getitem__", call.args)


@_rule("operator setitem")
def _setitem(call: Call) -> None:
    follow_special(call, "__setitem__", call.args)


@_rule("operator iadd isub imul imatmul itruediv ifloordiv imod ipow ilshift irshift iand ior ixor")
def _updates(call: Call) -> None:
    call.function, call.args = _hooks.update, (call.function, *call.args)


@_rule("builtins setattr")
def _assigns(call: Call) -> None:
    call.args = (_hooks.owner(call.args[0]), *call.args[1:])


@_rule("builtins exec eval; runpy *; InteractiveShell *", Attention.ALWAYS)
def _runs_text(call: Call) -> None:
    if "InteractiveShell" not in call.name or "run_" in call.name:
        core.miss(f"{call.name} runs code that is not rewritten")


def is_special(name: str) -> bool:
    """Tell whether it is one of an array's special methods that does not simply read it."""
    in_place = name.startswith("__i") and hasattr(operator, f"__{name[3:]}")
    return in_place or name in ("__getitem__", "__setitem__", "__iter__", "__next__")


def follow_special(call: Call, name: str, args: tuple[Any, ...]) -> None:
    if name == "__getitem__":
        call.then = lambda result: fetching(call, args[0], args[1], result)
    elif name == "__setitem__":
        storing_in(call, *args)
    elif name in ("__iter__", "__next__"):
        call.function, call.args = iter if name == "__iter__" else next, (_hooks.each(args[0]),)
    else:
        call.reads(*args)
        call.writes(args[0])
