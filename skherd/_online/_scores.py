"""Running sums over the forecasts that were issued, at the values as given."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skherd._jit import loop
from skherd._validation import Floats

# The rows of the sums. Their columns are the experts, the plain mean and the mixture.
COUNT, MASS, LOSS, REGRET, PLAYED, RECENT, SCREENED = range(7)


def start_scores(n_experts: int) -> Floats:
    """Return the sums of no rows."""
    return np.zeros((7, n_experts + 2))


@loop
def add_scores(
    forecasts: Floats, outcomes: Floats, sample_weight: Floats, coefficients: Floats,
    predictions: Floats, weights: Floats, retention: Floats, sums: Floats,
    row: Floats,
) -> None:  # fmt: skip
    """Add rows. `retention` is how much of the recent weights each of them keeps.

    An expert's regret turns NaN when it sleeps. `row` is space for a row of `sums`.
    """
    n = forecasts.shape[1]
    for t in range(len(outcomes)):
        weight, outcome, prediction = sample_weight[t], outcomes[t], predictions[t]
        if not weight > 0:
            continue
        square, above, below = (
            coefficients[t, 0],
            coefficients[t, 1],
            coefficients[t, 3],
        )
        error, log = prediction - outcome, coefficients[t, 4]
        step = above if error > 0 else below if error < 0 else coefficients[t, 2]
        slope = 2 * square * error + step - (log / prediction if log else 0.0)
        kept, total, count = retention[t], 0.0, 0
        for i in range(n):
            row[i] = forecast = forecasts[t, i]
            total += 0.0 if math.isnan(forecast) else forecast
            count += not math.isnan(forecast)
        row[n], row[n + 1] = total / count, prediction
        for i in range(n):
            played = weight * weights[t, i]
            sums[REGRET, i] += slope * (prediction - row[i])
            sums[PLAYED, i] += played
            recent = kept * sums[RECENT, i] + played
            # Left to decay, it would stay subnormal, which some processors find slow.
            sums[RECENT, i] = recent if recent > 1e-300 else 0.0
        for i in range(n + 2):
            error, is_awake = row[i] - outcome, not math.isnan(row[i])
            loss = (square * error + (above if error > 0 else below)) * error
            sums[COUNT, i] += is_awake
            sums[MASS, i] += weight if is_awake else 0.0
            sums[LOSS, i] += loss if is_awake else 0.0
        for i in range(n + 2 if log else 0):
            sums[LOSS, i] -= 0.0 if math.isnan(row[i]) else log * math.log(row[i])


def mean_losses(sums: Floats) -> Floats:
    """Return the mean loss of each expert while awake, of their mean, and our own."""
    return sums[LOSS] / np.where(sums[MASS] > 0, sums[MASS], np.nan)


def regret_bound(sums: Floats) -> float:
    """Return the largest mean regret against an expert."""
    mass = sums[MASS, -1]
    return float(sums[REGRET, :-2].max() / mass) if mass else np.nan


def mean_weights(sums: Floats, kind: int = PLAYED) -> Floats:
    """Return the mean of the weights played; NaN before any was."""
    return sums[kind, :-2] / (sums[kind, :-2].sum() or np.nan)


def summarise(sums: Floats, names: list[Any], n_clipped: int) -> dict[str, Any]:
    """Return the columns of an aggregator's `summary`."""
    n_screened: NDArray = sums[SCREENED].astype(int)
    n_screened[-1] = n_clipped
    return {
        "name": [*names, "mean", "mixture"],
        "n_rows": sums[COUNT].round().astype(int),
        "n_screened": n_screened,
        "loss": mean_losses(sums),
        "mean_weight": np.append(mean_weights(sums), [np.nan, np.nan]),
        "recent_weight": np.append(mean_weights(sums, RECENT), [np.nan, np.nan]),
    }
