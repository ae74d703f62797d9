"""Matrix products. The largest of the three matrices stays where it is, and its owners compute."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._protocols import implements, is_whole
from pgaslab.upc._whole import boxes, results
from pgaslab.upc._whole.boxes import Box, Indices
from pgaslab.upc._whole.combining import combine
from pgaslab.upc._whole.mapping import copy_of, delivered
from pgaslab.upc._whole.operands import View, operand, stand_in
from pgaslab.upc._whole.operation import Operation, alike

#: The elements in a panel: enough for BLAS to run at its full rate.
_PANEL = 1 << 20


@dataclass(frozen=True)
class _Product:
    """`a @ b`, which has `shape`. Either may be a vector, or a stack of matrices."""

    operation: Operation
    a: Any
    b: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    options: dict[str, Any]

    def term(self, box: Box, inner: Indices, out: Any = None) -> Any:
        """Give what some of the inner indices add to a box of the product."""
        has_rows, has_columns = len(self.a.shape) > 1, len(self.b.shape) > 1
        stack, columns = box[: len(box) - has_rows - has_columns], box[len(box) - has_columns :]
        left = self.operation.read(self.a, (*box[: len(box) - has_columns], inner))
        right = self.operation.read(self.b, (*stack, inner, *columns))
        return np.matmul(left, right, out=out, **self.options)

    def fill(self, target: View) -> None:
        """Compute this thread's tiles of the product, fetching the factors a panel at a time."""
        operation, depth = self.operation, self.a.shape[-1]
        sizes = [math.prod(x.shape) for x in (self.a, self.b) if isinstance(x, View)]
        panel = min(max(max(sizes, default=0) // (2 * operation.threads), boxes.CHUNK), _PANEL)
        for own in boxes.own_pieces(target.layout, operation.me):
            for tile in own.chunks(panel, square=True):
                lengths = boxes.shape_of(tile.box)
                if min(len(self.a.shape), len(self.b.shape)) > 1:
                    lengths = (*lengths[:-2], max(lengths[-2:]))
                step = max(panel // math.prod(lengths), 1)
                room = operation.room(target, tile)
                self.term(tile.box, range(depth)[:step], room)
                for at in range(step, depth, step):
                    room += self.term(tile.box, range(depth)[at : at + step])
                operation.write(target, tile, room)

    def own_terms(self, factor: View) -> NDArray[Any]:
        """Give all that this thread's part of one `factor` adds to a small product."""
        operation, total = self.operation, np.zeros(self.shape, self.dtype)
        is_left = factor is self.a
        other = self.b if is_left else self.a
        step = max(_PANEL * self.a.shape[-1] // max(math.prod(other.shape), 1), 1)
        for own in boxes.own_pieces(factor.layout, operation.me):
            axis, every = len(own.box) - 1 if is_left else 0, (slice(0, None),) * len(own.box)
            for at in range(0, len(own.box[axis]), step):
                piece = own[boxes.with_axis(every, axis, slice(at, at + step))]
                inner, values = piece.box[axis], operation.read(factor, piece)
                if not self.shape:
                    pair = values, operation.read(other, piece)
                    box: Box = ()
                elif is_left:
                    columns = boxes.whole(other.shape[1:])
                    pair = values, operation.read(other, (inner, *columns))
                    box = (*piece.box[:-1], *columns)
                else:
                    rows = boxes.whole(other.shape[:-1])
                    pair = operation.read(other, (*rows, inner)), values
                    box = (*rows, *piece.box[1:])
                total[boxes.as_index(box)] += np.matmul(*pair, **self.options)
        return total


def _unlike(a: tuple[int, ...], b: tuple[int, ...]) -> ValueError:
    return ValueError(f"shapes {a} and {b} cannot be multiplied: their inner extents differ")


def _matmul(first: Any, second: Any, out: Any = None, **options: Any) -> Any:
    a, b = (operand(x if isinstance(x, SharedArray) else np.asarray(x)) for x in (first, second))
    if a.shape and b.shape and a.shape[-1] != b.shape[max(len(b.shape) - 2, 0)]:
        raise _unlike(a.shape, b.shape)
    dtype = np.matmul(stand_in(a), stand_in(b), **options).dtype
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = stack + a.shape[-2:-1] + (b.shape[-1:] if len(b.shape) > 1 else ())
    (out,) = out if isinstance(out, tuple) else (out,)
    wholes = [view for x, view in ((first, a), (second, b)) if is_whole(x)]
    operation = Operation(Op.ARRAY_MATMUL, [a, b], options)
    product = _Product(operation, a, b, shape, dtype, options)
    largest = max(wholes, key=lambda view: view.layout.size, default=None)
    casting = options.get("casting", "same_kind")
    if not shape and largest:
        totals = operation.step(lambda: product.own_terms(largest))
        return delivered(alike(np.add.reduce, np.array(totals), dtype=dtype), out, casting)
    model = next((view for view in wholes if len(view.shape) == len(shape)), None)
    result = results.new(results.layout_like((model or largest or out).layout, shape), dtype)
    target = View.of(result)
    if largest and not stack and 0 < 2 * result.size * operation.threads <= largest.layout.size:
        terms = []

        def begin() -> None:
            result.local.fill(0)
            core.emit_write(result.local)
            terms.append((boxes.whole(shape), product.own_terms(largest)))

        operation.step(begin)
        combine(operation, np.add, target, terms)
    else:
        operation.step(lambda: product.fill(target))
    return delivered(result, out, casting)


def call(ufunc: np.ufunc, *inputs: Any, out: Any = None, **options: Any) -> Any:
    """Serve a generalised ufunc, if it is a product."""
    if not options.keys() <= {"dtype", "casting", "order", "subok"}:
        return NotImplemented
    name, dimensions = ufunc.__name__, list(map(np.ndim, inputs))
    if name == "matmul" or (name == "matvec" and dimensions[0] > 1 and dimensions[1] == 1):
        return _matmul(inputs[0], inputs[1], out, **options)
    if (name == "vecmat" and dimensions[0] == 1 < dimensions[1]) or (
        name == "vecdot" and min(dimensions) > 0
    ):
        first, second = inputs
        with results.temporaries():
            first = np.conjugate(first) if np.iscomplexobj(first) else first
            if name == "vecdot" and max(dimensions) > 1:
                if np.shape(first)[-1] != np.shape(second)[-1]:
                    raise ValueError("the vectors that vecdot multiplies must be of one length")
                terms = np.multiply(first, second, **options)
                return np.add.reduce(terms, -1, terms.dtype, out)
        return _matmul(first, second, out, **options)
    return NotImplemented


@implements(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        # Unlike `*`, `dot` gives a Python number its full width.
        a, b = (x if isinstance(x, SharedArray) else np.asarray(x) for x in (a, b))
        return np.multiply(a, b, out=out)
    if np.ndim(a) == 1 or np.ndim(b) <= 2:
        return _matmul(a, b, out)
    return delivered(_dot_of_stacks(a, b), out) if is_whole(a) or is_whole(b) else NotImplemented


def _dot_of_stacks(a: Any, b: Any) -> SharedArray:
    """Unlike `@`, `dot` takes every pair of matrices: all rows of `a` by all columns of `b`."""
    (*rows, depth), (*stack, inner, columns) = np.shape(a), np.shape(b)
    if depth != inner:
        raise _unlike(np.shape(a), np.shape(b))
    order = len(stack), *range(len(stack)), len(stack) + 1

    def matrix(x: Any, shape: tuple[int, int]) -> Any:
        if not isinstance(x, SharedArray):
            return np.reshape(x, shape)
        view = View.of(x).reshaped(shape)
        return copy_of(view, None, results.layout_like(x.layout, shape))

    with results.temporaries():
        is_shared = isinstance(b, SharedArray)
        turned = copy_of(View.of(b).transposed(order)) if is_shared else np.transpose(b, order)
        right = matrix(turned, (depth, math.prod(stack) * columns))
        del turned
        product = _matmul(matrix(a, (math.prod(rows), depth)), right)
    shape = (*rows, *stack, columns)
    layout = results.layout_like((a if is_whole(a) else b).layout, shape)
    return copy_of(View.of(product).reshaped(shape), None, layout)
