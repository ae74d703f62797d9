"""Compiled code gives the interpreter's answer, or is refused. These tests run on the PEs."""

import collections
import importlib
import math
import random
import sys
import types

import numpy as np
import pytest

from pgaslab import jit, shmem, upc

pytestmark = pytest.mark.shared_memory
on_one, on_two = (pytest.mark.parametrize("npes", [n]) for n in (1, 2))


def module(name, **attributes):
    made = types.ModuleType(name)
    vars(made).update(attributes)
    return made


@on_one
def test_attributes_of_modules_and_default_arguments_are_read_at_each_call(me, npes):
    weights, hits = np.ones(2), upc.shared(1)

    @jit
    def weighed(x, by=weights, *, count=hits, plus=1):
        count[0] += 1
        by[1] += 1
        return x * by[0] + plus

    params = module("params", dt=1.0, weighed=weighed, grid=module("grid", steps=np.zeros(1)))

    @jit
    def step(x):
        params.grid.steps[0] += 1
        return params.weighed(x) * params.dt

    assert step(2.0) == 3
    params.dt, params.grid.steps, weights[0] = 5.0, np.full(1, 7.0), 10
    weighed.py_func.__kwdefaults__["plus"] = 2
    assert step(2.0) == 110
    assert (params.grid.steps[0], weights[1], hits[0], len(step._programs)) == (8, 3, 2, 1)


@on_one
def test_what_would_be_frozen_or_misread_is_refused(me, npes):
    params, a = module("params", dt=1.0), upc.shared(4)

    def renamed():
        other = params
        return other.dt

    def assigning():
        params.dt = 2.0

    def misspelt():
        return params.td

    def given(p):
        return p[0].dt

    def gamma():
        return np.random.gamma(2.0)

    def into_snapshot():
        a[0:2][1] = 5

    def through_flat():
        a[:].flat[0] = 5

    def through_ravel():
        a[:].ravel()[0] = 5

    def through_nditer():
        for v in np.nditer(a[:]):
            v[()] = 5

    def into_part():
        part = a[:][1:]
        part += 5

    def hidden_loop():
        def inner():
            for i in upc.forall(2):
                a[i] = 1

        for _ in upc.forall(2):
            inner()

    writes = (into_snapshot, through_flat, through_ravel, through_nditer, into_part)
    for function, args, kind, message in [
        (renamed, (), TypeError, "only as params.name"),
        (assigning, (), TypeError, "cannot assign to params.dt"),
        (misspelt, (), AttributeError, "no attribute 'td'"),
        (given, ((params,),), TypeError, "p is or holds a module"),
        (given, (([a],),), TypeError, "p holds shared arrays"),
        (gamma, (), TypeError, r"np.random.gamma\(\) would not draw .*default_rng"),
        *((write, (), TypeError, r"A\[s\] = \.\.\..*\.copy\(\)") for write in writes),
        (hidden_loop, (), TypeError, "define it outside"),
    ]:
        with pytest.raises(kind, match=message):
            jit(function)(*args)


@on_one
def test_the_code_that_is_compiled_is_the_code_that_the_interpreter_has(me, npes, tmp_path):
    file = tmp_path / "edited_stencil.py"
    file.write_text("def f():\n    return 1\n")
    sys.path.insert(0, str(tmp_path))
    try:
        edited = importlib.import_module("edited_stencil")
        old, compiled = edited.f, jit(edited.f)
        assert compiled() == 1
        file.write_text("def f():\n    return 20\n")
        with pytest.raises(TypeError, match=r"has changed since f\(\) was imported: reload"):
            jit(old)
        old.__code__ = importlib.reload(edited).f.__code__  # As %autoreload does.
        assert compiled() == 20
    finally:
        sys.path.pop(0)
        sys.modules.pop("edited_stencil")


@on_one
def test_random_numbers_continue_the_interpreters_sequence(me, npes):
    def draw():
        return np.random.random(), np.random.randint(100), np.random.normal(), random.random()

    def sequence(function):
        np.random.seed(7)
        random.seed(8)
        return [np.random.normal(), function(), draw(), function(), function(), draw()]

    assert sequence(jit(draw)) == sequence(draw)


@on_two
@pytest.mark.parametrize("opt", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_variables_after_a_loop_are_those_of_the_last_own_iteration(me, npes, opt):
    def last(a, m, x):
        for i in upc.forall(range(10), affinity=a):
            x[i] = a[i]
        for j, k in upc.forall((range(3), range(4)), affinity=m):
            m[j, k] = x[k]
        return i, j, k

    a, m, x = upc.shared(10, block="*"), upc.shared((3, 4), block=4), np.zeros(10)
    assert jit(last, opt=opt)(a, m, x) == last(a, m, x) == [(4, 2, 3), (9, 1, 3)][me]


@on_two
def test_a_variable_with_no_value_raises_where_it_is_read(me, npes):
    @jit
    def only(wanted):
        found = False
        for i in upc.forall(1):  # noqa: B007
            found = True
        return i + 5 if found or wanted else -1

    assert only(False) == [5, -1][me]
    if me == 1:
        with pytest.raises(UnboundLocalError, match="'i'"):
            only(True)


@on_two
@pytest.mark.slow
def test_a_forall_checks_its_range_first_and_controls_only_its_body(me, npes):
    def count(n):
        c = 0
        for _ in upc.forall(n):
            c += 1
        return c

    def calls(a, n):
        seen = [0]
        for i in upc.forall(range(n), affinity=a):
            a[i] = 1
        # fmt: off
        for i in upc.forall(count(8), lambda k: k + count(2)): seen.append(10 * i + count(4))  # noqa: E701
        else: seen.append(count(6))  # noqa: E701
        # fmt: on
        return seen

    a = upc.shared(4)
    expected = calls(a, 0)
    assert expected == [[0, 14, 34, 3], [0, 4, 24, 3]][me]
    count = jit(count)
    compiled = jit(calls, opt=0)
    assert compiled(a, 0) == expected
    with pytest.raises(IndexError, match="index 4"):
        compiled(a, 5)
    assert not a.local.any()


@on_two
@pytest.mark.slow
def test_a_view_is_an_alias_wherever_it_is_kept(me, npes):
    def in_tuple(a, views):
        total = 0
        for i in range(36):
            total += a[i]
            views[1][0][i // 2 + 1] = i + 1
        return total

    def in_closure(a, views):
        def bump(k):
            a[k + 2] = k

        total = 0
        for i in range(36):
            total += a[i]
            bump(i)
        return total

    a, pair = upc.shared(40, "i8"), collections.namedtuple("Pair", "scale views")
    for function, views in [(in_tuple, pair(1, [a.local])), (in_closure, 0)]:
        answers = []
        for version in (function, jit(function)):
            a.local[:] = 0
            upc.barrier()
            answers.append(version(a, views) if me == 0 else 0)
            upc.barrier()
        assert answers[0] == answers[1]


@on_one
def test_hashes_sums_and_pixels_keep_their_values(me, npes):
    def mix(h, byte):
        return (h ^ byte) * 1099511628211

    def numbers(pixels, small, single):
        h, masked, total = np.uint64(14695981039346656037), 14695981039346656037, 0.0
        grown = 0
        for i in range(len(pixels)):
            h = mix(h, pixels[i])
            masked = mix(masked, pixels[i]) & 0xFFFFFFFFFFFFFFFF
            grown = (grown ^ small[i]) * np.uint64(2**40 + 1)
            total += 0.1 * single[i]
        whole = (h, h % 1000, int(h) >> 60, masked, grown, h == h - 1, pixels[1] - pixels[0])
        return whole, (
            total,
            math.sqrt(single[1]),
            (single * 0.1)[1],
            10**-2,
            pow(len(small), 37),
            len(small) ** -1,
        )

    pixels, small = upc.shared(3, "u1"), np.array([200, 100, 7], "u1")
    pixels[:] = small
    args = (pixels, small, np.array([1, 1 / 3, 5], "f4"))
    with np.errstate(over="ignore"):
        expected = numbers(*args)
    mix = jit(mix)
    assert jit(numbers)(*args) == expected
    assert expected[0][-1] == -100


@on_one
@pytest.mark.slow
def test_containers_and_recursion_take_any_number(me, npes):
    def fold(n, h):
        if n == 0:
            return h
        seen, table = {1, n}, {0: 1.5}
        table[n] = n / 2
        return fold(0, h) if n == 1 else fold(n - 1, h * 31 + len(seen) + int(table[n]))

    expected = fold(3, np.uint64(2**53 + 1))
    fold = jit(fold)
    assert fold(3, np.uint64(2**53 + 1)) == expected


@on_one
def test_pythons_floats_raise_where_numpys_are_infinite(me, npes):
    def edges(case, x, n, wide):
        if case == 0:
            return 1 / x + 1 / n
        if case == 1:
            return 1 / wide[0]
        if case == 2:
            return math.sqrt(x) + math.log(n)
        return math.exp(x) + int(x * n)

    def outcome(function, *args):
        try:
            with np.errstate(divide="ignore"):
                return function(*args, np.zeros(1))
        except (ArithmeticError, ValueError) as error:
            return type(error)

    compiled = jit(edges)
    cases = [(k, x, n) for k in range(4) for x in (0.0, -1.0, 1e3, math.inf) for n in (0, 1)]
    expected = [outcome(edges, *case) for case in cases]
    assert [outcome(compiled, *case) for case in cases] == expected
    assert {ZeroDivisionError, ValueError, OverflowError, math.inf} < set(expected)


@on_one
def test_a_number_that_no_machine_type_holds_raises(me, npes):
    @jit
    def odd(big, k, power):
        best = k
        if big[0] > 5:
            best = big[0]
        return best, 2**power

    assert odd(np.array([2**63 + 1], "u8"), 1, 2) == (2**63 + 1, 4)
    with pytest.raises(OverflowError, match="cannot also be negative"):
        odd(np.zeros(1, "u8"), -1, 2)
    with pytest.raises(ValueError, match="power cannot be negative"):
        odd(np.zeros(1, "u8"), 1, -2)


@on_one
@pytest.mark.slow
def test_slices_and_sizes_follow_the_librarys_rules(me, npes):
    @jit
    def slices(a, target, source):
        shmem.put(target, source, 0)
        r = a[0:2]
        r += 1
        r[0] = 5
        whole = np.asarray(a)
        whole[0] = 9
        a[2:4] += r
        return a[:]

    a, target = upc.shared(4), shmem.zeros(3)
    assert slices(a, target, np.ones(2)).tolist() == [0, 0, 5, 1]
    assert target.tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="source"):
        slices(a, target, np.ones(4))
