"""Has Numba give numbers the types that the interpreter gives them.

Numba has one type for a Python float and a `np.float64`, and one for a Python int and a
`np.int64`. NumPy tells them apart: `0.1 * x` is a float32 if `x` is, and `31 * h` a uint64 if `h`
is. So during type inference a number also carries its type in the interpreter.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numba
import numpy as np
from numba.core import errors, types, typing
from numba.core.imputils import lower_cast
from numba.extending import register_model, unbox

_PYTHON_TYPES = (bool, int, float, complex)
_PYTHON_TYPE_OF = {types.int64: int, types.float64: float, types.complex128: complex}
_NUMBERS = (types.Integer, types.Float, types.Complex, types.Boolean)
_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "xor"]
#: The operator that each in-place one stands for.
IN_PLACE = {getattr(operator, f"i{name}"): getattr(operator, name) for name in _BINARY}
IN_PLACE |= {operator.iand: operator.and_, operator.ior: operator.or_}
COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_SHIFTS = (operator.lshift, operator.rshift)
_ARITHMETIC = (*IN_PLACE.values(), divmod, operator.neg, operator.pos, operator.invert, abs)
_PYTHON_MODULES = ("math", "cmath", "random", "numpy.random", "numpy.random.mtrand")
#: Marks a private copy of a slice of a shared array.
_SNAPSHOT = "snapshot"
#: The argument that a function writes into, where Numba does not see that it is read-only.
_WRITTEN = {np.fill_diagonal: 0, np.dot: 2, **dict.fromkeys(IN_PLACE, 0)}
#: Numba's versions of these give a writable array for a read-only one.
_VIEWS = (np.ravel, np.ascontiguousarray, np.asfortranarray, "array.ravel", (types.Array, "ravel"))


class Tagged(types.Hashable):
    """A value that is kept as `machine`, and has the Python type or the dtype `interpreted`."""

    def __init__(self, machine: Any, interpreted: Any) -> None:
        self.machine, self.interpreted = machine, interpreted
        super().__init__(f"{machine}")

    @property
    def key(self) -> Any:
        # NumPy holds `float` and its own float64 to be equal.
        return self.machine, repr(self.interpreted)


register_model(Tagged)(lambda models, tagged: models.lookup(tagged.machine))
unbox(Tagged)(lambda tagged, value, unboxer: unboxer.unbox(tagged.machine, value))


@lower_cast(types.Any, Tagged)
@lower_cast(Tagged, types.Any)
@lower_cast(Tagged, Tagged)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.cast(builder, value, untagged(source), untagged(target))


def _map_members(function: Any, sequence: Any) -> Any:
    members = [function(member) for member in sequence]
    # Numba cannot convert one named tuple to another, so theirs are tagged as they are read.
    if members == list(sequence) or isinstance(sequence, types.BaseNamedTuple):
        return sequence
    return types.Tuple(members)


def untagged(numba_type: Any) -> Any:
    """Give the type as Numba itself knows it."""
    if isinstance(numba_type, Tagged):
        return numba_type.machine
    if isinstance(numba_type, types.BaseTuple):
        return _map_members(untagged, numba_type)
    if type(numba_type) in (types.List, types.Set):
        dtype = untagged(numba_type.dtype)
        return numba_type if dtype == numba_type.dtype else numba_type.copy(dtype=dtype)
    if type(numba_type) is types.DictType:
        key, value = map(untagged, numba_type.keyvalue_type)
        return types.DictType(key, value, numba_type.initial_value)
    return numba_type


def as_python(numba_type: Any) -> Any:
    """Tag the numbers in a value that Python could have made as Python's own."""
    if isinstance(numba_type, types.BaseTuple):
        return _map_members(as_python, numba_type)
    if numba_type in _PYTHON_TYPE_OF:
        return Tagged(numba_type, _PYTHON_TYPE_OF[numba_type])
    return numba_type


def as_argument(numba_type: Any) -> Any:
    """Give the type that a callee is compiled for: the same for every constant."""
    if isinstance(numba_type, types.IntegerLiteral | types.BooleanLiteral):
        return _tagged(numba_type.literal_type, _interpreted(numba_type))
    if isinstance(numba_type, types.BaseTuple):
        return _map_members(as_argument, numba_type)
    return numba_type if isinstance(numba_type, Tagged) else untagged(numba_type)


def _machine(number: Any) -> Any:
    return types.unliteral(untagged(number))


def _is_number(numba_type: Any) -> bool:
    return isinstance(untagged(numba_type), _NUMBERS)


def _interpreted(number: Any) -> Any:
    if isinstance(number, Tagged):
        return number.interpreted
    if isinstance(number, types.Boolean):
        return bool
    return int if isinstance(number, types.IntegerLiteral) else np.dtype(str(number))


def _tagged(machine: Any, interpreted: Any) -> Any:
    if isinstance(machine, types.BaseTuple):
        return _map_members(lambda member: _tagged(member, interpreted), machine)
    plain = isinstance(machine, types.Boolean) or str(interpreted) == str(machine)
    return machine if plain else Tagged(machine, interpreted)


def _promoted(numbers: Any) -> Any:
    """Give the interpreter's type for the sum of some numbers."""
    each = [_interpreted(number) for number in numbers]
    if all(isinstance(one, type) for one in each):
        return max([int, *each], key=_PYTHON_TYPES.index)
    dtype = np.result_type(*(one() if isinstance(one, type) else one for one in each))
    kinds = {np.dtype(one).kind for one in each}
    # NumPy makes a float of a uint64 and any signed integer. Hashes need the small ones exact.
    if dtype.kind == "f" and "f" not in kinds and "int64" not in map(str, each):
        return np.dtype(np.uint64)
    return dtype


def _widened(interpreted: Any) -> Any:
    """Give the machine type in which to compute a result."""
    dtype = np.dtype(interpreted)
    return types.int64 if dtype.kind in "iu" and dtype != np.uint64 else numba.from_dtype(dtype)


def _common(numbers: Any) -> Any:
    """Give a type that keeps the value of any of some numbers: that of a variable, or a `max`."""
    machines = [_machine(number) for number in numbers]
    if all(isinstance(machine, types.Boolean) for machine in machines):
        return types.boolean
    interpreted = _promoted(numbers)
    integers = all(isinstance(machine, types.Integer | types.Boolean) for machine in machines)
    if integers and types.uint64 in machines and interpreted is int:
        return Tagged(types.uint64, int)
    if integers and np.dtype(interpreted).kind == "f":
        return types.uint64
    if types.float64 in machines or types.complex128 in machines:
        wide = np.result_type(interpreted, np.float64)
        return _tagged(numba.from_dtype(wide), interpreted)
    return _tagged(_widened(interpreted), interpreted)


def _arithmetic(op: Any, numbers: Any) -> tuple[list[Any], Any]:
    """Give the machine types to convert an operator's operands to, and its result's own type."""
    machines, interpreted = [_machine(number) for number in numbers], _promoted(numbers)
    integers = all(isinstance(machine, types.Integer | types.Boolean) for machine in machines)
    power = op is operator.pow
    if integers and (op is operator.truediv or (power and _is_negative(numbers[1]))):
        interpreted = float if interpreted is int else np.dtype(np.float64)
    elif integers and op in _BITWISE + _SHIFTS and np.dtype(interpreted).kind == "f":
        # NumPy has no such operation on an int64 and a uint64.
        interpreted = _interpreted(numbers[0]) if op in _SHIFTS else np.dtype(np.uint64)
    machine = _widened(interpreted)
    if interpreted is int:
        # A Python int from 2 ** 63 up, such as a mask, is kept as a uint64.
        shrinks = op in (operator.rshift, operator.floordiv, operator.mod, divmod, abs)
        if types.uint64 in (machines if op in _BITWISE else machines[:1] if shrinks else []):
            machine = types.uint64
    elif op is operator.invert:
        machine = numba.from_dtype(interpreted)
    if power and isinstance(machines[1], types.Integer) and isinstance(machine, types.Float):
        return [machine, types.int64], interpreted
    return [machine] * len(numbers), interpreted


def _is_negative(number: Any) -> bool:
    return isinstance(number, types.IntegerLiteral) and number.literal_value < 0


def _beside_numpy(args: Any) -> list[Any]:
    """Convert the Python numbers among an elementwise operation's arguments as NumPy would."""
    elements = [getattr(untagged(arg), "dtype", arg) for arg in args]
    if not all(map(_is_number, elements)):
        return list(args)
    machine = _widened(_promoted(elements))
    if machine in _PYTHON_TYPE_OF or (machine == types.uint64 and any(map(_is_negative, args))):
        return list(args)
    return [machine if _is_number(arg) else arg for arg in args]


def _item_type(iterator: Any) -> Any:
    """Give the type of what an iterator yields. Only an array yields NumPy's numbers."""
    if isinstance(iterator, types.EnumerateType):
        return types.Tuple([as_python(types.int64), _item_type(iterator.source_type)])
    if isinstance(iterator, types.ZipType):
        return types.Tuple([_item_type(source) for source in iterator.source_types])
    item = iterator.yield_type
    if isinstance(iterator, types.NumpyNdIterType) and isinstance(item, types.Array):
        return item.copy(readonly=not iterator.arrays[0].mutable)
    return item if hasattr(iterator, "array_type") else as_python(item)


def _is_read_only(numba_type: Any) -> bool:
    array = getattr(numba_type, "array_type", untagged(numba_type))
    return isinstance(array, types.Array) and not array.mutable


def _require_writable(numba_type: Any) -> None:
    if _is_read_only(numba_type):
        raise errors.TypingError("Cannot modify readonly array")


def _gives_python(callee: Any, function: Any, args: Any) -> bool:
    """Tell whether a call's numbers are Python's in the interpreter."""
    if isinstance(callee, types.BoundFunction):
        return not isinstance(callee.this, types.Array)
    if function in (operator.getitem, min, max, sum):
        return not isinstance(untagged(args[0]), types.Array | types.Record | types.NumpyFlatType)
    drawn = isinstance(getattr(function, "__self__", None), np.random.RandomState)
    return drawn or function in (len, hash, ord)


class Typing:
    """Stands in for Numba's typing context, and shows it no tag."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._context, name)
        if not name.startswith(("resolve_", "can_convert")):
            return value
        return lambda *args, **kws: value(*map(untagged, args), **kws)

    def resolve_value_type(self, value: Any) -> Any:
        numba_type = self._context.resolve_value_type(value)
        return numba_type if isinstance(value, np.generic) else as_python(numba_type)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        found = self._context.resolve_getattr(untagged(owner), name)
        numpy = isinstance(owner, types.Record) or (
            _is_number(owner) and not isinstance(_interpreted(owner), type)
        )
        return found if numpy else as_python(found)

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        signature = self._context.resolve_static_getitem(untagged(value), index)
        if signature and isinstance(value, types.BaseAnonymousTuple):
            part = value.types[index]
            return signature.replace(return_type=types.Tuple(part) if type(part) is tuple else part)
        if signature and isinstance(value, types.BaseNamedTuple):
            return signature.replace(return_type=as_python(signature.return_type))
        return signature

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        _require_writable(target)
        element = getattr(untagged(target), "dtype", None)
        as_record = hasattr(value, "record") or isinstance(value, types.BaseTuple)
        if isinstance(untagged(target), types.Array) and isinstance(element, types.Record):
            # `structured` converts these.
            value = element if as_record else value
        return self._context.resolve_setitem(*map(untagged, (target, index, value)))

    def unify_pairs(self, first: Any, second: Any) -> Any:
        if first == second:
            return first
        if _is_number(first) and _is_number(second):
            return _common([first, second])
        unified = self._context.unify_pairs(untagged(first), untagged(second))
        if unified is not None and all(
            isinstance(one, types.BaseAnonymousTuple) for one in (first, second)
        ):
            return types.Tuple(list(map(self.unify_pairs, first, second)))
        if any(getattr(one, "interpreted", None) is _SNAPSHOT for one in (first, second)):
            return Tagged(unified, _SNAPSHOT) if isinstance(unified, types.Array) else unified
        return unified

    def unify_types(self, *members: Any) -> Any:
        unified = self._context.unify_types(*map(untagged, members))
        if _is_number(unified) or isinstance(unified, types.BaseTuple):
            return functools.reduce(self.unify_pairs, sorted(members, key=repr))
        return unified

    def _resolve(self, callee: Any, args: Any, kws: Any, tag: Any = None) -> Any:
        """Ask Numba for a call's signature, and apply `tag` to its result."""
        keywords = {name: untagged(arg) for name, arg in dict(kws).items()}
        found = self._context.resolve_function_type(callee, tuple(map(untagged, args)), keywords)
        return found.replace(return_type=tag(found.return_type)) if found and tag else found

    def resolve_function_type(self, callee: Any, args: Any, kws: Any) -> Any:
        if isinstance(callee, types.Dispatcher) and hasattr(callee.dispatcher.py_func, "results"):
            found = self._context.resolve_function_type(callee, tuple(map(as_argument, args)), kws)
            return found.replace(return_type=callee.dispatcher.py_func.results[found.args])
        if primitive := getattr(callee, "primitive", None):
            return self._resolve(callee, args, kws, None if primitive.numpy else _as_library_gives)
        function = getattr(callee, "typing_key", callee)
        if isinstance(function, str) and function == "iternext":
            item = _item_type(args[0])
            return self._resolve(callee, args, kws, lambda pair: types.Pair(item, pair.second_type))
        if isinstance(callee, types.BoundFunction) and str(function).endswith(".item"):
            return self._resolve(callee, args, kws, _as_item)
        op = IN_PLACE.get(function, function)
        if args and not kws and all(map(_is_number, args)):
            if found := self._on_numbers(op, args):
                return found
        elif op is not function and getattr(args[0], "interpreted", None) is _SNAPSHOT:
            # `r += 1` leaves the snapshot as it is, and gives `r` a new array.
            callee = self._context.resolve_value_type(op)
        elif function in _WRITTEN and len(args) > _WRITTEN[function]:
            _require_writable(args[_WRITTEN[function]])
        elif function in _VIEWS and _is_read_only(args[0] if args else callee.this):
            return self._resolve(callee, args, kws, lambda view: view.copy(readonly=True))
        if op in _ARITHMETIC or op in COMPARISONS or (isinstance(op, np.ufunc) and op != np.ldexp):
            args = _beside_numpy(args)
        python = _gives_python(callee, function, args)
        return self._resolve(callee, args, kws, as_python if python else None)

    def _on_numbers(self, op: Any, numbers: Any) -> Any:
        """Give the signature of an operator or a function of Python's, or else None."""
        machines = [_machine(number) for number in numbers]
        if all(machine == types.boolean for machine in machines) and op not in (int, float, abs):
            return self._tagged_call(op, machines, int) if op in _ARITHMETIC else None
        if op in _ARITHMETIC:
            return self._tagged_call(op, *_arithmetic(op, numbers))
        if op in COMPARISONS:
            if all(isinstance(machine, types.Integer | types.Boolean) for machine in machines):
                return typing.signature(types.boolean, *map(_widened, map(str, machines)))
            return self._tagged_call(op, [_widened(_promoted(numbers))] * 2, bool)
        if op in (min, max):
            common = _common(numbers)
            return self._tagged_call(op, [untagged(common)] * len(numbers), _interpreted(common))
        if op is range:
            bounds = [types.int64 if isinstance(m, types.Integer) else m for m in machines]
            return self._resolve(self._context.resolve_value_type(op), bounds, {})
        if op in (int, float, complex, round) or getattr(op, "__module__", "") in _PYTHON_MODULES:
            wide = [_python_width(machine) for machine in machines]
            return self._resolve(self._context.resolve_value_type(op), wide, {}, _as_library_gives)
        return None

    def _tagged_call(self, op: Any, machines: Any, interpreted: Any) -> Any:
        callee = self._context.resolve_value_type(op)
        return self._resolve(callee, machines, {}, lambda result: _tagged(result, interpreted))


def _python_width(machine: Any) -> Any:
    if isinstance(machine, types.Integer | types.Boolean):
        return machine if machine == types.uint64 else types.int64
    return types.float64 if isinstance(machine, types.Float) else types.complex128


def _as_item(result: Any) -> Any:
    if not _is_number(result):
        return result
    return _tagged(result, type(np.zeros((), str(result)).item()))


def _as_library_gives(result: Any) -> Any:
    """Tag a result whose integers are all Python's, and whose arrays are read-only snapshots."""
    if isinstance(result, types.Array) and not result.mutable:
        return Tagged(result, _SNAPSHOT)
    return Tagged(result, int) if result == types.uint64 else as_python(result)
