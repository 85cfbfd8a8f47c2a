"""Choosing the kernel for a measure."""

import numpy as np
from sklearn.gaussian_process.kernels import RBF

from skherd._kernels import Kernel, KernelLike, check_kernel, median_distance
from skherd._validation import Floats
from skherd.quadrature._measures import Empirical, Measure, Stein


def choose_kernel(measure: Measure, kernel: KernelLike | None) -> Kernel:
    """Return the user's kernel, checked, or else the measure's default."""
    if isinstance(measure, Stein):
        return measure._own_kernel(kernel)
    points = measure._typical_points()
    if kernel is None:
        kernel = RBF(
            measure._median_distance()
            if isinstance(measure, Empirical)
            else _length_scales(points)
        )
    return check_kernel(kernel, points)


def _length_scales(points: Floats) -> Floats:
    """Return the median distance, in units of each axis's standard deviation."""
    spreads = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
    return spreads * median_distance(points / spreads, np.ones(len(points)))
