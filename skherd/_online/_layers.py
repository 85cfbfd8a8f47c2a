"""Stacking one layer of weights on another, and cutting many experts down to few."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skherd._jit import loop
from skherd._online._events import Events, Sizes
from skherd._online._recurrences import Recurrence, run_recurrence, start_sums
from skherd._online._state import State
from skherd._online._table import Batch, column
from skherd._validation import Floats

MAX_EXPERTS = 64  # least squares costs their square on every row
N_SUMMARIES = 3


def compose(events: Events, top: Floats, *groups: Floats) -> Floats:
    """Return the experts' weights, given the top layer's on some groups of members."""
    weights, first = np.zeros((len(top), groups[0].shape[2])), 0
    for members in groups:
        _add_members(events, top, first, members, weights)
        first += members.shape[1]
    return weights


@loop
def _add_members(
    events: Events, top: Floats, first: int, members: Floats, weights: Floats
) -> None:
    for event in events:
        t = event["row"]
        for k in range(members.shape[1] * event["issues"]):
            trust = top[t, 0, first + k]
            for i in range(members.shape[2]):
                weights[t, i] += trust * members[t, k, i]


def shortlist_width(n_experts: int) -> int:
    """Return how many columns `shortlist` makes of so many experts."""
    return n_experts if n_experts <= MAX_EXPERTS else MAX_EXPERTS + N_SUMMARIES


def start_shortlist(sizes: Sizes, part: str) -> State:
    """Return one lane's state. Few experts keep their places, should more join."""
    n = sizes.n_experts
    if n <= MAX_EXPERTS:
        return {part: {"places": np.arange(1, n + 1, dtype=np.int8)}}
    sums = start_sums(n)
    return {
        part: {"places": np.zeros(n, dtype=np.int8)},
        f"{part}.boa": start_sums(n),
        f"{part}.recent": start_sums(n),
        f"{part}.binned": {k: v.repeat(sizes.n_bins, axis=0) for k, v in sums.items()},
    }


def shortlist(
    batch: Batch, state: State, part: str
) -> tuple[Batch, Callable[[Floats], Floats]]:
    """Return a batch of few columns, and a map from their weights to the experts'.

    The first 64 experts to wake each get a place. Once more have woken, three rules
    of linear cost stand for all of them. So one who never wakes changes nothing.
    """
    if len(batch.prior) <= MAX_EXPERTS:
        return batch, np.asarray
    summaries, their_weights = _summarise(batch, state, part)
    places = state[part]["places"]
    is_crowded = column(batch.table, part, 1, bool)
    shape = len(summaries), MAX_EXPERTS + N_SUMMARIES
    forecasts, hindsight = np.full(shape, np.nan), np.full(shape, np.nan)
    rows = batch.forecasts, batch.hindsight, batch.sample_weight
    _place(
        batch.events,
        *rows,
        summaries,
        places,
        is_crowded,
        forecasts,
        hindsight,
    )

    # A prior belongs to a stream, which has one lane; a panel's is uniform.
    prior = np.full(shape[1], batch.prior.mean())
    placed = (places[0] > 0) & (places[0] <= MAX_EXPERTS)
    prior[places[0, placed] - 1] = batch.prior[placed]

    def expand(weights: Floats) -> Floats:
        issued = batch.events[batch.events["issues"]]
        rows, lanes = issued["row"], issued["lane"]
        own = np.pad(weights[rows, :MAX_EXPERTS], [(0, 0), (1, 1)])
        expanded = np.empty(batch.forecasts.shape)
        expanded[rows] = np.take_along_axis(own, places[lanes], axis=1) + np.einsum(
            "tk,tki->ti", weights[rows, MAX_EXPERTS:], their_weights[rows]
        )
        return expanded

    return batch._replace(forecasts=forecasts, hindsight=hindsight, prior=prior), expand


def placement(state: State) -> list[bytes]:
    """Return who holds which place: the one thing that issuing changes for good."""
    return [part["places"].tobytes() for part in state.values() if "places" in part]


def _summarise(batch: Batch, state: State, part: str) -> tuple[Floats, Floats]:
    """Run BOA, a rule of short memory, and that rule in each bin."""
    # Each bin of a lane becomes a lane of its own.
    binned, events = state[f"{part}.binned"], batch.events.copy()
    events["lane"] = events["lane"] * binned["regret"].shape[1] + events["bin"]
    lanes = {name: sums.reshape(-1, 1, sums.shape[2]) for name, sums in binned.items()}
    by_bin = batch._replace(events=events), {f"{part}.binned": lanes}, f"{part}.binned"
    kept = [1 - 1 / 3]
    runs = [
        run_recurrence(Recurrence.BOA, [], batch, state, f"{part}.boa"),
        run_recurrence(Recurrence.FORGETTING, kept, batch, state, f"{part}.recent"),
        run_recurrence(Recurrence.FORGETTING, kept, *by_bin),
    ]
    mixtures, weights = zip(*runs, strict=True)
    return np.hstack(mixtures), np.hstack(weights)


@loop
def _place(
    events: Events, forecasts: Floats, hindsight: Floats, sample_weight: Floats,
    summaries: Floats, places: NDArray, is_crowded: NDArray,
    few: Floats, few_in_hindsight: Floats,
) -> None:  # fmt: skip
    """Places count from 1. An expert who found none left holds one past the last."""
    for event in events:
        t, lane = event["row"], event["lane"]
        for learns in (False, True):
            teaches = event["learns"] and sample_weight[t] > 0
            if not (teaches if learns else event["issues"]):
                continue
            row = hindsight[t] if learns else forecasts[t]
            short = few_in_hindsight[t] if learns else few[t]
            n_taken = 0
            for i in range(len(row)):
                n_taken = max(n_taken, places[lane, i])
            for i in range(len(row)):
                if not (np.isnan(row[i]) or places[lane, i]):
                    n_taken = places[lane, i] = min(n_taken + 1, MAX_EXPERTS + 1)
            if not learns:
                is_crowded[t, 0] = n_taken > MAX_EXPERTS
            for i in range(N_SUMMARIES if is_crowded[t, 0] else 0):
                short[MAX_EXPERTS + i] = summaries[t, i]
            for i in range(0 if is_crowded[t, 0] else len(row)):
                if 0 < places[lane, i] <= MAX_EXPERTS:
                    short[places[lane, i] - 1] = row[i]
