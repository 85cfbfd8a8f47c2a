"""The first stage: keep wild forecasts and wild outcomes away from the others.

The screen judges by the experts' consensus and the past outcomes, never by a rule's
forecast, so it treats every rule alike.
"""

import math

import numpy as np
from numpy.typing import NDArray

from skherd._jit import loop, step
from skherd._losses import Loss, QuantileLoss
from skherd._online._events import Events, Sizes
from skherd._online._state import State, zeros
from skherd._online._table import Table, column
from skherd._validation import Floats

# What became of a forecast. One that is ALLOWED is far, but was right when last so.
NEAR, ALLOWED, SCREENED = range(3)
# A lane's record: the consensus's mean error, and the rows in that mean; the last
# outcome, its mean change, and the rows learned; the outcomes that were clipped.
ERROR, N_ERRORS, LAST, CHANGE, N_LEARNED, N_CLIPPED = range(6)

FAR_FROM_OTHERS = 10  # times the consensus's error and the experts' spread
FAR_FROM_QUANTILES = 30  # in its place: sound forecasts of a tail differ more
FAR_FROM_PAST = 100  # times that error and the outcome's change
SUSPICION = 3  # how much nearer the limit is for an expert who has just been wild
OUTCOME_MARGIN = 5  # times that error
MEMORY = 100
OVERFLOW = 1e150  # to issue an error whose square overflows is refused, not hidden


def start(sizes: Sizes) -> State:
    """Return one lane's state before the first row."""
    # A negative allowance marks an expert whose last forecast was wild.
    return {"screen": zeros(6, "record") | zeros(sizes.n_experts, "allowance")}


def screen(
    events: Events, forecasts: Floats, table: Table, loss: Loss, state: State
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the forecasts to issue and to learn from, the outcomes and the weights."""
    verdicts = column(table, "screen", forecasts.shape[1], np.int8)
    centres = column(table, "screen.centre", 1)
    trusted, hindsight = np.empty(forecasts.shape), np.empty(forecasts.shape)
    outcomes, sample_weight = table["outcomes"].copy(), table["sample_weight"].copy()
    far = FAR_FROM_QUANTILES if isinstance(loss, QuantileLoss) else FAR_FROM_OTHERS
    _run(
        far, events, forecasts, verdicts, centres, trusted, hindsight, outcomes,
        sample_weight, np.empty(forecasts.shape[1] + 1), **state["screen"],
    )  # fmt: skip
    return trusted, hindsight, outcomes, sample_weight


def n_clipped(state: State) -> int:
    """Return how many outcomes were clipped, in all lanes."""
    return (
        int(state["screen"]["record"][:, N_CLIPPED].sum()) if "screen" in state else 0
    )


def without_wild(forecasts: Floats, error: float) -> Floats:
    """Screen rows that come in no order, given the consensus's usual error."""
    record, verdicts = np.zeros((1, 6)), np.zeros(forecasts.shape, np.int8)
    record[0, [ERROR, N_ERRORS]] = error, MEMORY
    _judge_all(forecasts, record, verdicts, np.zeros((2, forecasts.shape[1] + 1)))
    return np.where(verdicts == NEAR, forecasts, np.nan)


@loop
def _judge_all(
    forecasts: Floats, record: Floats, verdicts: NDArray, space: Floats
) -> None:
    for t in range(len(forecasts)):
        _judge(
            FAR_FROM_OTHERS, forecasts[t], record[0], space[0], space[1], verdicts[t]
        )


@loop
def _run(
    far: int, events: Events, forecasts: Floats, verdicts: NDArray, centres: Floats,
    trusted: Floats, hindsight: Floats, outcomes: Floats, sample_weight: Floats,
    votes: Floats, record: Floats, allowance: Floats,
) -> None:  # fmt: skip
    n = forecasts.shape[1]
    for event in events:
        t, lane = event["row"], event["lane"]
        if event["issues"]:
            centres[t, 0] = _judge(
                far, forecasts[t], record[lane], allowance[lane], votes, verdicts[t]
            )
            for i in range(n):
                is_allowed = abs(forecasts[t, i] - centres[t, 0]) <= allowance[lane, i]
                if verdicts[t, i] == SCREENED and is_allowed:
                    verdicts[t, i] = ALLOWED
                sleeps = verdicts[t, i] == SCREENED
                trusted[t, i] = math.nan if sleeps else forecasts[t, i]
        if event["learns"] and sample_weight[t] > 0:
            outcome, centre = outcomes[t], centres[t, 0]
            wild = far * (_usual_error(record[lane]) + abs(centre - outcome))
            low, high = math.inf, -math.inf
            for i in range(n):
                forecast = forecasts[t, i]
                if verdicts[t, i] != NEAR:
                    # With no allowance, an expert who alone foresees a jump would be
                    # silenced for good. With no limit, its next glitch would pass.
                    was_wild = abs(forecast - outcome) > wild
                    allowance[lane, i] = -1 if was_wild else 3 * abs(forecast - centre)
                    # A forecast that was merely poor must count against its expert.
                    if verdicts[t, i] == SCREENED and was_wild:
                        forecast = math.nan
                elif allowance[lane, i] < 0 and abs(forecast - outcome) <= wild:
                    allowance[lane, i] = 0
                hindsight[t, i] = forecast
                low = forecast if forecast < low else low
                high = forecast if forecast > high else high
            outcomes[t], teaches = _learn(outcome, centre, low, high, record[lane])
            sample_weight[t] *= teaches


@step
def _judge(
    far: int,
    row: Floats,
    record: Floats,
    allowance: Floats,
    votes: Floats,
    verdicts: NDArray,
) -> float:
    """Mark the far forecasts, and return the consensus of the others."""
    error, last = _usual_error(record), record[LAST]
    low, high, nearest, total, count = math.inf, -math.inf, math.inf, 0.0, 0
    for i in range(len(row)):
        verdicts[i] = NEAR
        if not math.isnan(row[i]):
            low, high = min(low, row[i]), max(high, row[i])
            nearest = min(nearest, abs(row[i] - last))
            total, count = total + row[i], count + 1
    if high - low <= 2 * error:  # none is far, and the mean is as good as the median
        return total / count

    # Several wild forecasts would outvote the sound ones, so the past judges first.
    reach = _reach(record) + FAR_FROM_PAST * nearest
    count = 0
    for i in range(len(row)):
        if abs(row[i] - last) > reach:
            verdicts[i] = SCREENED
        elif not math.isnan(row[i]):
            votes[count], count = row[i], count + 1
    if record[N_LEARNED]:
        votes[count], count = last, count + 1
    centre = _median(votes, count)
    for i in range(count):
        votes[i] = abs(votes[i] - centre)
    limit = far * (error + _median(votes, count))
    if limit and not error:  # two that agree by chance must not outvote a third
        limit = max(limit, abs(centre) / 2)
    for i in range(len(row)):
        # A screened expert earns no bad record that would hold it back, once it passed.
        if abs(row[i] - centre) * (SUSPICION if allowance[i] < 0 else 1) > limit > 0:
            verdicts[i] = SCREENED
    return centre


@step
def _learn(
    outcome: float, centre: float, low: float, high: float, record: Floats
) -> tuple[float, bool]:
    """Return the outcome clipped, and whether its row is fit to teach."""
    last, error = record[LAST], _usual_error(record)
    miss = max(low - outcome, outcome - high)
    if OVERFLOW > miss > _reach(record) > FAR_FROM_PAST / 10 * abs(outcome - last):
        # The outcome is as usual, so it is all the forecasts that are wild. Should
        # that last, the widening limit lets them teach again.
        record[ERROR] *= 1 + OUTCOME_MARGIN / MEMORY
        record[LAST] = outcome
        return outcome, False
    margin = OUTCOME_MARGIN * error + (high - low) * (1 if error else FAR_FROM_OTHERS)
    if miss > margin > 0:
        outcome = min(max(outcome, low - margin), high + margin)
        record[N_CLIPPED] += 1
    # Zeros are left out, or a series that is mostly 0 would lose all its demand.
    if abs(centre - outcome) > 1e-13 * abs(outcome):
        record[N_ERRORS] += 1
        rate = 1 / min(record[N_ERRORS], MEMORY)
        record[ERROR] += rate * (abs(centre - outcome) - record[ERROR])
    if record[N_LEARNED]:
        rate = 1 / min(record[N_LEARNED], MEMORY)
        record[CHANGE] += rate * (abs(outcome - last) - record[CHANGE])
    record[LAST], record[N_LEARNED] = outcome, record[N_LEARNED] + 1
    return outcome, True


@step
def _usual_error(record: Floats) -> float:
    """Return the consensus's mean error, raised while it rests on few rows."""
    return record[ERROR] * (1 + 3 / max(record[N_ERRORS], 1))


@step
def _reach(record: Floats) -> float:
    """Return how far from the last outcome a sound forecast can be."""
    usual = _usual_error(record) + record[CHANGE]
    return FAR_FROM_PAST * usual if usual > 0 and record[N_LEARNED] else math.inf


@step
def _median(values: Floats, count: int) -> float:
    """Return the median of the first values, which it reorders: Hoare's selection.

    np.median would take seconds to compile, and allocate on every call.
    """
    middle, first, last = count // 2, 0, count - 1
    while first < last:
        pivot, left, right = values[middle], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first = left if right < middle else first
        last = right if middle < left else last
    below = values[middle] if count % 2 else -math.inf
    for i in range(middle):
        below = max(below, values[i])
    return (below + values[middle]) / 2
