"""Choosing rows of a table under a kernel that knows them by their positions."""

from typing import NamedTuple, Protocol

import numpy as np

from skherd._progress import ProgressBar
from skherd._validation import Floats, Indices
from skherd.herding._tables._annealing import anneal_equal_weights
from skherd.quadrature import _select_nodes

N_CANDIDATES = 4096  # per round: their kernel matrix takes 134 MB
ROUND_SIZE = 1024


class RowKernel(Protocol):
    """A kernel between the rows of one table, and its means over all of them."""

    squared_norm: float  # the mean over all pairs of rows

    def __call__(self, first: Indices, second: Indices) -> Floats:
        """Return the kernel between two sets of rows."""

    def means(self, rows: Indices) -> Floats:
        """Return the mean of the kernel between each of `rows` and the table."""


class Chosen(NamedTuple):
    """Rows in ascending order, their weights, and the MMD from the table."""

    rows: Indices
    weights: Floats
    mmd: float


def choose_rows(
    kernel: RowKernel,
    chances: Floats,
    n: int,
    rng: np.random.Generator,
    *,
    equal_weights: bool,
    kept: Indices | None = None,
    least_weights: Floats | None = None,
    refine: int | str = "auto",
    verbose: bool = False,
) -> Chosen:
    """Choose up to n distinct rows, among candidates that are drawn by `chances`.

    The cost of herding is cubic in the rows chosen, so many are chosen in rounds. Each
    has its part of the mass, and aims at whatever the rounds before it have left.
    The rows in `kept` start with `least_weights`, and the first round may add to them.
    """
    rows = np.arange(0) if kept is None else kept
    weights = np.zeros(0) if least_weights is None else least_weights
    means, own = kernel.means(rows), weights @ _kernel_sums(kernel, rows, rows, weights)
    fixed = rows[:0] if equal_weights else rows[-ROUND_SIZE:]
    n_rounds = max(-(-(n - len(rows)) // ROUND_SIZE), min(len(fixed), 1))
    sizes = np.diff(np.linspace(len(rows), n, n_rounds + 1).astype(int))
    parts = sizes / sizes.sum() if sizes.any() else np.ones(n_rounds)
    masses = (1 - weights.sum()) * parts
    rounds = zip(sizes, masses, strict=True)
    for size, mass in ProgressBar(rounds, "Rounds", n_rounds, disable=not verbose):
        pool = np.append(fixed, _draw_candidates(chances, rows, rng))
        gram, pool_means = kernel(pool, pool), kernel.means(pool)
        so_far, total = _kernel_sums(kernel, pool, rows, weights), weights.sum() + mass
        left = total**2 * kernel.squared_norm - 2 * total * weights @ means + own
        targets, size = (
            (total * pool_means - so_far) / mass,
            min(size + len(fixed), len(pool)),
        )
        if equal_weights:
            picks, shares = (
                anneal_equal_weights(gram, targets, size, rng),
                np.full(size, 1 / size),
            )
        else:
            picks, shares = _select_nodes(
                gram,
                targets,
                left / mass**2,
                size,
                n_fixed=len(fixed),
                refine=refine,
                verbose=verbose,
            )
        added = mass * shares
        own += added @ (2 * so_far[picks] + gram[np.ix_(picks, picks)] @ added)
        rows, weights = np.append(rows, pool[picks]), np.append(weights, added)
        means, fixed = np.append(means, pool_means[picks]), fixed[:0]
    squared_mmd = kernel.squared_norm - 2 * weights @ means + own
    rows, places = np.unique(rows, return_inverse=True)
    weights = np.bincount(places, None if equal_weights else weights).astype(np.float64)
    return Chosen(
        rows, weights / weights.sum(), float(np.sqrt(max(float(squared_mmd), 0)))
    )


def _kernel_sums(
    kernel: RowKernel, at: Indices, rows: Indices, weights: Floats
) -> Floats:
    """Return kernel(at, rows) @ weights, a block of rows at a time."""
    sums = np.zeros(len(at))
    for start in range(0, len(rows), 256):
        block = slice(start, start + 256)
        sums += kernel(at, rows[block]) @ weights[block]
    return sums


def thinned(
    shares: Floats, size: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return at most `size` rows and shares, which stand for all without bias."""
    rows = np.flatnonzero(shares)
    if len(rows) <= size:
        return rows, shares[rows]
    drawn, counts = np.unique(resampled(shares, size, rng), return_counts=True)
    return drawn, counts / size


def resampled(shares: Floats, size: int, rng: np.random.Generator) -> Indices:
    """Return `size` rows, each about as often as its share says."""
    # Unshuffled, even steps could fall in with a period of the table.
    rows = rng.permutation(np.flatnonzero(shares))
    steps = (np.arange(size) + rng.random()) / size * shares.sum()
    return rows[shares[rows].cumsum().searchsorted(steps).clip(max=len(rows) - 1)]


def _draw_candidates(
    chances: Floats, taken: Indices, rng: np.random.Generator
) -> Indices:
    free = chances > 0
    free[taken] = False
    rows = np.flatnonzero(free)
    if len(rows) <= N_CANDIDATES:
        return rows
    waits = rng.standard_exponential(len(rows)) / chances[rows]
    return np.sort(rows[np.argpartition(waits, N_CANDIDATES)[:N_CANDIDATES]])
