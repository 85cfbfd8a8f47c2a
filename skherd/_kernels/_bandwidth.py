"""The median distance, which sets the default length scale."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from skherd._kernels._distances import Scaled, median_row
from skherd._kernels._rows import Rows
from skherd._validation import Floats

MAX_ROWS = 768


def median_distance(X: Rows, weights: Floats) -> float:
    """Return the weighted median distance between distinct rows, or else 1."""
    scaled = Scaled.of(X, median_row(X), np.broadcast_to(1.0, X.shape[1]))
    weights = weights / weights.sum()
    if len(weights) > MAX_ROWS:
        # Even steps from the centre outwards depend on no order of rows or columns.
        order = np.argsort(scaled.halves, kind="stable")
        chances = (weights[order] + 1 / len(weights)) / 2
        steps = (np.arange(MAX_ROWS) + np.sqrt(0.5)) / MAX_ROWS
        picks, counts = np.unique(
            chances.cumsum().searchsorted(steps), return_counts=True
        )
        scaled, weights = (
            scaled[order[picks]],
            counts * weights[order[picks]] / chances[picks],
        )
    if sparse.issparse(X) or X.shape[1] > 64:  # there a matrix product is far quicker
        halves = scaled.half_squares(scaled, far=np.inf, close=1e-3)
        distances = np.sqrt(2 * squareform(halves, checks=False).clip(0))
    else:
        distances = pdist(scaled.rows)
    pair_weights = squareform(np.outer(weights, weights), checks=False) * (
        distances > 0
    )
    if not pair_weights.any():
        return 1.0
    order = np.argsort(distances)
    below = pair_weights[order].cumsum()
    # The tolerance keeps rounding from choosing a side when the cut falls on a step.
    median = distances[order[below.searchsorted((0.5 - 1e-9) * below[-1])]]
    if not 1e-150 < median < 1e150:
        raise ValueError(
            f"The median distance between rows is {median:.3g}, whose square is "
            "beyond floating point. Rescale the rows."
        )
    return float(median)
