"""What the stages have learned, as plain arrays with a leading lane axis.

A lane is one series. A stage declares its arrays for one lane, by making them at given
`Sizes`. Experts and bins are added at the end of their axes, so the state grows by
copying the old arrays into a corner of new ones.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from skherd._jit import loop
from skherd._validation import Indices

Arrays: TypeAlias = dict[str, NDArray]
State: TypeAlias = dict[str, Arrays]  # by the part of a stage that owns them

SHARED = "shared."  # starts the name of a part that serves all lanes, and has only one


def zeros(shape: int | tuple[int, ...], *names: str) -> Arrays:
    """Return an array of zeros for each name."""
    return {name: np.zeros(shape) for name in names}


def in_lanes(first: State, n_lanes: int) -> State:
    """Return a state whose every lane starts as `first`."""
    return {
        part: {
            name: array[None].repeat(1 if part.startswith(SHARED) else n_lanes, axis=0)
            for name, array in arrays.items()
        }
        for part, arrays in first.items()
    }


def copied(state: State) -> State:
    """Return a copy, for a call to work on until it has succeeded."""
    copies: State = {}
    for part, arrays in state.items():  # on single rows, a comprehension is too slow
        copies[part] = own = {}
        for name, array in arrays.items():
            own[name] = array.copy()
    return copies


def take_lanes(state: State, lanes: Indices, larger: State) -> State:
    """Copy some lanes into the first lanes of a state of at least their sizes."""
    for part, arrays in state.items():
        for name, array in arrays.items():
            taken = array if part.startswith(SHARED) else array[lanes]
            larger[part][name][tuple(map(slice, taken.shape))] = taken
    return larger


def grown(state: State, larger: State) -> State:
    """Copy all lanes into a state of at least their number and sizes."""
    return take_lanes(state, slice(None), larger)  # type: ignore[arg-type]


def put_lanes(state: State, lanes: Indices, taken: State) -> None:
    """Write lanes back, in place."""
    for part, arrays in taken.items():
        for name, array in arrays.items():
            state[part][name][0 if part.startswith(SHARED) else lanes] = array


def has_overflowed(state: State) -> bool:
    """Tell whether any sum is NaN or infinite."""
    for arrays in state.values():
        for array in arrays.values():
            if array.itemsize == 8 and _count_faults(array.ravel(), math.inf):
                return True
    return False


def all_finite(array: NDArray, limit: float = math.inf) -> bool:
    """Tell whether every size is below a limit; on one row, quicker than NumPy."""
    return not _count_faults(array.ravel("K"), limit)


@loop
def _count_faults(values: NDArray, limit: float) -> int:
    count = 0
    for i in range(len(values)):
        count += not abs(values[i]) < limit
    return count
