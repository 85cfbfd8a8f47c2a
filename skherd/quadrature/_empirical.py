"""The measure of weighted rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skherd._validation import Floats, Indices, check_masses
from skherd.quadrature._bandwidth import median_distance
from skherd.quadrature._gradients import sum_gradients
from skherd.quadrature._kernels import Kernel
from skherd.quadrature._measure import Measure, without_repeats
from skherd.quadrature._pool import Pool, Probes
from skherd.quadrature._rows import (
    Rows,
    check_finite,
    check_rows,
    column_names,
    load,
    merge,
    stack,
)
from skherd.quadrature._sums import Workers, kernel_sums, pair_sums

ALL_CANDIDATES = 4096  # up to this many rows, each is a candidate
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
        self.X, self._columns = check_rows(X), column_names(X)
        check_finite(self.X)
        size, self.n_features = self.X.shape
        self.weights = None
        if weights is not None:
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

    def _supports(self, kernel: Kernel) -> bool:
        return True

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Rows, Indices]:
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

    def _default_length_scale(self) -> float:
        return median_distance(*self._sample[:2])

    def _n_candidates(self, n_nodes: int, requested: int | None) -> int:
        if requested is None and self._size <= ALL_CANDIDATES:
            return self._size
        return min(requested or max(2048, 8 * n_nodes), self._size)

    def _own_pool(
        self, kernel: Kernel, count: int, rng: np.random.Generator, workers: Workers
    ) -> Pool:
        if count < self._size:
            return super()._own_pool(kernel, count, rng, workers)
        points, weights, indices = self._sample if self._is_small else self._distinct()
        means = pair_sums(kernel, points, weights, workers)
        return Pool(kernel, points, indices, means, float(weights @ means))

    def _pool(
        self,
        kernel: Kernel,
        points: Rows,
        indices: Indices | None,
        rng: np.random.Generator,
        workers: Workers,
    ) -> Pool:
        if self._is_small:
            return super()._pool(kernel, points, indices, rng, workers)
        n_probes = min(max(points.shape[0] // 4, 64), 1024)
        unseen_mass = 1 / (points.shape[0] + n_probes)
        points, indices = without_repeats(points, indices)
        fresh = load(self.X[self._draw_with_repeats(n_probes, rng)])
        means, probe_means = np.split(
            self._means(kernel, stack([points, fresh]), workers), [-n_probes]
        )
        rough_norm = float(probe_means.mean())
        probes = Probes(fresh, probe_means, unseen_mass)
        return Pool(kernel, points, indices, means, rough_norm, np.inf, probes)

    def _target(self) -> tuple[Rows, Floats]:
        """Return the rows to sum over, and weights that sum to 1."""
        if self._is_small:
            return self._sample[:2]
        if self.weights is None:
            return self.X, np.broadcast_to(1 / self._size, self._size)
        return self.X, self.weights / self.weights.sum()

    def _draw_with_repeats(self, count: int, rng: np.random.Generator) -> Indices:
        chances = None if self.weights is None else self._target()[1]
        return np.sort(rng.choice(self.X.shape[0], count, p=chances))

    def _distinct(self) -> tuple[Rows, Floats, Indices]:
        weights = np.ones(self.X.shape[0]) if self.weights is None else self.weights
        positive = np.flatnonzero(weights)
        return self._merge(positive, weights[positive])

    def _merge(self, indices: Indices, weights: Floats) -> tuple[Rows, Floats, Indices]:
        points = load(self.X[indices])
        first, totals = merge(points, weights)
        return points[first], totals / totals.sum(), indices[first]
