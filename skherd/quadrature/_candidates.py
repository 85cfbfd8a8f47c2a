"""Choosing the candidates for nodes, and computing their kernel means."""

import numpy as np

from skherd._kernels import Kernel, Rows, Workers, keys, load, pair_sums, stack
from skherd._validation import Indices, Seed, make_rng
from skherd.quadrature._measures import Empirical, Measure, Stein
from skherd.quadrature._selection import Pool, Probes, Settings

ALL_CANDIDATES = 4096  # up to this many rows, each is a candidate


def count_candidates(
    measure: Measure, settings: Settings, requested: int | None
) -> int:
    """Return how many candidates of its own the measure will supply."""
    n_nodes = settings.n_nodes
    if not settings.replace and requested is not None and requested < n_nodes:
        raise ValueError(
            f"replace=False cannot take n_nodes={n_nodes} from {requested} candidates. "
            "Raise their number (the sampler's max_candidates)."
        )
    if isinstance(measure, Empirical):
        size = measure._size if settings.replace else len(measure._positive_rows())
        if requested is None and size <= ALL_CANDIDATES:
            return size
        return min(requested or max(2048, 8 * n_nodes), size)
    if isinstance(measure, Stein):
        # No kernel mean is summed, so candidates are cheaper than for other rows.
        return min(requested or max(16_384, 8 * n_nodes), len(measure.samples))
    return requested or max(4096, 8 * n_nodes)


def draw_pool(
    measure: Measure,
    kernel: Kernel,
    count: int,
    random_state: Seed,
    workers: Workers,
    merge: bool = True,
) -> Pool:
    """Return a pool of `count` of the measure's own points."""
    if not isinstance(measure, Empirical):
        return make_pool(
            measure, kernel, *measure._draw(count, random_state), None, workers, merge
        )
    if not merge:
        rng, rows = make_rng(random_state), measure._positive_rows()
        if count < len(rows):
            chances = (
                None
                if measure.weights is None
                else measure.weights[rows] / measure.weights.sum()
            )
            rows = np.sort(rng.choice(rows, count, replace=False, p=chances))
        return make_pool(
            measure, kernel, load(measure.X[rows]), rows, rng, workers, merge
        )
    if count < measure._size:
        rng = make_rng(random_state)
        return make_pool(measure, kernel, *measure._draw(count, rng), rng, workers)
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
    merge: bool = True,
) -> Pool:
    """Return a pool of these points, without their repeats if `merge`."""
    n_points = points.shape[0]
    if merge:
        first = np.sort(np.unique(keys(points), return_index=True)[1])
        points, indices = points[first], None if indices is None else indices[first]
    if not isinstance(measure, Empirical) or measure._is_small:
        means = measure._means(kernel, points, workers)
        return Pool(
            kernel, points, indices, means, measure._squared_norm(kernel, workers)
        )
    # The squared norm would need all pairs of rows, so fresh draws estimate it.
    n_probes = min(max(n_points // 4, 64), 1024)
    fresh = load(
        measure.X[measure._draw_with_repeats(n_probes, make_rng(random_state))]
    )
    means, probe_means = np.split(
        measure._means(kernel, stack([points, fresh]), workers), [-n_probes]
    )
    probes = Probes(fresh, probe_means, unseen_mass=1 / (n_points + n_probes))
    return Pool(
        kernel, points, indices, means, float(probe_means.mean()), np.inf, probes
    )
