"""The rows that a call works on, as one stage hands them to the next."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skherd._online._events import Events
from skherd._validation import Floats

# Columns by name. "forecasts", "outcomes" and "sample_weight" are the caller's, and so
# is "levels" for quantiles. The stages add what they must remember of each row between
# issuing it and learning its outcome.
Table: TypeAlias = dict[str, NDArray]


class Batch(NamedTuple):
    """Events, and the rows that they name, as the screen has passed them.

    A NaN forecast is an expert asleep. A row of sample weight 0 teaches nothing.
    """

    events: Events
    forecasts: Floats  # for issuing
    hindsight: Floats  # the same for learning, when more may be trusted
    outcomes: Floats
    sample_weight: Floats
    coefficients: Floats  # of each row's loss
    prior: Floats  # positive, with a sum of 1
    table: Table

    @property
    def arrays(self) -> Any:
        """All fields but the table: what a rule's compiled loop takes."""
        return self[:-1]

    def of_members(self, forecasts: Floats) -> "Batch":
        """Return the batch of a layer that mixes what the one below it issued."""
        prior = _uniform(forecasts.shape[1])
        rows = self.outcomes, self.sample_weight, self.coefficients
        return Batch(self.events, forecasts, forecasts, *rows, prior, self.table)


@cache
def _uniform(size: int) -> Floats:
    return np.full(size, 1 / size)


def column(table: Table, name: str, width: int, dtype: Any = np.float64) -> NDArray:
    """Return a column that stays with its rows, adding it or widening it if need be."""
    values = table.get(name)
    if values is None:
        values = table[name] = np.zeros((len(table["forecasts"]), width), dtype)
    elif values.shape[1] < width:
        values = table[name] = widened(values, width, 0)
    return values


def widened(array: NDArray, width: int, fill: Any) -> NDArray:
    """Return a table with more columns, as for experts that have joined."""
    return np.pad(array, [(0, 0), (0, width - array.shape[1])], constant_values=fill)


def take(table: Table, rows: Any) -> Table:
    """Return some rows of every column."""
    return {name: _take(values, rows) for name, values in table.items()}


def _take(values: NDArray, rows: Any) -> NDArray:
    is_numbered = isinstance(rows, np.ndarray) and rows.dtype != bool
    return values.take(rows, axis=0) if is_numbered else values[rows]  # the quicker


def joined(*tables: Table) -> Table:
    """Return tables end to end, in new arrays. What one of them lacks is 0."""
    widest: Table = {}
    for table in tables:
        for name, values in table.items():
            if name not in widest or values.shape[1:] > widest[name].shape[1:]:
                widest[name] = values
    lengths = [len(table.get("forecasts", ())) for table in tables]
    result = {
        name: np.zeros((sum(lengths), *values.shape[1:]), values.dtype)
        for name, values in widest.items()
    }
    first = 0
    for table, length in zip(tables, lengths, strict=True):
        for name, values in table.items():
            corner = slice(first, first + length), *map(slice, values.shape[1:])
            result[name][corner] = values
        first += length
    return result
