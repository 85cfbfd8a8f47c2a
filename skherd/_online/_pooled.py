"""One mixture for many series, so that short ones borrow strength from each other.

Regrets are put in each series' own units and gathered in *cells*: one for everything,
one per series and one per lead. The rows of a round are far from independent, so a cell
sums them first, and adds that sum to R and its square to V.
"""

import math
from dataclasses import dataclass

import numpy as np

from skherd._jit import loop, step
from skherd._losses import Loss, PercentageError, SquaredError
from skherd._online._events import Events, Sizes
from skherd._online._state import SHARED, State
from skherd._online._table import Batch, column
from skherd._validation import Floats

# A cell's rows: R, V, who has been awake, and the regrets of a round as they are summed.
REGRET, VARIANCE, SEEN, ROUND = range(4)
SERIES_SHARE = 0.5  # of a series' own cell in its weights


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
        weights = np.empty(batch.forecasts.shape)
        scores = np.empty((len(common) + 1, len(batch.prior)))
        _run(*batch[:6], power, mixtures, weights, scores, common, **state["rule"])
        return mixtures[:, 0], weights


@loop
def _run(
    events: Events, forecasts: Floats, hindsight: Floats, outcomes: Floats,
    sample_weight: Floats, coefficients: Floats, power: int,
    mixtures: Floats, weights: Floats, scores: Floats,
    common: Floats, own: Floats, errors: Floats,
) -> None:  # fmt: skip
    """Follow the events. Those of a round stand together, sorted by lane."""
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
        mixtures[t, 0] = _mix(forecasts[t], scores, 1 + event["lead"], weights[t])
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
        cell[REGRET, i] += cell[ROUND, i]
        cell[VARIANCE, i] += cell[ROUND, i] ** 2
        cell[ROUND, i] = 0.0


@step
def _score(cell: Floats, scores: Floats, prefers_steady: bool) -> None:
    """Write R / sqrt(U), for U = V + mean(V) / 4; less ln U if it `prefers_steady`."""
    total = count = 0.0
    for i in range(len(scores)):
        total, count = total + cell[VARIANCE, i], count + cell[SEEN, i]
    for i in range(len(scores)):
        scores[i] = 0.0
        if total > 0:
            # An expert with no record yet is taken to be as steady as most.
            mean = total / count
            spread = mean / 4 + (cell[VARIANCE, i] if cell[SEEN, i] else mean)
            scores[i] = cell[REGRET, i] / math.sqrt(spread)
            scores[i] -= math.log(spread) if prefers_steady else 0.0


@step
def _mix(row: Floats, scores: Floats, lead: int, weights: Floats) -> float:
    best, total, mixed = -math.inf, 0.0, 0.0
    for i in range(len(row)):
        score = scores[0, i] + scores[lead, i] + SERIES_SHARE * scores[-1, i]
        weights[i] = -math.inf if math.isnan(row[i]) else score
        best = max(best, weights[i])
    for i in range(len(row)):
        weights[i] = math.exp(weights[i] - best)
        total += weights[i]
    for i in range(len(row)):
        weights[i] /= total
        mixed += weights[i] * row[i] if weights[i] else 0.0
    return mixed
