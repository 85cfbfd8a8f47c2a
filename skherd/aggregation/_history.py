"""The row-by-row record of an aggregator."""

from dataclasses import dataclass

import numpy as np

from skherd._storage import Stored
from skherd._validation import Floats


@dataclass(frozen=True, eq=False)
class History(Stored):
    """What an aggregator with ``store_history=True`` did, a row each.

    For a classifier, `forecasts` and `predictions` are the probabilities given to the
    true class, and `y` is 1. Rows that came before any member was fitted have NaN
    weights and predictions, and a sample weight of 0.

    Attributes
    ----------
    weights : ndarray of shape (n_rows, n_experts)
        The weights that made each prediction; 0 for an expert asleep.
    forecasts : ndarray of shape (n_rows, n_experts)
        The experts' forecasts; NaN for an expert asleep.
    predictions : ndarray of shape (n_rows,)
        The mixture's forecasts, as issued.
    y : ndarray of shape (n_rows,)
        The outcomes.
    sample_weight : ndarray of shape (n_rows,)
        The rows' weights.

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> model = ForecastAggregator(rule="mlpol", store_history=True)
    >>> model.fit([[1.0, 3.0], [2.0, 4.0]], [1.0, 2.0]).history_.weights
    array([[0.5, 0.5],
           [1. , 0. ]])
    """

    weights: Floats
    forecasts: Floats
    predictions: Floats
    y: Floats
    sample_weight: Floats


def joined(*pieces: History) -> History:
    """Return the pieces end to end, in new arrays."""
    columns = zip(*(vars(piece).values() for piece in pieces), strict=True)
    return History(*map(np.concatenate, columns))


def extended(pieces: tuple[History, ...], new: History) -> tuple[History, ...]:
    """Return the pieces with a copy of one more.

    Each piece is kept over twice as long as the next. So there are few, and a stream
    of single rows does not copy its whole past on every call.
    """
    new = joined(new)
    while pieces and len(pieces[-1].y) <= 2 * len(new.y):
        pieces, new = pieces[:-1], joined(pieces[-1], new)
    return (*pieces, new)
