"""Arithmetic on triples, both points and colours, for kernels. Tuples stay in registers."""

import math
from typing import Any

from gradingd.fruit import Vector
from gradingd.kernel import inlined


@inlined
def triple(field: Any) -> Vector:
    return (field[0], field[1], field[2])


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


@inlined
def scaled(a: Vector, factor: float) -> Vector:
    return (a[0] * factor, a[1] * factor, a[2] * factor)


@inlined
def times(a: Vector, b: Vector) -> Vector:
    return (a[0] * b[0], a[1] * b[1], a[2] * b[2])


@inlined
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """Return a + factor × b."""
    return (a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2])


@inlined
def mix(a: Vector, b: Vector, share: float) -> Vector:
    return plus(a, (b[0] - a[0], b[1] - a[1], b[2] - a[2]), share)


@inlined
def unit(a: Vector) -> Vector:
    return scaled(a, 1.0 / math.sqrt(dot(a, a)))


@inlined
def ramp(value: float) -> float:
    """Clip to between 0 and 1."""
    return min(max(value, 0.0), 1.0)


@inlined
def ease(value: float) -> float:
    """Rise smoothly from 0 to 1, passing one half at one half."""
    share = ramp(value)
    return share * share * (3.0 - 2.0 * share)
