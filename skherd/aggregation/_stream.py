"""A mixture in mid-stream: its rule's state, the rows that wait, and its scores.

A stream is a plain dict, so that it pickles as one. Nothing here changes the stream
that it is given, so a failed call loses nothing and threads can share a model.
"""

from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from skherd._validation import Floats, Indices
from skherd.aggregation._feedback import Clock, Timetable, tick
from skherd.aggregation._history import History, extended
from skherd.mirror._losses import compilable
from skherd.mirror._play import play, start
from skherd.mirror._recurrences import Loss, Rows, tally
from skherd.mirror._rules import Rule, State

# Forecasts per compiled call: few enough for the cache, and for Ctrl-C to be prompt.
_CHUNK_CELLS = 2**15


class Stream(TypedDict):
    """Everything that an aggregator has learned about its weights."""

    rule: Rule
    loss: Loss
    prior: Floats
    state: State  # has learned every row but those in the queue
    clock: Clock
    queue: dict[str, Floats]
    sums: Floats  # see tally
    played: Floats | None  # the sum of the weights played, if they are averaged
    fixed: Floats | None  # weights that stand in for the rule's: a batch fit, a mean
    history: tuple[History, ...] | None


def open_stream(
    rule: Rule, loss: Loss, prior: Floats, clock: Clock, average: bool, record: bool
) -> Stream:
    """Return a stream with no rows yet."""
    return Stream(
        rule=rule,
        loss=loss,
        prior=prior,
        state=start(rule, prior),
        clock=clock,
        queue={},
        sums=np.zeros((3, len(prior) + 1)),
        played=np.zeros(len(prior)) if average else None,
        fixed=None,
        history=() if record else None,
    )


def learn(
    stream: Stream,
    rows: Rows,
    blocks: ArrayLike | None = None,
    weights: Floats | None = None,
) -> tuple[Stream, Floats]:
    """Return the stream after these rows, and the predictions issued for them.

    The weights that were played are written to `weights`, if it is given.
    """
    forecasts, outcomes, sample_weight = rows
    stream = stream.copy()
    stream["clock"], visible = tick(stream["clock"], len(outcomes), blocks)
    stream["sums"] = stream["sums"].copy()
    if weights is None and stream["history"] is not None:
        weights = np.empty(forecasts.shape)
    predictions = np.empty(len(outcomes))
    for part in _chunks(forecasts):
        chunk = compilable((forecasts[part], outcomes[part], sample_weight[part]))
        first, stop = part.start, part.stop
        seen = None if visible is None else visible[first : stop + 1] - first
        predictions[part], played = _advance(stream, chunk, seen)
        tally(chunk, stream["loss"], predictions[part], stream["sums"])
        if weights is not None:
            weights[part] = played()
        if stream["played"] is not None:
            stream["played"] = stream["played"] + sample_weight[part] @ played()
    total = stream["played"]
    if (total is not None or stream["fixed"] is not None) and sample_weight.any():
        stream["fixed"] = None if total is None else total / total.sum()
    if weights is not None:
        _record(stream, weights, forecasts, predictions, outcomes, sample_weight)
    return stream, predictions


def skip(stream: Stream, outcomes: Floats) -> Stream:
    """Return the stream after rows that no expert could forecast."""
    stream = stream.copy()
    blank = np.full((len(outcomes), len(stream["prior"])), np.nan)
    _record(stream, blank, blank, blank[:, 0], outcomes, np.zeros(len(outcomes)))
    return stream


def newest_weights(stream: Stream, forecasts: Floats) -> Floats:
    """Return the weights for each row's awake experts, from every outcome given."""
    if stream["fixed"] is not None:
        asleep = np.isnan(forecasts)
        weights = np.where(asleep, 0.0, stream["fixed"])
        unweighted = ~weights.any(axis=1)
        weights[unweighted] = np.where(asleep[unweighted], 0.0, stream["prior"])
        return weights / weights.sum(axis=1, keepdims=True)
    stream, weights = stream.copy(), np.empty(forecasts.shape)
    for part in _chunks(forecasts):
        # Rows of weight 0 teach nothing, and prompt feedback empties the queue.
        zeros = np.zeros(len(weights[part]))
        weights[part] = _advance(stream, (forecasts[part], zeros, zeros), None)[1]()
    return weights


def newest_predictions(stream: Stream, forecasts: Floats) -> Floats:
    """Return the forecasts mixed with `newest_weights`."""
    if not np.isnan(forecasts).any():
        return forecasts @ newest_weights(stream, forecasts[:1])[0]
    return np.nansum(newest_weights(stream, forecasts) * forecasts, axis=1)


def _advance(
    stream: Stream, rows: Rows, visible: Indices | None
) -> tuple[Floats, Callable[[], Floats]]:
    """Play the rows, and replace the state and the queue of this copy of a stream."""
    rule, loss, prior = stream["rule"], stream["loss"], stream["prior"]
    forecasts, outcomes, sample_weight = rows
    if visible is None and not len(stream["queue"].get("outcomes", ())):
        stream["state"], predictions, weights = play(
            rule, stream["state"], rows, loss, prior
        )
        return predictions, weights
    if visible is None:
        visible = np.arange(len(outcomes) + 1)
    timetable = Timetable(stream["queue"], visible)
    visits = (
        timetable.lay_out("forecasts", forecasts),
        timetable.lay_out("outcomes", outcomes),
        timetable.lay_out("sample_weight", sample_weight) * ~timetable.issuing,
    )
    stream["state"], predictions, weights = play(
        rule, stream["state"], visits, loss, prior, timetable.as_issued
    )
    stream["queue"] = timetable.queue
    return predictions[timetable.issuing], lambda: weights()[timetable.issuing]


def _record(stream: Stream, *columns: Floats) -> None:
    if stream["history"] is not None:
        stream["history"] = extended(stream["history"], History(*columns))


def _chunks(forecasts: Floats) -> Iterator[slice]:
    size = max(_CHUNK_CELLS // forecasts.shape[1], 1)
    return (slice(first, first + size) for first in range(0, len(forecasts), size))
