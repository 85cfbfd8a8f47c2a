"""Improving a rule by swapping its nodes for other candidates."""

import numpy as np

from skherd._kernels import Workers
from skherd.quadrature._selection._active_set import ActiveSet
from skherd.quadrature._selection._pool import Pool, WeightedNodes


def automatic_passes(pool: Pool, n_nodes: int) -> int:
    """Return the swap passes that fit a fixed amount of work."""
    # With a sample of many rows, more candidates buy as much as more passes do.
    work = 5e9 if pool.probes is None else 4e8
    return int(np.clip(work / (n_nodes**2 * pool.size), 3, 24))


def anneal(problem: ActiveSet, n_passes: int, workers: Workers) -> WeightedNodes:
    """Swap nodes, with optimal weights, and return the best rule on the way.

    Strict descent is stuck after a few passes. So all but the last passes accept a
    swap that costs up to about twice, and then once, a node's share of the error.
    """
    n_strict = 1 if n_passes < 6 else 2
    tolerances = np.append(np.linspace(2.2, 1, n_passes - n_strict), np.zeros(n_strict))
    best, lowest = problem.choice(), problem.objective
    for tolerance in workers.bar("Swap passes", tolerances):
        share = problem.pool.mmd(problem.objective) ** 2 / len(problem.nodes)
        n_swaps = problem.swap_pass(tolerance * share)
        if problem.objective < lowest - problem.pool.rounding(best.nodes):
            best, lowest = problem.choice(), problem.objective
        if not n_swaps:
            break
    return best
