"""Choosing the candidates for nodes, and computing their kernel means."""

import numpy as np

from skherd._kernels import Kernel, Rows, Workers, keys, load, pair_sums, stack
from skherd._validation import Indices, Seed, make_rng
from skherd.quadrature._measures import Empirical, Measure, Stein
from skherd.quadrature._selection import Pool, Probes, Settings, quickest_safe_kernel

ALL_CANDIDATES = 4096  # up to this many rows, each is a candidate


def count_candidates(
    measure: Measure,
    settings: Settings,
    requested: int | None,
    by_importance: bool = False,
) -> int:
    """Return how many candidates of its own the measure will supply."""
    n_nodes = settings.n_nodes
    settings.check_candidates(requested)
    if isinstance(measure, Empirical):
        size = measure._size if settings.replace else len(measure._positive_rows())
        if requested is None and size <= ALL_CANDIDATES:
            return size
        count = drawn_by_importance(n_nodes) if by_importance else 8 * n_nodes
        return min(requested or max(2048, count), size)
    if isinstance(measure, Stein):
        # No kernel mean is summed, so candidates are cheaper than for other rows.
        return min(requested or max(16_384, 8 * n_nodes), len(measure.samples))
    return requested or max(4096, 8 * n_nodes)


def drawn_by_importance(n_nodes: int) -> int:
    """Return the default solver's candidates. Beyond, the time buys too little."""
    return min(8 * n_nodes, 4 * n_nodes + 1536)


def draw_pool(
    measure: Measure,
    kernel: Kernel,
    count: int,
    random_state: Seed,
    workers: Workers,
    settings: Settings | None = None,
) -> Pool:
    """Return a pool of `count` of the measure's own points."""
    if not isinstance(measure, Empirical):
        return make_pool(
            measure,
            kernel,
            *measure._draw(count, random_state),
            None,
            workers,
            settings,
        )
    if settings and not settings.replace:
        rng, rows = make_rng(random_state), measure._positive_rows()
        if count < len(rows):
            chances = (
                None
                if measure.weights is None
                else measure.weights[rows] / measure.weights.sum()
            )
            rows = np.sort(rng.choice(rows, count, replace=False, p=chances))
        return make_pool(
            measure, kernel, load(measure._table[rows]), rows, rng, workers, settings
        )
    if count < measure._size:
        rng = make_rng(random_state)
        return make_pool(
            measure, kernel, *measure._draw(count, rng), rng, workers, settings
        )
    points, weights, indices = (
        measure._sample if measure._is_small else measure._distinct()
    )
    means = pair_sums(kernel, points, weights, workers)
    return Pool(kernel, points, indices, means, float(weights @ means))


def make_pool(
    measure: Measure,
    kernel: Kernel,
    points: Rows,
    indices: Indices | None,
    random_state: Seed,
    workers: Workers,
    settings: Settings | None = None,
) -> Pool:
    """Return a pool of these points, with repeats only if each comes once at most."""
    n_points = points.shape[0]
    if settings is None or settings.replace:
        first = np.sort(np.unique(keys(points), return_index=True)[1])
        points, indices = points[first], None if indices is None else indices[first]
    if not isinstance(measure, Empirical) or measure._is_small:
        means = measure._means(kernel, points, workers)
        return Pool(
            kernel, points, indices, means, measure._squared_norm(kernel, workers)
        )
    quick = kernel
    if settings and settings.is_default and settings.equal_weights:
        # Equal weights err far more than a few optimal ones, so test for those.
        quick = quickest_safe_kernel(kernel, points, min(settings.n_nodes, 64))
    return probed_pool(
        measure, kernel, points, indices, n_points, random_state, workers, quick
    )


def probed_pool(
    measure: Empirical,
    kernel: Kernel,
    points: Rows,
    indices: Indices | None,
    n_draws: int,
    random_state: Seed,
    workers: Workers,
    quick_kernel: Kernel | None = None,
) -> Pool:
    """Return a pool whose squared norm, a sum over all pairs of rows, is estimated.

    `quick_kernel` is the twin in single precision, if the means may use it.
    """
    n_probes = min(max(n_draws // 4, 64), 1024)
    fresh = load(
        measure._table[measure._draw_with_repeats(n_probes, make_rng(random_state))]
    )
    means, probe_means = np.split(
        measure._means(quick_kernel or kernel, stack([points, fresh]), workers),
        [-n_probes],
    )
    probes, rough_norm = Probes(fresh, probe_means), float(probe_means.mean())
    return Pool(
        kernel,
        points,
        indices,
        means,
        rough_norm,
        np.inf,
        probes,
        1 / (n_draws + n_probes),
    )
