"""One mixture for many series, so that short ones borrow strength from each other.

Regrets are put in each series' own units and gathered in *cells*: one for everything,
one per series and one per lead. The rows of a round are far from independent, so a cell
sums them first, and adds that sum to R and its square to V.
"""

import math
from dataclasses import dataclass

import numpy as np

from skherd._jit import loop, step
from skherd._losses import Loss, PercentageError, QuantileLoss, SquaredError
from skherd._online._events import Events, Sizes
from skherd._online._state import SHARED, State
from skherd._online._table import Batch, column
from skherd._validation import Floats

# A cell's rows: R, V, who has been awake, and the sum of a round's regrets so far.
REGRET, VARIANCE, SEEN, ROUND = range(4)
KEPT = 0.97  # of R and V, in each round


@dataclass(frozen=True)
class Pooled:
    """The rule that `PanelAggregator` calls "pooled"."""

    loss: Loss

    def __repr__(self) -> str:
        return "the pooled rule"

    def _allocate(self, sizes: Sizes) -> State:
        cell = np.zeros((4, sizes.n_experts))
        return {
            # The sum of the experts' absolute errors, and their count.
            "rule": {"own": cell, "errors": np.zeros(2)},
            f"{SHARED}rule": {"common": np.zeros((1 + sizes.period, *cell.shape))},
        }

    def _run(self, batch: Batch, state: State) -> tuple[Floats, Floats]:
        # A regret has the loss's units: this power of the series' own.
        power = {SquaredError: 2, PercentageError: 0}.get(type(self.loss), 1)
        common = state[f"{SHARED}rule"]["common"][0]
        mixtures = column(batch.table, "rule", 1)
        weights, share = np.ones(batch.forecasts.shape), 0.5
        # A quantile's levels must share their weights, and each says less of a series.
        if not isinstance(self.loss, QuantileLoss):
            issued = batch.events["row"][batch.events["issues"]]
            weights[issued], share = _agreement(batch.forecasts.take(issued, 0)), 1.0
        scores = np.empty((len(common) + 2, len(batch.prior)))
        _run(
            *batch[:6], power, share, mixtures, weights, scores, common, **state["rule"]
        )
        return mixtures[:, 0], weights


def _agreement(forecasts: Floats) -> Floats:
    """Return 1 / (1 + d^2), for d the distance from the median over its mean.

    On a short series, that says more of its error than its expert's record does.
    """
    ordered, rows = np.sort(forecasts, axis=1), np.arange(len(forecasts))
    ones = np.ones(forecasts.shape[1])  # a product sums short rows quicker than `sum`
    n_awake = (~np.isnan(forecasts) @ ones).astype(np.intp)
    medians = (ordered[rows, n_awake // 2] + ordered[rows, (n_awake - 1) // 2]) / 2
    distances = np.fmax(np.abs(forecasts - medians[:, None]), 0)
    units = np.maximum(distances @ ones / n_awake, 1e-13 * np.abs(medians))
    return 1 / (1 + (distances / np.where(units > 0, units, 1)[:, None]) ** 2)


@loop
def _run(
    events: Events, forecasts: Floats, hindsight: Floats, outcomes: Floats,
    sample_weight: Floats, coefficients: Floats, power: int, series_share: float,
    mixtures: Floats, weights: Floats, scores: Floats,
    common: Floats, own: Floats, errors: Floats,
) -> None:  # fmt: skip
    """Follow the events. Those of a round stand together, sorted by lane.

    `weights` comes with a factor for each forecast.
    """
    e, scored_lane, is_scored = 0, -1, False
    while e < len(events):
        event = events[e]
        if event["learns"]:
            end = e + event["round_size"]
            while e < end:
                lane, stop = events[e]["lane"], e + 1
                while stop < end and events[stop]["lane"] == lane:
                    stop += 1
                _gather(
                    events[e:stop], hindsight, outcomes, sample_weight, coefficients,
                    power, mixtures, common, own[lane], errors[lane],
                )  # fmt: skip
                _close_round(own[lane])
                e = stop
            for cell in range(len(common)):
                _close_round(common[cell])
            is_scored, scored_lane = False, -1
            continue
        if not is_scored:
            for cell in range(len(common)):
                _score(common[cell], scores[cell], cell == 0)
            is_scored = True
        if event["lane"] != scored_lane:
            scored_lane = event["lane"]
            _score(own[scored_lane], scores[-1], False)
        t = event["row"]
        for i in range(forecasts.shape[1]):
            total = scores[0, i] + scores[1 + event["lead"], i]
            scores[-2, i] = total + series_share * scores[-1, i]
        mixtures[t, 0] = _mix(forecasts[t], scores[-2], weights[t])
        e += 1


@step
def _gather(
    events: Events, forecasts: Floats, outcomes: Floats, sample_weight: Floats,
    coefficients: Floats, power: int, mixtures: Floats,
    common: Floats, own: Floats, errors: Floats,
) -> None:  # fmt: skip
    """Add one series' regrets in a round to its own cell and to the common ones."""
    total, count = 0.0, 0
    for event in events:
        t = event["row"]
        for i in range(forecasts.shape[1] if sample_weight[t] > 0 else 0):
            if not math.isnan(forecasts[t, i]):
                total, count = total + abs(forecasts[t, i] - outcomes[t]), count + 1
    errors[0], errors[1] = errors[0] + total, errors[1] + count
    # Without this round's own say, a series of zeros that wakes would harm the others.
    unit = max(errors[0] / errors[1], total / count / 2) if count else 0.0
    for event in events:
        t, lead = event["row"], 1 + event["lead"]
        if not (sample_weight[t] > 0 and unit > 1e-13 * abs(outcomes[t])):
            continue
        mixed, noise = mixtures[t, 0], 1e-14 * abs(mixtures[t, 0])
        error = mixed - outcomes[t]
        side = coefficients[t, 1 if error > noise else 3 if error < -noise else 2]
        slope = (2 * coefficients[t, 0] * error + side) / unit**power
        for i in range(forecasts.shape[1]):
            if not math.isnan(forecasts[t, i]):
                gap = mixed - forecasts[t, i]
                regret = slope * gap if abs(gap) > noise else 0.0
                own[ROUND, i] += regret
                common[0, ROUND, i] += regret
                common[lead, ROUND, i] += regret
                own[SEEN, i] = common[0, SEEN, i] = common[lead, SEEN, i] = 1.0


@step
def _close_round(cell: Floats) -> None:
    for i in range(cell.shape[1]):
        cell[REGRET, i] = KEPT * cell[REGRET, i] + cell[ROUND, i]
        cell[VARIANCE, i] = KEPT * cell[VARIANCE, i] + cell[ROUND, i] ** 2
        cell[ROUND, i] = 0.0


@step
def _score(cell: Floats, scores: Floats, prefers_steady: bool) -> None:
    """Write R / sqrt(U), for U = V + mean(V) / 4; less ln U if it `prefers_steady`."""
    total = count = 0.0
    for i in range(len(scores)):
        total, count = total + cell[VARIANCE, i], count + cell[SEEN, i]
    for i in range(len(scores)):
        scores[i] = 0.0
        if total > 1e-280:
            # An expert with no record yet is taken to be as steady as most.
            mean = total / count
            spread = mean / 4 + (cell[VARIANCE, i] if cell[SEEN, i] else mean)
            scores[i] = cell[REGRET, i] / math.sqrt(spread)
            scores[i] -= math.log(spread) if prefers_steady else 0.0


@step
def _mix(row: Floats, scores: Floats, weights: Floats) -> float:
    best, total, mixed = -math.inf, 0.0, 0.0
    for i in range(len(row)):
        best = best if math.isnan(row[i]) else max(best, scores[i])
    for i in range(len(row)):
        weights[i] *= 0.0 if math.isnan(row[i]) else math.exp(scores[i] - best)
        total += weights[i]
    for i in range(len(row)):
        weights[i] /= total
        mixed += weights[i] * row[i] if weights[i] else 0.0
    return mixed
