"""Rows that are so far from all others that no model should be trained on them.

A value is wild if it is among the outer twentieth of its column's distinct values, and
a gap of ten times the others' range parts it from them. So the long tail of a skewed
column and a rare 1 among zeros are kept, and a code such as -9999 is not. Neither the
order of the rows nor their repeats matter.
"""

import numpy as np
from numpy.typing import NDArray

from skherd._validation import Floats

GAP, MIN_DISTINCT = 10, 20
N_REMEMBERED, N_ENDS = 100, 10  # values of each column, and those at either end


def find_wild_rows(table: Floats, seen: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """Mark the wild rows, given a sketch of the earlier ones; return the new sketch."""
    wild, sketch = np.zeros(len(table), bool), np.empty((N_REMEMBERED, table.shape[1]))
    for j, column in enumerate(table.T):
        values = np.unique(np.append(column, seen[:, j]) if len(seen) else column)
        if len(values) >= MIN_DISTINCT:
            low, high = -_highest(-values[::-1]), _highest(values)
            is_beyond = (column < low) | (column > high)
            wild |= is_beyond
            if not is_beyond.any():  # only a run of wild values may become the norm
                values = values[(low <= values) & (values <= high)]
        last, ends = len(values) - 1, np.arange(N_ENDS)
        kept = np.r_[ends, np.linspace(0, last, N_REMEMBERED - 2 * N_ENDS), last - ends]
        sketch[:, j] = values[kept.astype(int).clip(0, last)]
    return wild, sketch


def _highest(values: Floats) -> float:
    """Return the last of some sorted values before a wild gap."""
    n_outer = len(values) // MIN_DISTINCT
    top = values[-n_outer - 1 :]
    is_gap = np.diff(top) > GAP * (top[:-1] - values[n_outer])
    return top[is_gap.argmax() if is_gap.any() else -1]
