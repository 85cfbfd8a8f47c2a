"""The row-by-row arithmetic of the rules and the losses, compiled.

It shares one file because numba's cache sees edits to a function's own file only.

Every ``play_*`` function starts with the same arguments. For each row it writes the
weights, up to a factor, and the prediction. Then, if the row's sample weight is
positive, it learns: it updates the state arrays that end its signature. A NaN forecast
is an expert asleep. The prior is positive and sums to 1.
"""

import math
from functools import partial
from typing import TypeAlias

import numpy as np

from skherd._jit import jit
from skherd._validation import Floats

# Forecasts (n_rows, n_experts), then outcomes and sample weights (n_rows,).
Rows: TypeAlias = tuple[Floats, Floats, Floats]
# One of the codes below, and the quantile. Pickles hold the codes: add at the end.
Loss: TypeAlias = tuple[int, float]
SQUARED, ABSOLUTE, PERCENTAGE, QUANTILE, LOG, LINEAR = range(6)

# A difference this small beside its terms is rounding. The rules are free of scale,
# so they would learn as much from such noise as from a real error.
ROUNDING = 1e-14

# A real call would count references to its array arguments, on every row.
inlined = partial(jit, inline=True)


@jit
def _value(loss: Loss, prediction: float, outcome: float) -> float:
    kind, quantile = loss
    error = prediction - outcome
    if kind == SQUARED:
        return error * error
    if kind == ABSOLUTE:
        return abs(error)
    if kind == PERCENTAGE:
        return abs(error / outcome)
    if kind == QUANTILE:
        return error * (1 - quantile if error > 0 else -quantile)
    return -math.log(prediction) if kind == LOG else prediction


@jit
def _excess(prediction: float, other: float, noise: float) -> float:
    """Return prediction - other, or 0 if that is mere noise or the other is NaN."""
    return prediction - other if abs(prediction - other) > noise else 0.0


@jit
def _slope(loss: Loss, prediction: float, outcome: float, noise: float) -> float:
    kind, quantile = loss
    error = _excess(prediction, outcome, noise)
    if kind == SQUARED:
        return 2 * error
    sign = 1.0 if error > 0 else -1.0 if error < 0 else 0.0
    if kind == ABSOLUTE:
        return sign
    if kind == PERCENTAGE:
        return sign / abs(outcome)
    if kind == QUANTILE:
        return 1 - quantile if error > 0 else -quantile
    return -1 / prediction if kind == LOG else 1.0


@jit
def evaluate(rows: Rows, loss: Loss, losses: Floats) -> None:
    """Write each forecast's loss times its row's weight; NaN where there is none."""
    forecasts, outcomes, sample_weight = rows
    for t in range(len(outcomes)):
        for i in range(forecasts.shape[1]):
            if sample_weight[t] > 0:
                value = _value(loss, forecasts[t, i], outcomes[t])
                losses[t, i] = sample_weight[t] * value
            else:
                losses[t, i] = math.nan


@jit
def tally(rows: Rows, loss: Loss, predictions: Floats, sums: Floats) -> None:
    """Add up the rows' weights, the losses and the regrets of issued predictions.

    The rows of `sums` hold each expert's weight awake, loss and regret. Its last
    column is the mixture's. An expert's regret turns NaN when it sleeps.
    """
    forecasts, outcomes, sample_weight = rows
    n_experts = forecasts.shape[1]
    for t in range(len(outcomes)):
        weight, prediction, outcome = sample_weight[t], predictions[t], outcomes[t]
        if weight > 0:
            slope = weight * _slope(loss, prediction, outcome, 0.0)
            sums[0, n_experts] += weight
            sums[1, n_experts] += weight * _value(loss, prediction, outcome)
            for i in range(n_experts):
                forecast = forecasts[t, i]
                sums[2, i] += slope * (prediction - forecast)
                if not math.isnan(forecast):
                    sums[0, i] += weight
                    sums[1, i] += weight * _value(loss, forecast, outcome)


@jit
def _exp(x: float) -> float:
    """Return exp(x) for x < 700, or 0 below -700. Unlike math.exp, it vectorises."""
    # x = k ln 2 + r. Adding 1.5 * 2^52 rounds k into the low bits of the sum, and
    # adding 1023 more makes those bits the exponent field of 2^k.
    shift = 1.5 * 2.0**52 + 1023
    shifted = x * 1.4426950408889634 + shift
    power_of_two = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    k = shifted - shift
    r = x - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    # Taylor's series to r^12, in independent pieces that the processor overlaps.
    r2 = r * r
    r4 = r2 * r2
    low = 1 + r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    series = low + r4 * (middle + r4 * (high + r4 * (1 / 479001600)))
    return series * power_of_two if x > -700 else 0.0


@inlined
def _weigh(
    scores: Floats, rate: float, prior: Floats, row: Floats, weights: Floats
) -> tuple[float, float]:
    """Write prior * exp(rate * (scores - best)) if awake; return best and the sum."""
    best = -math.inf
    for i in range(len(row)):
        if scores[i] > best and not math.isnan(row[i]):
            best = scores[i]
    for i in range(len(row)):
        weight = prior[i] * _exp(rate * (scores[i] - best))
        weights[i] = 0.0 if math.isnan(row[i]) else weight
    total = 0.0
    for i in range(len(row)):
        total += weights[i]
    return best, total


@inlined
def _mix(row: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean of the awake forecasts, and its rounding error."""
    total = mixed = size = 0.0
    for i in range(len(row)):
        term = 0.0 if math.isnan(row[i]) else weights[i] * row[i]
        total += weights[i]
        mixed += term
        size += abs(term)
    return mixed / total, ROUNDING * size / total


@jit
def play_dual_averaging(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    radius: float, horizon: int, learn_bound: bool,
    regret: Floats, bound: Floats, n_steps: Floats,
) -> None:  # fmt: skip
    """Play `DualAveraging`. A horizon of 0 is none."""
    forecasts, outcomes, sample_weight = rows
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t]
        span = horizon / 2 if horizon else n_steps[0] + 1
        rate = math.sqrt(radius / span) / bound[0] if bound[0] > 0 else 0.0
        _weigh(regret, rate, prior, row, w)
        mixed, noise = _mix(row, w)
        predictions[t] = mixed
        if sample_weight[t] > 0:
            slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
            least = most = 0.0
            for i in range(len(row)):
                step = slope * _excess(mixed, row[i], noise)
                regret[i] += step
                least, most = min(least, step), max(most, step)
            if learn_bound:
                bound[0] = max(bound[0], (most - least) / 2)
            n_steps[0] += 1


@jit
def play_adahedge(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    radius: float, regret: Floats, gap: Floats,
) -> None:  # fmt: skip
    """Play `AdaHedge`."""
    forecasts, outcomes, sample_weight = rows
    spare = np.empty(len(prior))
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t]
        rate = radius / gap[0] if gap[0] > 0 else 0.0
        best, total = _weigh(regret, rate, prior, row, w)
        mixed, noise = _mix(row, w)
        predictions[t] = mixed
        if sample_weight[t] > 0:
            slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
            for i in range(len(row)):
                regret[i] += slope * _excess(mixed, row[i], noise)
            # The gap grows as the soft maximum of the regrets does. Taken so, it
            # stays exact when the new leader's weight had underflowed.
            new_best, new_total = _weigh(regret, rate, prior, row, spare)
            softness = math.log(new_total / total) / rate if rate > 0 else 0.0
            gap[0] += max(new_best - best + softness, 0.0)


@jit
def play_forgetting(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    decay: Floats, regret: Floats, variance: Floats, floor: Floats,
) -> None:  # fmt: skip
    """Play the members of `Multiscale` that forget, side by side.

    The members index the first axis of the state, and the second of `weights` and
    `predictions`. The floor is repeated for each expert.
    """
    forecasts, outcomes, sample_weight = rows
    # Seen flat, all the members are weighed by long loops, which vectorise.
    regrets, variances, floors = regret.ravel(), variance.ravel(), floor.ravel()
    scores, noises = np.empty(len(regrets)), np.empty(len(decay))
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t].ravel()
        for j in range(len(w)):
            informed = floors[j] >= 1e-300
            w[j] = 1 / math.sqrt(variances[j] + 0.01 * floors[j] if informed else 1.0)
            # |R| <= sqrt(memory * V), so the score needs no shift, and the clip
            # binds only for memories beyond 10,000 rows.
            score = min(max(3 * regrets[j] * w[j], -300.0), 300.0)
            scores[j] = score if informed else 0.0
        for j in range(len(w)):
            w[j] *= _exp(scores[j])
        for k in range(len(decay)):
            for i in range(len(row)):
                weights[t, k, i] *= 0.0 if math.isnan(row[i]) else prior[i]
        for k in range(len(decay)):
            predictions[t, k], noises[k] = _mix(row, weights[t, k])
        if sample_weight[t] > 0:
            for k in range(len(decay)):
                mixed, noise, kept = predictions[t, k], noises[k], decay[k]
                slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
                perfect = slope * _excess(mixed, outcomes[t], noise)
                new_floor = kept * floor[k, 0] + perfect * perfect
                for i in range(len(row)):
                    step = slope * _excess(mixed, row[i], noise)
                    regret[k, i] = kept * regret[k, i] + step
                    variance[k, i] = kept * variance[k, i] + step * step
                    floor[k, i] = new_floor


@jit
def play_mlpol(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    regret: Floats, variance: Floats, largest: Floats,
) -> None:  # fmt: skip
    """Play `MLPol`."""
    forecasts, outcomes, sample_weight = rows
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t]
        any_ahead = False
        for i in range(len(row)):
            ahead = regret[i] > 0 and not math.isnan(row[i])
            w[i] = prior[i] * regret[i] / (variance[i] + largest[0]) if ahead else 0.0
            any_ahead |= ahead
        if not any_ahead:
            for i in range(len(row)):
                w[i] = 0.0 if math.isnan(row[i]) else prior[i]
        mixed, noise = _mix(row, w)
        predictions[t] = mixed
        if sample_weight[t] > 0:
            slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
            for i in range(len(row)):
                step = slope * _excess(mixed, row[i], noise)
                regret[i] += step
                variance[i] += step * step
                largest[0] = max(largest[0], step * step)


@jit
def play_boa(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    regret: Floats, variance: Floats,
) -> None:  # fmt: skip
    """Play `BOA`."""
    forecasts, outcomes, sample_weight = rows
    scores, factors = np.empty(len(prior)), np.empty(len(prior))
    tried = np.empty(len(prior))
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t]
        # Experts with no record keep their prior, and the rest share what is left.
        mass = 0.0
        for i in range(len(row)):
            rate = 1 / math.sqrt(variance[i]) if variance[i] > 0 else 0.0
            scores[i], factors[i] = rate * regret[i], rate * prior[i]
            tried[i] = row[i] if variance[i] > 0 else math.nan
            mass += 0.0 if math.isnan(tried[i]) else prior[i]
        _, total = _weigh(scores, 1.0, factors, tried, w)
        for i in range(len(row)):
            if not math.isnan(row[i]):
                w[i] = w[i] / total * mass if variance[i] > 0 else prior[i]
        mixed, noise = _mix(row, w)
        predictions[t] = mixed
        if sample_weight[t] > 0:
            slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
            for i in range(len(row)):
                step = slope * _excess(mixed, row[i], noise)
                variance[i] += 2.2 * step * step
                if variance[i] > 0:
                    regret[i] += step - step * step / math.sqrt(variance[i])


@jit
def play_fixed_share(
    rows: Rows, loss: Loss, prior: Floats, weights: Floats, predictions: Floats,
    learning_rate: float, share: float, scores: Floats,
) -> None:  # fmt: skip
    """Play `FixedShare`. A score is the logarithm of a weight over its prior."""
    forecasts, outcomes, sample_weight = rows
    shared = np.empty(len(prior))
    for t in range(len(outcomes)):
        row, w = forecasts[t], weights[t]
        _weigh(scores, 1.0, prior, row, w)
        mixed, noise = _mix(row, w)
        predictions[t] = mixed
        if sample_weight[t] > 0:
            slope = sample_weight[t] * _slope(loss, mixed, outcomes[t], noise)
            for i in range(len(row)):
                scores[i] += learning_rate * slope * _excess(mixed, row[i], noise)
            if share > 0:
                # Sleepers share too, so the row passed here is one with no NaN.
                _, total = _weigh(scores, 1.0, prior, prior, shared)
                for i in range(len(row)):
                    ratio = shared[i] / (total * prior[i])
                    scores[i] = math.log(share + (1 - share) * ratio)
