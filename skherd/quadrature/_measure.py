"""What herding needs of a measure."""

from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.gaussian_process.kernels import RBF

from skherd._storage import Stored
from skherd._validation import Floats, Indices
from skherd.quadrature._bandwidth import median_distance
from skherd.quadrature._gradients import central_differences
from skherd.quadrature._kernels import Kernel, KernelLike, check_kernel
from skherd.quadrature._pool import Pool
from skherd.quadrature._rows import (
    Rows,
    check_columns,
    check_finite,
    check_rows,
    keys,
    like,
    load,
)
from skherd.quadrature._sums import Workers

KNOWN_PAIRS = (
    "Kernel means are known for UniformBox with RBF or Matern, for NormalMixture with "
    "RBF, and for Empirical with any kernel. To use this kernel, draw samples from "
    "the measure and pass Empirical(samples)."
)


class Measure(Stored):
    """A probability measure whose kernel mean can be computed.

    A new measure sets `n_features` and writes the first four methods.
    """

    n_features: int
    _columns: list[str] | None = None  # of the frame that it was made from

    def _supports(self, kernel: Kernel) -> bool:
        """Tell whether the kernel mean is known."""
        raise NotImplementedError

    def _draw(
        self, count: int, rng: np.random.Generator
    ) -> tuple[Rows, Indices | None]:
        """Return points that cover the measure, and their rows in the user's data."""
        raise NotImplementedError

    def _means(self, kernel: Any, points: Rows, workers: Workers) -> Floats:
        """Return m(x) = E k(x, Y) at each point."""
        raise NotImplementedError

    def _squared_norm(self, kernel: Any, workers: Workers) -> float:
        """Return C = E k(Y, Y')."""
        raise NotImplementedError

    def _mean_gradients(
        self, kernel: Kernel, points: Floats, units: Floats, workers: Workers
    ) -> Floats:
        """Return the gradient of m at each point. `units` are typical distances."""
        return central_differences(
            lambda moved: self._means(kernel, moved, workers), points, units
        )

    def _bounds(self) -> tuple[Floats | float, Floats | float]:
        """Return the box within which nodes may move."""
        return -np.inf, np.inf

    def _rows(self) -> Rows | None:
        """Return the rows that the user gave, if any."""
        return None

    def _typical_points(self) -> Rows:
        return self._draw(512, np.random.default_rng(0))[0]

    def _default_length_scale(self) -> Floats | float:
        points = self._typical_points()
        spreads = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
        return spreads * median_distance(points / spreads, np.ones(len(points)))

    def _kernel(self, kernel: KernelLike | None) -> Kernel:
        if kernel is None:
            kernel = RBF(self._default_length_scale())
        checked = check_kernel(kernel, self._typical_points())
        if not self._supports(checked):
            raise ValueError(
                f"The mean of kernel={kernel!r} under {type(self).__name__} is not "
                f"known. {KNOWN_PAIRS}"
            )
        return checked

    def _points(self, nodes: Any, name: str) -> Rows:
        """Return the user's nodes as the kernel takes them."""
        check_columns(nodes, name, self._columns)
        nodes = load(check_rows(nodes, name))
        check_finite(nodes, name)
        if nodes.shape[1] != self.n_features:
            raise ValueError(
                f"{name} has {nodes.shape[1]} features, but the measure has "
                f"{self.n_features}."
            )
        return like(self._typical_points(), nodes)

    def _n_candidates(self, n_nodes: int, requested: int | None) -> int:
        """Return how many candidates of its own the measure will supply."""
        return requested or max(4096, 8 * n_nodes)

    def _own_pool(
        self, kernel: Kernel, count: int, rng: np.random.Generator, workers: Workers
    ) -> Pool:
        return self._pool(kernel, *self._draw(count, rng), rng, workers)

    def _pool(
        self,
        kernel: Kernel,
        points: Rows,
        indices: Indices | None,
        rng: np.random.Generator,
        workers: Workers,
    ) -> Pool:
        points, indices = without_repeats(points, indices)
        means = self._means(kernel, points, workers)
        return Pool(kernel, points, indices, means, self._squared_norm(kernel, workers))


def sobol_points(count: int, n_features: int, rng: np.random.Generator) -> Floats:
    """Return scrambled Sobol points in the open unit cube."""
    sampler = qmc.Sobol(n_features, rng=rng)
    return sampler.random_base2((count - 1).bit_length())[:count] + 2.0**-31


def without_repeats(
    points: Rows, indices: Indices | None
) -> tuple[Rows, Indices | None]:
    """Keep the first of each set of equal candidates."""
    first = np.sort(np.unique(keys(points), return_index=True)[1])
    return points[first], None if indices is None else indices[first]


def check_measure(measure: object) -> Measure:
    """Return `measure` if it is one."""
    if not isinstance(measure, Measure):
        raise ValueError(
            "measure must be an Empirical, a UniformBox, a NormalMixture or a Stein; "
            f"got {type(measure).__name__}. For rows of data, use Empirical(X)."
        )
    return measure
