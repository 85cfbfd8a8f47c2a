"""The measure of weighted rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skherd._data import warn_if_misaligned
from skherd._kernels import (
    Kernel,
    KernelLike,
    Rows,
    Workers,
    check_finite,
    check_kernel,
    check_rows,
    kernel_sums,
    load,
    median_distance,
    merge,
    pair_sums,
    sum_gradients,
)
from skherd._validation import (
    Floats,
    Indices,
    Seed,
    check_count,
    check_masses,
    make_rng,
)
from skherd.quadrature._measures._base import Measure, labels_of

ALL_PAIRS = 8192  # up to this many rows, herding reports an exact MMD


class Empirical(Measure):
    """The measure that puts a weight on each row of a table.

    Parameters
    ----------
    X : array-like, CSR matrix or dask array of shape (n_samples, n_features)
        The rows. A large table, such as a memory map, is neither copied nor loaded,
        so do not change it while the measure is in use.
    weights : array-like of shape (n_samples,), default=None
        Non-negative weights of any total. None weighs all rows alike.

    Examples
    --------
    >>> from skherd.quadrature import Empirical, herd
    >>> rule = herd(Empirical([[0.0], [1.0], [1.0], [1.0]]), 10)
    >>> rule.indices, rule.weights.round(6)
    (array([1, 0]), array([0.75, 0.25]))
    """

    def __init__(self, X: Any, weights: ArrayLike | None = None) -> None:
        self.X, self._columns = check_rows(X), labels_of(X)
        check_finite(self.X)
        size, self.n_features = self.X.shape
        self.weights = None
        if weights is not None:
            warn_if_misaligned(X, weights=weights)
            self.weights = check_masses("weights", weights, size)
            size = int(np.count_nonzero(self.weights))
        self._size = size  # rows of positive weight
        # A bounded, deterministic sample. For few rows it is the measure itself.
        self._is_small = size <= ALL_PAIRS
        if self._is_small:
            self._sample = self._distinct()
            self._size = len(self._sample[1])
        else:
            drawn = self._draw_with_repeats(1024, np.random.default_rng(0))
            self._sample = self._merge(drawn, np.ones(len(drawn)))

    def sample(self, n_points: int, random_state: Seed = None) -> Rows:
        """Return rows drawn by weight, of shape (n_points, n_features)."""
        count, rng = check_count("n_points", n_points), make_rng(random_state)
        return load(self.X[self._draw_with_repeats(count, rng)])[rng.permutation(count)]

    def kernel_mean(self, kernel: KernelLike, points: Any) -> Floats:
        """Return the weighted mean of k(x, row) at each point, of shape (n_points,)."""
        checked = check_kernel(kernel, self._typical_points())
        return self._means(checked, self._points(points, "points"), Workers())

    def squared_norm(self, kernel: KernelLike) -> float:
        """Return the weighted mean of the kernel over all pairs of rows."""
        return self._squared_norm(
            check_kernel(kernel, self._typical_points()), Workers()
        )

    def _draw(self, count: int, random_state: Seed) -> tuple[Rows, Indices]:
        rng = make_rng(random_state)
        X, weights = self._target()
        # Equal chances need no array of them, which matters for millions of rows.
        chances = weights if weights.strides[0] else None
        drawn = np.sort(rng.choice(len(weights), count, replace=False, p=chances))
        return load(X[drawn]), self._sample[2][drawn] if self._is_small else drawn

    def _means(self, kernel: Kernel, points: Rows, workers: Workers) -> Floats:
        return kernel_sums(kernel, points, *self._target(), workers)

    def _squared_norm(self, kernel: Kernel, workers: Workers) -> float:
        X, weights = self._target()
        weights = np.ascontiguousarray(weights)
        return float(weights @ pair_sums(kernel, load(X), weights, workers))

    def _mean_gradients(
        self, kernel: Kernel, points: Floats, units: Floats, workers: Workers
    ) -> Floats:
        return sum_gradients(kernel, points, *self._target(), units, workers)

    def _rows(self) -> Rows:
        return self.X

    def _typical_points(self) -> Rows:
        return self._sample[0]

    def _median_distance(self) -> float:
        return median_distance(*self._sample[:2])

    def _target(self) -> tuple[Rows, Floats]:
        """Return the rows to sum over, and weights that sum to 1."""
        if self._is_small:
            return self._sample[:2]
        if self.weights is None:
            return self.X, np.broadcast_to(1 / self._size, self._size)
        return self.X, self.weights / self.weights.sum()

    def _draw_with_repeats(self, count: int, rng: np.random.Generator) -> Indices:
        chances = None if self.weights is None else self.weights / self.weights.sum()
        return np.sort(rng.choice(self.X.shape[0], count, p=chances))

    def _positive_rows(self) -> Indices:
        return (
            np.arange(self.X.shape[0])
            if self.weights is None
            else np.flatnonzero(self.weights)
        )

    def _distinct(self) -> tuple[Rows, Floats, Indices]:
        weights = np.ones(self.X.shape[0]) if self.weights is None else self.weights
        positive = np.flatnonzero(weights)
        return self._merge(positive, weights[positive])

    def _merge(self, indices: Indices, weights: Floats) -> tuple[Rows, Floats, Indices]:
        points = load(self.X[indices])
        first, totals = merge(points, weights)
        return points[first], totals / totals.sum(), indices[first]
