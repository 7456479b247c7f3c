"""Number types, and elementary functions written so that loops over them vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlin.kernels.compile import inline
from fastlin.kernels.simd.vectors import choose, reinterpret

Array = NDArray[Any]

# An unsigned index spares Numba's check for a negative one.
u32: Callable[[Any], Any] = np.uint32
u64: Callable[[Any], Any] = np.uint64
i32: Callable[[Any], Any] = np.int32
i64: Callable[[Any], Any] = np.int64
f32: Callable[[Any], Any] = np.float32
f64: Callable[[Any], Any] = np.float64

_LN2 = f32(math.log(2))


@inline
def exp(x: Any) -> Any:
    """e**x for x <= 0. A float32 takes a polynomial, and never sinks to a slow subnormal."""
    if not isinstance(x, np.float32):
        return math.exp(x)
    t = choose(x < f32(-60), f32(-60), x) * f32(1 / _LN2)
    whole = np.floor(t + f32(0.5))
    r = (t - whole) * _LN2
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * reinterpret(i32(i32(whole) + 127 << 23))


@inline
def log(x: Any) -> Any:
    """ln x for x > 0. A float32 is split into a power of two and a factor near 1."""
    if not isinstance(x, np.float32):
        return math.log(x)
    power = i32(reinterpret(f32(x)) - 0x3F3504F3) >> 23
    factor = reinterpret(i32(reinterpret(f32(x)) - (power << 23)))
    s = (factor - f32(1)) / (factor + f32(1))
    t = s * s
    series = f32(2) + t * (f32(2 / 3) + t * (f32(2 / 5) + t * f32(2 / 7)))
    return f32(i32(power)) * _LN2 + s * series
