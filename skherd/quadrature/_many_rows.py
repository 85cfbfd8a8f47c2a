"""The default solver on many rows: nodes from a sample, weights from all the rows."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpstrf

from skherd._kernels import Kernel, Rows, Workers, kernel_sums, keys, load, pair_sums
from skherd._validation import Floats, Indices
from skherd.quadrature._importance import (
    capped_chances,
    draw,
    draw_distinct,
    importance,
    remoteness,
    shortlist,
)
from skherd.quadrature._measures import Empirical
from skherd.quadrature._selection import (
    Pool,
    Selection,
    Settings,
    WeightedNodes,
    check_square,
    is_concentrated,
    quickest_safe_kernel,
    select,
)

N_GROUPS = 16  # of the fresh rows that estimate the MMD
SHORTLIST_FACTOR = 4  # rows whose importance is computed, for each that is drawn
ROWS_PER_NODE = 64
MAX_ATTEMPTS = 3


def select_from_sample(
    measure: Empirical,
    kernel: Kernel,
    n_candidates: int,
    settings: Settings,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Pool, Selection]:
    """Return nodes for a table that has more rows than candidates, and their pool."""
    if measure._is_small:
        points, weights, indices = measure._sample
        scores = importance(remoteness(kernel, points), weights)
        drawn = draw_distinct(capped_chances(scores, n_candidates), rng)
        means = pair_sums(kernel, points, weights, workers)
        pool = Pool(
            kernel, points[drawn], indices[drawn], means[drawn], float(weights @ means)
        )
        return pool, select(pool, settings, workers)

    table, n_nodes = measure._table, settings.n_nodes
    # The exact pass grows with the rows, and a larger sample then costs little more.
    n_sampled = max(16_384, ROWS_PER_NODE * n_nodes, 2 * n_candidates) * int(
        np.clip(measure._size // 2**19, 1, 4)
    )
    rows, weights = shortlist(
        table.shape[0], measure._masses, SHORTLIST_FACTOR * n_sampled, rng
    )
    n_checked = max(2048, 4 * n_nodes)
    fresh = measure._draw_with_repeats(SHORTLIST_FACTOR * n_checked, rng)
    distances, fresh_distances = np.split(
        remoteness(kernel, table, np.append(rows, fresh)), [len(rows)]
    )
    scores = importance(distances, weights)
    indices = rows[draw_distinct(capped_chances(scores, n_candidates), rng)]
    fresh_chances = capped_chances(
        importance(fresh_distances, np.ones(len(fresh))), n_checked
    )
    is_checked = rng.random(len(fresh)) < fresh_chances
    points = load(table[np.append(indices, fresh[is_checked])])
    points, checked = points[: len(indices)], points[len(indices) :]
    first = np.sort(np.unique(keys(points), return_index=True)[1])
    points, indices = points[first], indices[first]

    quick = kernel
    if not is_concentrated(measure._masses, n_nodes):
        quick = quickest_safe_kernel(kernel, points, n_nodes)
    is_sampled = measure._size > 1.5 * n_sampled
    if is_sampled:
        drawn, factors = draw(capped_chances(scores, n_sampled), rng)
        factors *= weights[drawn] / (factors @ weights[drawn])
        means = kernel_sums(quick, points, table, factors, workers, rows[drawn])
    else:
        means = measure._means(quick, points, workers)
    # The squared norm is an average of means, and a bound of it is all that is needed.
    pool = Pool(kernel, points, indices, means, float(means.max()), np.inf)
    check_square(
        (pool.diagonal + pool.diagonal[0] - 2 * pool.row(0)).min(), pool.diagonal
    )
    attempts = []
    for _ in range(MAX_ATTEMPTS):
        selection = select(pool, settings, workers, quick)
        nodes = selection.choice.nodes
        exact = (
            measure._means(quick, points[nodes], workers)
            if is_sampled
            else means[nodes]
        )
        own = replace(pool, points=points[nodes], indices=indices[nodes], means=exact)
        choice = own.reweighed(np.arange(len(nodes)))
        objective = own.objective(choice)
        offset = objective - pool.objective(selection.choice)
        trace = [(size, value + offset) for size, value in selection.trace]
        attempts.append(
            (objective, own, selection._replace(choice=choice, trace=trace))
        )
        if not is_sampled or len(choice.nodes) >= 0.98 * len(nodes):
            break
        # Nodes that lose their weight were fitted to the sample's error, as they are
        # under a kernel of low rank. Their exact means tell that error everywhere.
        kept, root = _spanning(kernel.gram(own.points))
        errors = cho_solve((root, True), (exact - pool.means[nodes])[kept])
        pool = replace(
            pool,
            means=pool.means + kernel_sums(kernel, points, own.points[kept], errors),
        )

    objective, pool, selection = min(attempts, key=lambda attempt: attempt[0])
    groups = rng.integers(N_GROUPS, size=checked.shape[0])
    factors = N_GROUPS / (len(fresh) * fresh_chances[is_checked])
    square, std = estimate_squared_mmd(pool, selection.choice, checked, factors, groups)
    pool.squared_norm, pool.squared_norm_std = square - objective, std
    pool.unseen_mass = 1 / (n_candidates + n_checked)
    return pool, selection


def estimate_squared_mmd(
    pool: Pool, choice: WeightedNodes, rows: Rows, factors: Floats, groups: Indices
) -> tuple[float, float]:
    """Return an estimate of the squared MMD, and its standard error.

    The part of the error within the span of the pool's points is known from their exact
    means. The rest is estimated from `rows`: each group of them, weighted by `factors`,
    is an independent and unbiased stand-in for the measure.
    """
    kernel, order = pool.kernel, groups.argsort(kind="stable")
    embedded, edges = (
        kernel.embed(rows[order]),
        groups[order].searchsorted(np.arange(N_GROUPS + 1)),
    )
    members = (groups[order, None] == np.arange(N_GROUPS)) * factors[order, None]
    products = np.zeros((N_GROUPS, N_GROUPS))  # between groups, above the diagonal
    for group in range(N_GROUPS - 1):
        own, later = slice(*edges[group : group + 2]), slice(edges[group + 1], None)
        tile = kernel.between(embedded[own], embedded[later])
        products[group] = members[own, group] @ tile @ members[later]
    # Subtract the nodes from each group, which leaves a stand-in for the error.
    gram, weights = kernel.gram(pool.points), np.zeros(pool.size)
    weights[choice.nodes] = choice.weights
    at_nodes, masses = (
        kernel.between(pool.embedded, embedded) @ members,
        members.sum(axis=0),
    )
    cross = np.outer(
        weights @ at_nodes - masses * (weights @ gram @ weights) / 2, masses
    )
    products += products.T - cross - cross.T
    residuals = np.column_stack([at_nodes, pool.means]) - np.outer(
        gram @ weights, np.append(masses, 1)
    )
    kept, root = _spanning(gram)
    projected = solve_triangular(root, residuals[kept], lower=True)
    products -= projected[:, :-1].T @ projected[:, :-1]
    np.fill_diagonal(products, 0)
    outside = products.sum() / (N_GROUPS * (N_GROUPS - 1))
    # The jackknife, leaving out one group at a time.
    others = (products.sum() - 2 * products.sum(axis=0)) / (
        (N_GROUPS - 1) * (N_GROUPS - 2)
    )
    std = np.sqrt((N_GROUPS - 1) * others.var())
    return float(projected[:, -1] @ projected[:, -1] + max(outside, 0)), float(std)


def _spanning(gram: Floats) -> tuple[Indices, Floats]:
    """Return points that span all the others up to rounding, and their lower factor."""
    factor, order, rank, _ = dpstrf(gram, tol=1e-12 * gram.diagonal().max(), lower=True)
    return order[:rank] - 1, np.tril(factor[:rank, :rank])
