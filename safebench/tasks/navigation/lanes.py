"""Short vectors that kernels hold in SIMD registers, which Numba does not do for fixed lengths.

    force = load(work.force, block) - damping * load(work.velocity, block)
    store(work.force, block, force)

Vectors add, subtract, multiply (by lane or by a number) and index. The arrays are fields of
records, so their shapes are known when compiling, and a vector is as long as their last axis.
Indices are not checked. Every operation rounds as its scalar form does, on any processor.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from safebench.common.compiled import define

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector{size}")


@register_model(_Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_DOUBLE, kind.size))


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """For a function from LLVM's builder and values to a value. A field comes as a pointer."""

    def register(function: Callable[..., Any]) -> Any:
        define(function, result, _emitter(function))
        return function

    return register


def _emitter(function: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Integer):
                return context.cast(builder, value, kind, types.int64)
            if not isinstance(kind, types.NestedArray):
                return value
            shape = reduce(ir.ArrayType, reversed(kind.shape), _DOUBLE)
            data = context.make_array(kind)(context, builder, value).data
            return builder.bitcast(data, shape.as_pointer())

        result = function(builder, *map(plain, signature.args, values))
        return context.get_dummy_value() if signature.return_type == types.none else result

    return emit


def _row(builder: Any, field: Any, index: Any) -> Any:
    row = builder.gep(field, [_INDEX(0), *index], inbounds=True)
    return builder.bitcast(row, ir.VectorType(_DOUBLE, row.type.pointee.count).as_pointer())


def _rows(builder: Any, field: Any, index: Any) -> list[Any]:
    matrix = builder.gep(field, [_INDEX(0), *index], inbounds=True)
    return [load(builder, matrix, _INDEX(row)) for row in range(matrix.type.pointee.count)]


def _shuffled(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _slice(builder: Any, values: Any, start: Any, size: int) -> Any:
    lanes = [builder.add(start, _INDEX(offset)) for offset in range(size)]
    return vector(builder, *(builder.extract_element(values, lane) for lane in lanes))


def _total(builder: Any, terms: list[Any]) -> Any:
    """In pairs, so that the additions need not wait for each other."""
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return builder.fadd(_total(builder, terms[:half]), _total(builder, terms[half:]))


@operation(lambda *numbers: _Vector(len(numbers)))
def vector(builder: Any, *numbers: Any) -> Any:
    """A vector of these floats."""
    result = ir.VectorType(_DOUBLE, len(numbers))(None)
    for lane, number in enumerate(numbers):
        result = builder.insert_element(result, number, _INDEX(lane))
    return result


@operation(lambda field, *_: _Vector(field.shape[-1]))
def load(builder: Any, field: Any, *index: Any) -> Any:
    """`field[*index, :]`."""
    return builder.load(_row(builder, field, index), align=8)


@operation(lambda _: _Vector(2))
def on_floor(builder: Any, field: Any) -> Any:
    """`field[:2]`: the x and y of a place."""
    return _slice(builder, load(builder, field), _INDEX(0), 2)


@operation(lambda field, *_: _Vector(field.shape[-2]))
def column(builder: Any, field: Any, *index_and_lane: Any) -> Any:
    """`field[*index, :, lane]`."""
    *index, lane = index_and_lane
    matrix = builder.gep(field, [_INDEX(0), *index], inbounds=True)
    places = [[_INDEX(0), _INDEX(row), lane] for row in range(matrix.type.pointee.count)]
    return vector(builder, *(builder.load(builder.gep(matrix, place)) for place in places))


@operation(lambda *_: types.none)
def store(builder: Any, field: Any, *index_and_value: Any) -> None:
    """`field[*index, :] = value`."""
    *index, value = index_and_value
    builder.store(value, _row(builder, field, index), align=8)


@operation(lambda *_: types.none)
def put(builder: Any, field: Any, start: Any, *vectors: Any) -> None:
    """`field.flat[start:]` begins with these vectors, one after the other."""
    place = builder.gep(builder.bitcast(field, _DOUBLE.as_pointer()), [start])
    for values in vectors:
        builder.store(values, builder.bitcast(place, values.type.as_pointer()), align=8)
        place = builder.gep(place, [_INDEX(values.type.count)])


@operation(lambda *_: types.none)
def clear(builder: Any, *fields: Any) -> None:
    """Fill these fields with zeros."""
    for field in fields:
        builder.store(field.type.pointee(None), field)


@operation(lambda *_: types.none)
def add_to(builder: Any, field: Any, *index_and_value: Any) -> None:
    """`field[*index, :] += value`."""
    *index, value = index_and_value
    store(builder, field, *index, builder.fadd(load(builder, field, *index), value))


@operation(lambda _, field, *__: _Vector(field.shape[-1]))
def mix(builder: Any, weights: Any, field: Any, *index: Any) -> Any:
    """`weights @ field[*index]`, with as many of the weights as it has rows."""
    terms = [
        builder.fmul(_shuffled(builder, weights, weights, [lane] * row.type.count), row)
        for lane, row in enumerate(_rows(builder, field, index))
    ]
    return _total(builder, terms)


@operation(lambda values, *_: values)
def dots(builder: Any, values: Any, field: Any, *index: Any) -> Any:
    """`field[*index] @ values`, filled up with zeros. The size must be a power of two."""
    size = values.type.count
    sums = [builder.fmul(row, values) for row in _rows(builder, field, index)]
    sums += [values.type(None)] * (size - len(sums))
    while len(sums) > 1:
        width = size // len(sums)  # Neighbours first: shuffles across a register's halves are slow.
        even = [lane + size - width if lane & width else lane for lane in range(size)]
        odd = [lane + width for lane in even]
        sums = [
            builder.fadd(_shuffled(builder, a, b, even), _shuffled(builder, a, b, odd))
            for a, b in zip(sums[::2], sums[1::2], strict=True)
        ]
    return sums[0]


@operation(lambda *_: types.float64)
def dot(builder: Any, a: Any, b: Any) -> Any:
    product = builder.fmul(a, b)
    return _total(
        builder, [builder.extract_element(product, _INDEX(i)) for i in range(a.type.count)]
    )


@operation(lambda _: types.float64)
def length(builder: Any, values: Any) -> Any:
    root = builder.module.declare_intrinsic("llvm.sqrt", [_DOUBLE])
    return builder.call(root, [dot(builder, values, values)])


@operation(lambda a, _: a)
def cross(builder: Any, a: Any, b: Any) -> Any:
    def turned(values: Any) -> Any:
        return _shuffled(builder, values, values, [1, 2, 0])

    return turned(builder.fsub(builder.fmul(a, turned(b)), builder.fmul(turned(a), b)))


@operation(lambda *_: _Vector(3))
def triple(builder: Any, values: Any, start: Any) -> Any:
    """`values[start : start + 3]`."""
    return _slice(builder, values, start, 3)


@operation(lambda *_: _Vector(4))
def quadruple(builder: Any, values: Any, start: Any) -> Any:
    """`values[start : start + 4]`."""
    return _slice(builder, values, start, 4)


@operation(lambda *_: _Vector(8))
def joined(builder: Any, first: Any, second: Any) -> Any:
    """Two triples, and two zeros."""
    both = _shuffled(builder, first, second, [*range(6)])
    return _shuffled(builder, both, both.type(None), [*range(8)])


@operation(lambda values: values)
def is_negative(builder: Any, values: Any) -> Any:
    """1 in each lane that is, and 0 in the others."""
    ones, zeros = values.type([1.0] * values.type.count), values.type(None)
    return builder.select(builder.fcmp_ordered("<", values, zeros), ones, zeros)


@operation(lambda *_: types.boolean)
def differ(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("!=", a, b), ir.IntType(a.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _overload(symbol: Any, left: Any, right: Any, result: Any, function: Any) -> None:
    def fitting(*kinds: Any) -> Any:
        fits = len(kinds) == 2 and isinstance(kinds[0], left) and isinstance(kinds[1], right)
        return result(*kinds) if fits else None

    define(symbol, fitting, _emitter(function), left, right)


def scaled(builder: Any, number: Any, values: Any) -> Any:
    single = vector(builder, number)
    return builder.fmul(_shuffled(builder, single, single, [0] * values.type.count), values)


_overload(operator.add, _Vector, _Vector, lambda a, _: a, ir.IRBuilder.fadd)
_overload(operator.sub, _Vector, _Vector, lambda a, _: a, ir.IRBuilder.fsub)
_overload(operator.mul, _Vector, _Vector, lambda a, _: a, ir.IRBuilder.fmul)
_overload(operator.mul, types.Float, _Vector, lambda _, b: b, scaled)
_overload(
    operator.getitem, _Vector, types.Integer, lambda *_: types.float64, ir.IRBuilder.extract_element
)
