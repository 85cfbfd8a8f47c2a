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
    check_row_weights,
    check_rows,
    checksums,
    hashes,
    is_dask,
    kernel_sums,
    load,
    map_rows,
    median_distance,
    merge,
    pair_sums,
    sum_gradients,
    verified,
)
from skherd._storage import with_defaults
from skherd._validation import (
    Floats,
    Indices,
    Seed,
    check_count,
    make_rng,
)
from skherd.quadrature._importance import capped_chances, draw
from skherd.quadrature._measures._base import Measure, labels_of

ALL_PAIRS = 8192  # up to this many rows, herding reports an exact MMD
SAMPLE_ROWS = 1024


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

    _migrations = (with_defaults(_checksums=None, _merged=None),)

    def __init__(self, X: Any, weights: ArrayLike | None = None) -> None:
        self.X, self._columns = check_rows(X), labels_of(X)
        size, self.n_features = self.X.shape
        self.weights = None
        self._checksums = None  # of the blocks of a dask array that is read again
        self._merged: Floats | None = None  # the weights, with repeats' on their first
        if is_dask(self.X) and weights is None and size <= ALL_PAIRS:
            self.X = check_rows(self.X.compute())  # one read cannot contradict itself
        if is_dask(self.X):
            self._checksums = checksums(self.X)
        else:
            check_finite(self.X)
        if weights is not None:
            warn_if_misaligned(X, weights=weights)
            self.weights = check_row_weights("weights", weights, size)
            size = int(np.count_nonzero(self.weights))
        self._size = size  # rows of positive weight
        # A bounded, deterministic sample. For few rows it is the measure itself.
        if size > ALL_PAIRS:
            drawn = self._draw_with_repeats(SAMPLE_ROWS, np.random.default_rng(0))
            self._sample = self._merge(drawn, np.ones(len(drawn)))
            if len(self._sample[1]) < 0.75 * SAMPLE_ROWS:  # under 1,700 distinct rows
                self._merge_repeats()
        self._is_small = self._size <= ALL_PAIRS
        if self._is_small:
            self._sample = self._distinct()
            self._size = len(self._sample[1])

    def sample(self, n_points: int, random_state: Seed = None) -> Rows:
        """Return rows drawn by weight, of shape (n_points, n_features)."""
        count, rng = check_count("n_points", n_points), make_rng(random_state)
        return load(self._table[self._draw_with_repeats(count, rng)])[
            rng.permutation(count)
        ]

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
        return self._table

    def _typical_points(self) -> Rows:
        return self._sample[0]

    def _median_distance(self) -> float:
        return median_distance(*self._sample[:2])

    @property
    def _table(self) -> Rows:
        """The rows. A dask array checks, as it is read, that they have not moved."""
        return self.X if self._checksums is None else verified(self.X, self._checksums)

    @property
    def _masses(self) -> Floats | None:
        return self.weights if self._merged is None else self._merged

    def _target(self) -> tuple[Rows, Floats]:
        """Return the rows to sum over, and weights that sum to 1."""
        if self._is_small:
            return self._sample[:2]
        if self._masses is None:
            return self._table, np.broadcast_to(1 / self._size, self._size)
        return self._table, self._masses / self._masses.sum()

    def _merge_repeats(self) -> None:
        """Let the first of equal rows stand for all, or draws find little else."""
        rows = self._positive_rows()
        _, first, groups = np.unique(
            map_rows(hashes, self._table)[rows], return_index=True, return_inverse=True
        )
        totals = np.bincount(
            groups, None if self.weights is None else self.weights[rows]
        )
        self._merged, self._size = np.zeros(self.X.shape[0]), len(first)
        self._merged[rows[first]] = totals
        drawn, factors = draw(
            capped_chances(self._merged, SAMPLE_ROWS), np.random.default_rng(0)
        )
        self._sample = self._merge(drawn, factors * self._merged[drawn])

    def _draw_with_repeats(self, count: int, rng: np.random.Generator) -> Indices:
        chances = None if self._masses is None else self._masses / self._masses.sum()
        return np.sort(rng.choice(self.X.shape[0], count, p=chances))

    def _positive_rows(self) -> Indices:
        return (
            np.arange(self.X.shape[0])
            if self.weights is None
            else np.flatnonzero(self.weights)
        )

    def _distinct(self) -> tuple[Rows, Floats, Indices]:
        weights = np.ones(self.X.shape[0]) if self._masses is None else self._masses
        positive = np.flatnonzero(weights)
        return self._merge(positive, weights[positive])

    def _merge(self, indices: Indices, weights: Floats) -> tuple[Rows, Floats, Indices]:
        points = load(self._table[indices])
        first, totals = merge(points, weights)
        return points[first], totals / totals.sum(), indices[first]
