"""Scores for online aggregation: by the stream itself, and against hindsight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from skherd._batch import solve_exactly
from skherd._losses import check_loss
from skherd._storage import Stored
from skherd._validation import Floats
from skherd.aggregation import _check_scored_rows, _prequential_loss

__all__ = ["Hindsight", "hindsight", "prequential_scorer"]


@dataclass(frozen=True, eq=False)
class Hindsight(Stored):
    """The mean losses of fixed mixtures, as `hindsight` finds them.

    Attributes
    ----------
    uniform_loss : float
        That of the plain mean of the experts.
    best_expert_loss : float
        That of the best single expert.
    best_convex_loss : float
        That of the best fixed convex combination.
    weights : ndarray of shape (n_experts,)
        That combination.

    Examples
    --------
    >>> from skherd.metrics import hindsight
    >>> hindsight([0.0], [[1.0, 3.0]], loss="absolute_error")
    Hindsight(uniform_loss=2.0, best_expert_loss=1.0, best_convex_loss=1.0,
              weights=array([1., 0.]))
    """

    uniform_loss: float
    best_expert_loss: float
    best_convex_loss: float
    weights: Floats


def hindsight(
    y_true: ArrayLike,
    forecasts: ArrayLike,
    *,
    loss: str = "squared_error",
    quantile: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> Hindsight:
    """Find, exactly, what fixed weights could have done with every outcome known.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The outcomes.
    forecasts : array-like of shape (n_rows, n_experts)
        The experts' forecasts. Fixed weights need every expert on every row that
        counts: give a row on which one sleeps a weight of 0.
    loss, quantile
        As for `ForecastAggregator`.
    sample_weight : array-like of shape (n_rows,), default=None
        A factor on each row's loss. A row of weight 0 is left out.

    Returns
    -------
    Hindsight
        The mean losses of the uniform mixture, the best expert and the best convex
        combination, and the last one's weights.

    Examples
    --------
    >>> from skherd.metrics import hindsight
    >>> best = hindsight([1.0, 2.0], [[2.0, -2.0], [3.0, -1.0]])
    >>> best.weights.round(3), best.best_expert_loss, round(best.best_convex_loss, 9)
    (array([0.75, 0.25]), 1.0, 0.0)
    """
    checked_loss = check_loss(loss, quantile)
    table, outcomes, weight = _check_scored_rows(
        y_true, forecasts, sample_weight, checked_loss
    )
    counted = weight > 0
    bad = counted & ~np.isfinite(table).all(axis=1)
    if bad.any():
        raise ValueError(
            f"forecasts is not finite in row {bad.argmax()}. Fixed weights need every "
            "expert: drop the column, or give such rows a sample_weight of 0."
        )
    table, outcomes, weight = table[counted], outcomes[counted], weight[counted]
    weights, _ = solve_exactly((table, outcomes, weight), checked_loss)
    candidates = np.c_[table.mean(axis=1), table @ weights, table]
    uniform, convex, *experts = checked_loss.means(
        (candidates, outcomes, weight)
    ).tolist()
    return Hindsight(uniform, min(experts), convex, weights)


def prequential_scorer(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    **params: Any,
) -> float:
    """Stream rows through a copy of a fitted aggregator; return minus its mean loss.

    Pass it as `scoring` to a search, with `TimeSeriesSplit`, to tune a rule by how it
    does online. A plain scorer would freeze the weights over the test fold.

    Parameters
    ----------
    estimator : aggregator, or Pipeline that ends in one
        It is left unchanged. Its own loss, delay and block size apply.
    X, y, sample_weight
        The rows that follow those that it was fitted on, as for its `partial_fit`.
    **params
        More arguments for its `partial_fit`. One that was fitted with `blocks` needs
        those of these rows.

    Returns
    -------
    float

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> from skherd.metrics import prequential_scorer
    >>> model = ForecastAggregator(rule="mlpol").fit([[1.0, 5.0]], [1.0])
    >>> prequential_scorer(model, [[2.0, 9.0]], [5.0])
    -9.0
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    loss = _prequential_loss(estimator, X, y, sample_weight, **params)
    if np.isnan(loss):
        raise ValueError("No row of positive sample_weight was forecast.")
    return -loss
