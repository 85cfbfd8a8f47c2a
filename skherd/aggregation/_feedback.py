"""Late feedback: which outcomes each forecast may see, and the rows that wait."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skherd._data import is_missing
from skherd._validation import Floats, Indices


class Clock(TypedDict):
    """Where a stream stands among its blocks."""

    delay: int
    block_size: int
    n_rows: int
    block_start: int
    block_label: NDArray | None


def start_clock(delay: int = 0, block_size: int = 1) -> Clock:
    """Return the clock of a stream with no rows yet."""
    return Clock(
        delay=delay, block_size=block_size, n_rows=0, block_start=0, block_label=None
    )


def tick(
    clock: Clock, n_rows: int, blocks: ArrayLike | None
) -> tuple[Clock, Indices | None]:
    """Return the clock after `n_rows` more, and how many outcomes each row may see.

    The counts are relative to the rows before this call, so they can be negative.
    One more count follows them: the least that the next call's first row may see.
    There are no counts if feedback is prompt: each row may see all before it.
    """
    first, size, after = clock["n_rows"], clock["block_size"], clock.copy()
    after["n_rows"], after["block_label"] = first + n_rows, None
    if blocks is None and size == 1 and not clock["delay"]:
        return after, None
    starts = np.arange(first, first + n_rows + 1)
    if blocks is not None:
        labels = _check_blocks(blocks, n_rows, size)
        previous, after["block_label"] = clock["block_label"], labels[-1:].copy()
        # Until another label comes, the last block may go on.
        starts[1:][np.append(labels[1:] == labels[:-1], True)] = 0
        if previous is not None and previous[0] == labels[0]:
            starts[0] = clock["block_start"]
        starts = np.maximum.accumulate(starts)
        after["block_start"] = int(starts[-1])
    starts -= starts % size
    return after, np.maximum(starts - clock["delay"], 0) - first


def _check_blocks(blocks: ArrayLike, n_rows: int, block_size: int) -> NDArray:
    if block_size != 1:
        raise ValueError(f"Give blocks or block_size={block_size}, not both.")
    labels = np.asarray(blocks)
    if labels.shape != (n_rows,):
        raise ValueError(f"blocks must have shape ({n_rows},); got {labels.shape}.")
    missing = is_missing(labels)
    if missing.any():
        raise ValueError(f"blocks has no label for row {missing.argmax()}.")
    return labels


class Timetable:
    """The order in which a rule meets new rows and rows that await their outcomes.

    A row is visited twice: with weight 0 to issue its forecast, and with its own
    weight once its outcome may be seen. So no rule needs to know about delays.

    `visible` is as `tick` returns it. `queue` holds tables for the rows that wait,
    and is replaced, not changed, as tables are laid out.
    """

    def __init__(self, queue: dict[str, Floats], visible: Indices) -> None:
        n_waiting, n_new = len(queue.get("outcomes", ())), len(visible) - 1
        self.queue = dict(queue)
        self.n_learned = n_waiting + visible[-1]
        self.issuing = np.zeros(n_new + self.n_learned, dtype=bool)
        self.issuing[np.arange(n_new) + n_waiting + visible[:-1]] = True
        self.order = np.empty(len(self.issuing), dtype=np.intp)
        self.order[self.issuing] = n_waiting + np.arange(n_new)
        self.order[~self.issuing] = np.arange(self.n_learned)

    def lay_out(self, name: str, new: Floats) -> Floats:
        """Return a row per visit, given the table `name` for the new rows."""
        table = np.concatenate([self.queue.get(name, new[:0]), new])
        self.queue[name] = table[self.n_learned :]
        return table[self.order]

    def as_issued(self, per_visit: Floats) -> Floats:
        """Give every visit the values that its row had when it was issued."""
        return self.lay_out("issued", per_visit[self.issuing])
