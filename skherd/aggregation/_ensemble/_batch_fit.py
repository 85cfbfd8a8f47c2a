"""The four stages, fitted at once on out-of-fold rows, whatever their order."""

from typing import Any, NamedTuple

import numpy as np

from skherd._batch import descend, is_smooth, solve_exactly
from skherd._losses import ForecastTable, Loss, QuantileLoss, SquaredError
from skherd._online import Engine, Issued, over_awake, without_wild
from skherd._validation import Floats
from skherd.aggregation._ensemble._wild_rows import find_wild_rows

_SHARES = np.linspace(0, 1, 2001)
# No outcome comes to vouch for a member that rightly extrapolates, so a batch fit
# screens ten times less than a stream does.
_LENIENCE = 10


class BatchFit(NamedTuple):
    """Fixed weights, and what was fitted around them. It is stored as a dict."""

    weights: Floats
    consensus_error: float | None = None  # if forecasts are screened
    correction: Floats | None = None  # an intercept, and a coefficient per member
    error_quantiles: Floats | None = None  # of the outcome less the prediction

    def issue(self, forecasts: Floats, prior: Floats, levels: Floats) -> Issued:
        """Return the predictions, weights and intervals for rows in any order."""
        forecasts = np.where(prior > 0, forecasts, np.nan)
        if self.consensus_error is not None:
            forecasts = without_wild(forecasts, _LENIENCE * self.consensus_error)
        weights = over_awake(self.weights, prior, forecasts)
        predictions = np.nansum(weights * forecasts, axis=1)
        if self.correction is not None:
            predictions += _features(forecasts, predictions) @ self.correction
        ends = np.tile([-np.inf, np.inf], (len(levels), 1))
        if self.error_quantiles is not None:
            shares = 0.5 + np.outer(levels, [-0.5, 0.5])
            ends = np.interp(shares, _SHARES, self.error_quantiles)
        return Issued(predictions, weights, predictions[:, None, None] + ends)


def fit_in_batch(
    rows: ForecastTable, engine: Engine, max_iter: int, tol: float
) -> tuple[BatchFit, int]:
    """Fit on the rows where no member sleeps. Also return the solver's iterations."""
    loss, prior, support = engine.loss, engine.prior, engine.prior > 0
    usable = (rows[2] > 0) & ~np.isnan(rows[0][:, support]).any(axis=1)
    if not usable.any():
        raise ValueError(
            "The batch solver needs an out-of-fold row of positive weight on which no "
            "member predicts NaN. Change cv, or use solver='online'."
        )
    if engine.screens:  # a row that every member misses wildly would decide alone
        misses = np.abs(rows[0][:, support] - rows[1][:, None])[usable]
        usable[usable] = ~find_wild_rows(misses.min(axis=1)[:, None], np.empty(0))[0]
    forecasts, outcomes, sample_weight = (values[usable] for values in rows)
    table, weights = (forecasts[:, support], outcomes, sample_weight), 0 * prior
    weights[support], n_iter = (
        descend(table, loss, prior[support], max_iter, tol)
        if is_smooth(loss)
        else solve_exactly(table, loss)
    )
    fit, predictions = BatchFit(weights), table[0] @ weights[support]
    if engine.screens:
        errors = np.abs(np.median(table[0], axis=1) - outcomes)
        fit = fit._replace(consensus_error=np.average(errors, weights=sample_weight))
    if engine.corrects:
        features = _features(np.where(support, forecasts, np.nan), predictions)
        correction = _regress(features, predictions, outcomes, sample_weight, loss)
        predictions = predictions + features @ correction
        fit = fit._replace(correction=correction)
    if engine.calibrates:
        quantiles = _quantile(outcomes - predictions, _SHARES, sample_weight)
        fit = fit._replace(error_quantiles=quantiles)
    return fit, n_iter


def _features(forecasts: Floats, mixture: Floats) -> Floats:
    """Return 1, the mixture, and each member's gap to it, which is 0 for a sleeper."""
    gaps = np.nan_to_num(forecasts - mixture[:, None])
    return np.column_stack([np.ones(len(mixture)), mixture, gaps])


def _regress(
    features: Floats, mixture: Floats, outcomes: Floats, weight: Floats, loss: Loss
) -> Floats:
    """Fit the mixture's errors by ridge, reweighted for other losses than squared."""
    targets, centre = outcomes - mixture, np.average(features, axis=0, weights=weight)
    centre[0] = 0.0
    centred, errors = features - centre, -targets
    square, above, _, below, _ = loss.coefficients(outcomes, weight).T
    shrinkage = 1 / max(weight.sum(), len(weight))  # one row's worth
    for _ in range(1 if isinstance(loss, SquaredError) else 30):
        floor = 0.05 * np.average(np.abs(errors), weights=weight) or 1.0
        slopes = np.where(errors > 0, above, -below)
        shares = square + slopes / np.maximum(np.abs(errors), floor)
        moments = (centred.T * shares) @ centred
        penalties = shrinkage * (moments.diagonal() + shares @ targets**2)
        penalties[0] = 0.0
        system = moments + np.diag(penalties)
        units = np.sqrt(np.where(system.diagonal() > 0, system.diagonal(), 1.0))
        right = (shares * targets) @ centred / units
        coefficients = (
            np.linalg.lstsq(system / np.outer(units, units), right)[0] / units
        )
        errors = centred @ coefficients - targets
    if isinstance(loss, QuantileLoss):
        coefficients[0] += _quantile(-errors, loss.level, weight)
    coefficients[0] -= centre @ coefficients
    return coefficients


def _quantile(values: Floats, shares: Any, weight: Floats) -> Floats:
    return np.quantile(values, shares, weights=weight, method="inverted_cdf")
