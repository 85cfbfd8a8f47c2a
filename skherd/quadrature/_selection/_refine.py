"""Improving weighted nodes by swapping them for other candidates."""

import numpy as np

from skherd._kernels import Workers
from skherd._validation import Indices
from skherd.quadrature._selection._active_set import ActiveSet
from skherd.quadrature._selection._pool import ROUNDING, Pool, WeightedNodes
from skherd.quadrature._selection._tableau import (
    DEFAULT_MIN_PIVOTS,
    N_IDLE_LOOKS,
    N_LOOKS,
    swap,
)

LOOKS_PER_PASS = 4  # at each node
SWAP_RATE = 0.1  # the share of the looks that swap
FIRST_TOLERANCE = 0.1  # the loss that a swap may cause at first, over a node's worth
BARRED_SWAPS = 16  # a node that left stays out for this many swaps
BURST_VALUES = 2**30  # the work in one compiled call, which Ctrl-C cannot interrupt
BURST_SWAPS = 256  # and the most swaps, after which rounding is corrected


def automatic_passes(pool: Pool, n_nodes: int) -> int:
    """Return the swap passes that fit a fixed amount of work."""
    # With a sample of many rows, more candidates buy as much as more passes do.
    work = 1.7e9 if pool.is_norm_exact else 4e8
    return int(np.clip(work / (n_nodes**2 * pool.size), 1 if n_nodes > 768 else 2, 24))


def anneal(problem: ActiveSet, n_passes: int, workers: Workers) -> WeightedNodes:
    """Swap nodes, with optimal weights, and return the best on the way.

    Strict descent is soon stuck. So the passes accept swaps that lose a little, and a
    strict one follows them.
    """
    t, pool, count = problem.tableau, problem.pool, len(problem.nodes)
    n_annealed, n_looks = (
        passes * LOOKS_PER_PASS * count for passes in (n_passes, n_passes + 1)
    )
    problem.expect(int(SWAP_RATE * n_annealed))
    losses = problem.masses**2 / np.abs(t.table[:, pool.size :].diagonal()[:count])
    typical_loss, total = float(np.median(losses)), problem.masses.sum()
    levels = np.array([FIRST_TOLERANCE * typical_loss, total])
    least_gain = 1e-4 * typical_loss if problem.is_single else ROUNDING * total
    best_nodes = np.append(problem.nodes, np.full(len(t.nodes) - count, -1))
    burst = int(np.clip(BURST_VALUES // t.table.size, 1, BURST_SWAPS) / SWAP_RATE)

    def search(last_look: int, swap_rate: float, barred: Indices) -> None:
        state = problem.kernel_rows, problem.row_of, barred, best_nodes, levels
        while (start := int(t.counts[N_LOOKS])) < last_look:
            end = min(start + burst, last_look)
            arguments: tuple = (*t, *state, pool.n_fixed, problem.budget, end)
            arguments += swap_rate, least_gain
            while (needed := swap(*arguments)) >= 0:
                problem.kernel_row(needed)
            if t.counts[N_LOOKS] == start:
                return
            bar.update(t.counts[N_LOOKS] - start)
            problem.correct()

    barred = np.full(min(BARRED_SWAPS, count // 2, (pool.size - count) // 4), -1)
    with workers.bar("Swap passes", total=n_looks, unit="look") as bar:
        search(n_annealed, SWAP_RATE, barred)
        barred = barred[barred >= 0]
        problem.min_pivots[barred] = t.vectors[DEFAULT_MIN_PIVOTS, barred]
        levels[0] = t.counts[N_IDLE_LOOKS] = 0
        search(n_looks, 0.0, barred[:0])
    return pool.reweighed(best_nodes[best_nodes >= 0])
