"""Radial kernels as functions of distance, applied in place to a tile.

NumPy vectorises a double-precision exponential only with AVX-512. These loops
vectorise everywhere, and finish the squared distance in the same pass.
"""

import math

import numpy as np
from sklearn.gaussian_process.kernels import Matern

from skherd._jit import jit
from skherd._validation import Floats

LOG2_E = 1 / math.log(2)
# The [5/5] Pade approximant of 2**x, good to 1e-15 for |x| <= 1/2.
PADE = tuple(
    coefficient * math.log(2) ** power
    for power, coefficient in enumerate([30240, 15120, 3360, 420, 30, 1])
)
# Adding this rounds to an integer, and leaves its biased exponent in the low bits.
ROUNDER = 1.5 * 2**52 + 1023
MAX_NU = 50  # above it, the Bessel function overflows where the kernel is not yet 1


@jit
def _exp(x: float) -> float:
    """Return exp(x) for x < 700, and 0 where it is so small as to breed subnormals."""
    x = x * LOG2_E if x > -200.0 else -1023.0
    rounded = x + ROUNDER
    rest = x - (rounded - ROUNDER)
    square = rest * rest
    even = PADE[0] + square * (PADE[2] + square * PADE[4])
    odd = rest * (PADE[1] + square * (PADE[3] + square * PADE[5]))
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return (even + odd) / (even - odd) * power_of_two


@jit
def gaussian(tile: Floats, row_halves: Floats, column_halves: Floats) -> None:
    """Turn inner products x.y into exp(-|x - y|^2 / 2), given each |x|^2 / 2."""
    for i in range(tile.shape[0]):
        row_half = row_halves[i]
        for j in range(tile.shape[1]):
            tile[i, j] = _exp(tile[i, j] - (row_half + column_halves[j]))


@jit
def matern(tile: Floats, row_halves: Floats, column_halves: Floats, nu: float) -> None:
    """Turn inner products into the Matern kernel of `nu` 1/2, 3/2 or 5/2."""
    linear = 1.0 if nu > 1 else 0.0
    quadratic = 1 / 3 if nu > 2 else 0.0
    for i in range(tile.shape[0]):
        row_half = row_halves[i]
        for j in range(tile.shape[1]):
            half_square = row_half + column_halves[j] - tile[i, j]
            z = math.sqrt(4 * nu * min(max(half_square, 0.0), 1e6))
            tile[i, j] = (1 + z * (linear + z * quadratic)) * _exp(-z)


def any_matern(half_squares: Floats, nu: float) -> Floats:
    """Return the Matern kernel of any `nu` up to `MAX_NU`, given |x - y|^2 / 2."""
    distances = np.sqrt(2 * half_squares.clip(0, 1e6))
    with np.errstate(invalid="ignore"):
        values = Matern(nu=nu)(distances.reshape(-1, 1), [[0.0]])
    return np.fmin(values, 1).reshape(distances.shape)  # 0 * inf stands for 1
