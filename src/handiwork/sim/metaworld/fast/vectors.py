"""Linear algebra on a few short rows, whose lengths are padded with zeros to a multiple of `LANES`.

At these sizes a BLAS call costs more than its work, and LLVM's own vectorised loops never start.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from handiwork.sim.jit import compilable

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def _vectors(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, _VECTOR.as_pointer())


def _blocks(builder: Any, count: Any) -> Any:
    return builder.udiv(builder.add(count, count.type(LANES - 1)), count.type(LANES))


@intrinsic
def add_scaled(typing_context: Any, target: Any, source: Any, scale: Any, count: Any) -> Any:
    """``target += scale * source`` on the first ``count`` values, and up to the next multiple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to = _vectors(context, builder, target, arguments[0])
        of = _vectors(context, builder, source, arguments[1])
        scales = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            scales = builder.insert_element(scales, arguments[2], ir.IntType(32)(lane))
        with cgutils.for_range(builder, _blocks(builder, arguments[3])) as loop:
            at = builder.gep(to, [loop.index])
            step = builder.fmul(scales, builder.load(builder.gep(of, [loop.index]), align=8))
            builder.store(builder.fadd(builder.load(at, align=8), step), at, align=8)

    return types.void(target, source, types.float64, types.intp), generate


@intrinsic
def dot(typing_context: Any, left: Any, right: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = [
            _vectors(context, builder, *pair)
            for pair in zip((left, right), arguments[:2], strict=True)
        ]
        sums = cgutils.alloca_once(builder, _VECTOR)
        builder.store(ir.Constant(_VECTOR, None), sums)
        with cgutils.for_range(builder, _blocks(builder, arguments[2])) as loop:
            a, b = (builder.load(builder.gep(one, [loop.index]), align=8) for one in both)
            builder.store(builder.fadd(builder.load(sums), builder.fmul(a, b)), sums)
        a, b, c, d = (
            builder.extract_element(builder.load(sums), ir.IntType(32)(i)) for i in range(LANES)
        )
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(left, right, types.intp), generate


@compilable
def clear(row: Any) -> None:
    for index in range(len(row)):
        row[index] = 0.0


@compilable
def add_outer(matrix: Any, row: Any, scale: float) -> None:
    """Add ``scale`` times a row's outer product to the lower triangle."""
    for index in range(len(matrix)):
        if row[index] != 0.0:
            add_scaled(matrix[index], row, scale * row[index], index + 1)


@compilable
def solve_symmetric(matrix: Any, values: Any) -> None:
    """Replace ``values`` by the solution, by elimination on the lower triangle, which it spoils."""
    size = len(matrix)
    for last in range(size - 1, -1, -1):
        row = matrix[last]
        inverse = 1.0 / row[last]
        for index in range(last):
            if row[index] != 0.0:
                add_scaled(matrix[index], row, -row[index] * inverse, index + 1)
                values[index] -= row[index] * inverse * values[last]
        row[last] = inverse
    for last in range(size):
        total = values[last]
        for index in range(last):
            total -= matrix[last, index] * values[index]
        values[last] = total * matrix[last, last]
