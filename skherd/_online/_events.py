"""What the engine is told to do: issue a row's forecast, or learn its outcome."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Events: TypeAlias = NDArray[np.void]

MAX_BINS = 12
MAX_PLACES = 2000  # in a longer period, neighbours share a place
# Forecasts per compiled call: few enough for the cache, and for Ctrl-C to be prompt.
CHUNK_CELLS = 2**15

# A row's *lead* is its place in its block. The *period* is the block's length, or the
# delay if blocks are single rows. Bins cut the two into at most 12 equal parts.
EVENT = np.dtype(
    [
        ("row", np.uint32),
        ("lane", np.uint32),
        ("round_size", np.uint32),  # on the first of the outcomes that come together
        ("lead", np.uint32),
        ("place", np.uint32),  # in the period
        ("lag", np.uint32),  # the block's length plus the delay
        ("bin_width", np.float32),  # in rows
        ("bin", np.uint8),
        ("lead_bin", np.uint8),
        ("issues", np.bool_),
        ("learns", np.bool_),  # after issuing, if it does both
    ]
)


class Sizes(NamedTuple):
    """The lengths of the state's axes, each of which may grow in mid-stream."""

    n_experts: int
    period: int = 1  # in places

    @property
    def n_bins(self) -> int:
        return min(self.period, MAX_BINS)


def make_events(
    rows: NDArray,
    *,
    issues: Any,
    learns: Any,
    lanes: Any = 0,
    round_sizes: Any = 1,
    leads: Any = 0,
    positions: Any = 0,
    block_lengths: Any = 1,
    delays: Any = 0,
) -> Events:
    """Return an event per row number. Each option is one value, or one per event.

    `positions` count a series' rows, and give the place when blocks are single rows.
    """
    events = np.empty(len(rows), EVENT)
    events["row"], events["lane"], events["lead"] = rows, lanes, leads
    events["issues"], events["learns"] = issues, learns
    events["round_size"] = round_sizes * events["learns"]
    events["lag"] = np.minimum(block_lengths + delays, 2**31)
    in_blocks = block_lengths > 1
    periods = np.where(in_blocks, block_lengths, np.maximum(delays, 1))
    places = np.where(in_blocks, leads, positions % periods)
    events["place"] = places * np.minimum(periods, MAX_PLACES) // periods
    n_bins = np.minimum(periods, MAX_BINS)
    events["bin"] = bins = places * n_bins // periods
    events["lead_bin"], events["bin_width"] = bins * in_blocks, periods / n_bins
    return events


_PROMPT = make_events(np.arange(CHUNK_CELLS), issues=True, learns=True)


def prompt_events(n_rows: int) -> Events:
    """Return the events of one chunk whose rows each learn as soon as they issue."""
    return _PROMPT[:n_rows]


def chunks(n_rows: int, n_experts: int) -> list[slice]:
    """Cut rows into pieces for one compiled call each."""
    size = max(CHUNK_CELLS // n_experts, 1)
    return [slice(first, first + size) for first in range(0, n_rows, size)]
