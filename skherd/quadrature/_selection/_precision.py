"""Telling when single precision is enough."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from skherd._kernels import Kernel, Rows
from skherd._validation import Floats

MIN_PIVOT = 1e-4  # a thousand times the rounding
FEW_NODES = 320  # more have smaller weights, whose changes leave less rounding


def is_concentrated(weights: Floats | None, n_nodes: int) -> bool:
    """Return whether so few rows hold the weight that sums need double precision.

    The nodes match those rows exactly, so the MMD is small beside their rounding.
    """
    if weights is None:
        return False
    count = min(n_nodes, len(weights))
    return bool(np.partition(weights, -count)[-count:].sum() > weights.sum() / 2)


def quickest_safe_kernel(kernel: Kernel, points: Rows, n_nodes: int) -> Kernel:
    """Return the kernel's twin in single precision, unless the points are too smooth.

    They are if fewer than `n_nodes` of half as many again explain all of those nearly
    to rounding, as a pivoted Cholesky factorisation tells.
    """
    single, size = kernel.in_single_precision(), points.shape[0]
    if single is None:
        return kernel
    some = points[np.linspace(0, size - 1, min(size, n_nodes * 3 // 2), dtype=np.intp)]
    gram = kernel.gram(some)
    least = MIN_PIVOT * np.clip((FEW_NODES / n_nodes) ** 2, 0.1, 1)
    rank = dpstrf(gram.T, tol=least * gram.diagonal().max(), overwrite_a=True)[2]
    return single if rank >= n_nodes else kernel
