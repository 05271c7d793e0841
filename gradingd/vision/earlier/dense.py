"""The one matrix product of the cascade, for networks, masks and Zernike moments alike.

These products are small, and BLAS spends as long on arranging them as on multiplying. Here the
matrix is arranged once, and the inner loop is written in LLVM's portable vectors because numba's
own loops cannot keep a block of sums in registers. A row's result does not depend on other rows.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import float32, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gradingd.capture.views import Floats
from gradingd.kernel import kernel, reads

LANES = 16
_ROWS = 6  # with LANES, as many sums as fit the registers of every common processor
# With AVX-512 twice as many fit, and each input is then loaded once for two strips.
_STRIPS = 2 if binding.get_host_cpu_features().get("avx512f") else 1


def arrange(matrix: NDArray[np.floating], bias: NDArray[np.floating] | float = 0.0) -> Floats:
    """Return a matrix of inputs × outputs in strips of LANES outputs, each ending in its biases."""
    inputs, outputs = matrix.shape
    padded = np.zeros((inputs + 1, -(-outputs // LANES) * LANES), np.float32)
    padded[:-1, :outputs], padded[-1, :outputs] = matrix, bias
    return np.ascontiguousarray(padded.reshape(inputs + 1, -1, LANES).swapaxes(0, 1))


@intrinsic(prefer_literal=True)
def _block(
    _context: Any, rows: Any, matrix: Any, floor: Any, out: Any, row: Any, at: Any, strips: Any
) -> Any:
    """Fill _ROWS rows of `out` from `row` on, and a constant number of strips from `at` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, weights, target = (
            context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 1, 3)
        )
        vector, index = ir.VectorType(ir.FloatType(), LANES), values[4].type
        count, inputs = cgutils.unpack_tuple(builder, source.shape)
        all_strips, depth, _ = cgutils.unpack_tuple(builder, weights.shape)

        def place(array: Any, row: Any, width: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])

        def lanes(array: Any, row: Any, width: Any, column: Any) -> Any:
            vectors = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(vectors, [builder.add(builder.mul(row, width), column)])

        def splat(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        # Rows past the end repeat the last one.
        last = builder.sub(count, index(1))
        wanted = [builder.add(values[4], index(k)) for k in range(_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in wanted]
        columns = [builder.add(values[5], index(k)) for k in range(strips.literal_value)]

        def weight(strip: Any, k: Any) -> Any:
            return builder.load(lanes(weights, strip, depth, k), align=4)

        sums = [
            (r, strip, cgutils.alloca_once_value(builder, weight(strip, inputs)))
            for r in rows
            for strip in columns
        ]
        with cgutils.for_range(builder, inputs) as loop:
            for r, strip, total in sums:
                factor = splat(builder.load(place(source, r, inputs, loop.index)))
                product = builder.fmul(factor, weight(strip, loop.index), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for r, strip, total in sums:
            value, least = builder.load(total), splat(values[2])
            value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            builder.store(value, lanes(target, r, all_strips, strip), align=4)

    return types.void(rows, matrix, floor, out, row, at, strips), generate


@kernel(reads(float32, 2), reads(float32, 3), float32)
def multiply(rows: Floats, arranged: Floats, floor: float) -> Floats:
    """Return rows × matrix + bias, raised to at least `floor`, in whole strips of columns."""
    if arranged.shape[1:] != (rows.shape[1] + 1, LANES):
        raise ValueError("the rows do not fit the matrix")
    out = np.empty((len(rows), len(arranged) * LANES), np.float32)
    for first in range(0, len(rows), 8 * _ROWS):
        for strip in range(0, len(arranged), _STRIPS):
            for row in range(first, min(first + 8 * _ROWS, len(rows)), _ROWS):
                if strip + _STRIPS <= len(arranged):
                    _block(rows, arranged, floor, out, row, strip, _STRIPS)  # type: ignore[call-arg]
                else:
                    _block(rows, arranged, floor, out, row, strip, 1)  # type: ignore[call-arg]
    return out
