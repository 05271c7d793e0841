"""The one matrix product of the cascade, for networks, masks and Zernike moments alike.

These products are small, and BLAS spends as long on arranging them as on multiplying. Here the
matrix is arranged once, and the inner loop is written in LLVM's portable vectors because numba's
own loops cannot keep a block of sums in registers. A row's result does not depend on other rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gradingd.vision.kernel import kernel, reads
from gradingd.vision.views import Floats

LANES = 16
_ROWS = 6  # with LANES, as many sums as fit the registers of every common processor


def arrange(matrix: NDArray[np.floating], bias: NDArray[np.floating] | float = 0.0) -> Floats:
    """Return a matrix of inputs × outputs in strips of LANES outputs, each ending in its biases."""
    inputs, outputs = matrix.shape
    padded = np.zeros((inputs + 1, -(-outputs // LANES) * LANES), np.float32)
    padded[:-1, :outputs], padded[-1, :outputs] = matrix, bias
    return np.ascontiguousarray(padded.reshape(inputs + 1, -1, LANES).swapaxes(0, 1))


@intrinsic
def _block(_context: Any, rows: Any, strip: Any, floor: Any, out: Any, row: Any, at: Any) -> Any:
    """Fill _ROWS rows of `out` from `row` on, and LANES columns from `at` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, weights, target = (
            context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 1, 3)
        )
        vector, index = ir.VectorType(ir.FloatType(), LANES), values[4].type
        count, inputs = cgutils.unpack_tuple(builder, source.shape)
        outputs = cgutils.unpack_tuple(builder, target.shape)[1]

        def place(array: Any, row: Any, width: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])

        def weight_row(k: Any) -> Any:
            pointer = place(weights, k, index(LANES), index(0))
            return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)

        def splat(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        # Rows past the end repeat the last one.
        last = builder.sub(count, index(1))
        wanted = [builder.add(values[4], index(k)) for k in range(_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in wanted]
        sums = [cgutils.alloca_once_value(builder, weight_row(inputs)) for _ in rows]
        with cgutils.for_range(builder, inputs) as loop:
            for r, total in zip(rows, sums, strict=True):
                factor = splat(builder.load(place(source, r, inputs, loop.index)))
                product = builder.fmul(factor, weight_row(loop.index), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for r, total in zip(rows, sums, strict=True):
            value, least = builder.load(total), splat(values[2])
            value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            pointer = builder.bitcast(place(target, r, outputs, values[5]), vector.as_pointer())
            builder.store(value, pointer, align=4)

    return types.void(rows, strip, floor, out, row, at), generate


@kernel(reads(float32, 2), reads(float32, 3), float32)
def multiply(rows: Floats, arranged: Floats, floor: float) -> Floats:
    """Return rows × matrix + bias, raised to at least `floor`, in whole strips of columns."""
    if arranged.shape[1:] != (rows.shape[1] + 1, LANES):
        raise ValueError("the rows do not fit the matrix")
    out = np.empty((len(rows), len(arranged) * LANES), np.float32)
    for first in range(0, len(rows), 8 * _ROWS):
        for strip in range(len(arranged)):
            weights = arranged[strip]
            for row in range(first, min(first + 8 * _ROWS, len(rows)), _ROWS):
                _block(rows, weights, floor, out, row, strip * LANES)  # type: ignore[call-arg]
    return out
