"""Drawing rows by importance. Outlying ones come more often, and then weigh less."""

import numpy as np

from skherd._kernels import Kernel, Radial, Rows, map_rows
from skherd._validation import Floats, Indices

MAX_REMOTENESS = 4.0  # beyond it, a row is unlike the centre whatever its distance


def remoteness(kernel: Kernel, X: Rows, rows: Indices | None = None) -> Floats:
    """Return half of each row's squared distance from the centre, in length scales."""
    if not isinstance(kernel, Radial):
        return np.ones(X.shape[0] if rows is None else len(rows))
    return np.minimum(
        map_rows(lambda chunk: kernel.embed(chunk).halves, X, rows), MAX_REMOTENESS
    )


def importance(remoteness: Floats, weights: Floats) -> Floats:
    """Return scores that grow as the error does which leaving a row out would cause."""
    scores = remoteness * np.sqrt(remoteness)
    return weights * (scores + (0.1 * (weights @ scores) / weights.sum() or 1.0))


def capped_chances(scores: Floats, count: float) -> Floats:
    """Return min(1, f * scores), for the f that makes them sum to `count`."""
    if count >= np.count_nonzero(scores):
        return (scores > 0).astype(np.float64)
    is_capped = np.zeros(len(scores), dtype=bool)
    while True:
        n_capped = np.count_nonzero(is_capped)
        free = np.where(is_capped, 0.0, scores)
        chances = free / free.sum() * (count - n_capped) + is_capped
        is_capped = chances >= 1
        if chances.max() <= 1 or np.count_nonzero(is_capped) >= count:
            return np.minimum(chances, 1)


def draw(chances: Floats, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Return distinct positions, with the factors that make their sums unbiased.

    Rows of chance 1 are certain. The others are cut into runs of total chance 1, which
    each give one draw. Even steps would be thrown by rows that come in cycles.
    """
    is_certain = chances >= 1
    ends = np.where(is_certain, 0.0, chances).cumsum()
    count = round(ends[-1])
    counts = is_certain.astype(np.intp)
    steps = (np.arange(count) + rng.random(count)) * (ends[-1] / max(count, 1))
    counts += np.bincount(
        ends.searchsorted(steps, side="right"), minlength=len(ends) + 1
    )[:-1]
    drawn = np.flatnonzero(counts)
    return drawn, counts[drawn] / chances[drawn]


def draw_distinct(chances: Floats, rng: np.random.Generator) -> Indices:
    """Return positions of these chances, as many as they sum to."""
    order = rng.permutation(len(chances))
    ends = np.floor(chances[order].cumsum() + rng.random())
    return np.sort(order[np.diff(ends, prepend=0) > 0])


def shortlist(
    n_rows: int, weights: Floats | None, count: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return about `count` rows, drawn by weight alone, and weights that sum to 1."""
    if weights is not None:
        rows, factors = draw(capped_chances(weights, count), rng)
        return rows, weights[rows] * factors / (weights[rows] @ factors)
    if n_rows <= count:
        return np.arange(n_rows), np.full(n_rows, 1 / n_rows)
    # One row of each run, with no array as long as the table.
    edges = np.arange(count + 1) * n_rows // count
    lengths = np.diff(edges)
    return edges[:-1] + (rng.random(count) * lengths).astype(np.intp), lengths / n_rows
