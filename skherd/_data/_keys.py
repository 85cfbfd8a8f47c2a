"""The columns that identify the rows of a long frame: labels and times."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

# Times are held as int64: integers as they are, and the rest in microseconds of UTC.
INTEGERS, NAIVE, ZONED = "integers", "times without a zone", "times with a zone"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def check_present(column: Any, name: str) -> None:
    """Refuse a narwhals column with a missing value."""
    missing = column.is_null()
    if column.dtype.is_float():
        missing = missing | column.is_nan().fill_null(True)
    if missing.any():
        raise ValueError(
            f"Column {name!r} has no value in row {missing.arg_true()[0]}."
        )


def factorise(column: Any) -> tuple[list[Any], NDArray[np.intp]]:
    """Return a column's distinct values, and each row's position among them."""
    if column.dtype.is_integer():
        distinct, codes = np.unique(column.to_numpy(), return_inverse=True)
        return distinct.tolist(), codes
    # Equal labels tend to stand together, and only the first of a run needs a look.
    starts = np.flatnonzero(np.append(True, (column[1:] != column[:-1]).to_numpy()))
    heads = column[starts].to_list()
    positions = {value: code for code, value in enumerate(dict.fromkeys(heads))}
    codes = np.fromiter(map(positions.get, heads), np.intp, len(heads))
    return list(positions), codes.repeat(np.diff(starts, append=len(column)))


def read_times(column: Any, name: str) -> tuple[NDArray[np.int64], str]:
    """Return a narwhals column of times as numbers, and which kind they were."""
    check_present(column, name)
    dtype = column.dtype
    if dtype == nw.Datetime or dtype == nw.Date:
        times = column.dt.timestamp("us").to_numpy().astype(np.int64)
        return times, ZONED if getattr(dtype, "time_zone", None) else NAIVE
    if dtype.is_integer():
        return column.to_numpy().astype(np.int64), INTEGERS
    distinct, codes = factorise(column)
    times, kinds = zip(*map(_read_time, distinct), strict=True)
    for code, kind in enumerate(kinds):
        if kind is None or kind != kinds[0]:
            reason = (
                f"but the rows before hold {kinds[0]}"
                if kind
                else "which is no date, datetime, integer or ISO text such as "
                "'2024-03-31 08:00'. Convert the column, stating its format"
            )
            raise ValueError(
                f"Column {name!r} holds {distinct[code]!r} in row "
                f"{(codes == code).argmax()}, {reason}."
            )
    return np.array(times, dtype=np.int64)[codes], kinds[0]


def as_times(times: NDArray[np.int64], kind: str | None) -> NDArray:
    """Undo `read_times`, with UTC for any zone."""
    return times if kind == INTEGERS else times.astype("datetime64[us]")


def _read_time(value: Any) -> tuple[int, str | None]:
    value = getattr(value, "start_time", value)  # of a pandas Period
    if isinstance(value, int | float) and not isinstance(value, bool):
        return (int(value), INTEGERS) if value % 1 == 0 else (0, None)
    if isinstance(value, str):
        text = value.strip()
        try:  # text that gives only a month stands for its first day
            value = datetime.fromisoformat(re.sub(r"^(\d{4}-\d\d)$", r"\1-01", text))
        except ValueError:
            return 0, None
    if not isinstance(value, date):
        return 0, None
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    kind = ZONED if value.tzinfo else NAIVE
    instant = value if value.tzinfo else value.replace(tzinfo=UTC)
    return (instant - _EPOCH) // timedelta(microseconds=1), kind
