"""Checks of forecasts, outcomes and sample weights, which name the row at fault."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from skherd._data import as_numbers, is_plain, row_index, unmasked, warn_if_backwards
from skherd._validation import Floats, Indices, check_weights
from skherd.mirror._losses import all_finite
from skherd.mirror._recurrences import PERCENTAGE, Loss


def check_table(X: Any, name: str = "X", estimator: Any = None) -> Floats:
    """Return a table of floats, in which NaN stands for every missing cell."""
    if is_plain(X, 2):
        return X
    return check_array(
        as_numbers(X, name),
        dtype=np.float64,
        ensure_all_finite=False,
        estimator=estimator,
        input_name=name,
    )


def check_time_order(model: Any, X: Any, blocks: Any = None) -> None:
    """Warn if X's index or the blocks go back in time, also since the last call."""
    for name, labels in ("the index of X", row_index(X)), ("blocks", blocks):
        if labels is not None:
            before = vars(model).get("_last_times", {})
            last = warn_if_backwards(labels, name, before.get(name))
            model._last_times = {**before, name: last}


def as_column(y: ArrayLike, n_rows: int, dtype: Any, name: str = "y") -> NDArray:
    """Return one target per row."""
    if y is None:
        raise ValueError(
            f"An aggregator requires {name} to be passed, but the target y is None."
        )
    column: Any = y
    if not is_plain(y, 1):
        if np.isscalar(y):
            raise ValueError(f"{name} must list a value per row; got {y!r} alone.")
        column = check_array(
            unmasked(y) if dtype is None else as_numbers(y, name),
            dtype=dtype,
            ensure_2d=False,
            ensure_all_finite=False,
            input_name=name,
        )
        column = column_or_1d(column, warn=True)
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} rows; expected {n_rows}.")
    return column


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, *, allow_all_zero: bool
) -> Floats:
    """Return a weight per row; 1 by default."""
    if sample_weight is None:
        return np.ones(n_rows)
    return check_weights(
        "sample_weight", sample_weight, n_rows, allow_all_zero=allow_all_zero
    )


def check_outcomes(
    y: ArrayLike, sample_weight: Floats, loss: Loss, name: str = "y"
) -> Floats:
    """Return outcomes that are finite, or NaN on a row of weight 0."""
    outcomes = as_column(y, len(sample_weight), np.float64, name)
    if not all_finite(outcomes):
        bad = np.isinf(outcomes) | (np.isnan(outcomes) & (sample_weight > 0))
        if bad.any():
            raise ValueError(
                f"{name} is {outcomes[bad][0]} in row {bad.argmax()}. It must be "
                "finite. Give a missing reading as NaN with a sample_weight of 0, "
                "which ForecastAggregator takes in partial_fit."
            )
    if loss[0] == PERCENTAGE:
        bad = (outcomes == 0) & (sample_weight > 0)
        if bad.any():
            raise ValueError(
                f"{name} is 0 in row {bad.argmax()}, where a percentage error has no "
                "meaning. Give the row a sample_weight of 0, or choose another loss."
            )
    return outcomes


def check_forecasts(
    forecasts: Floats,
    prior: Floats,
    names: Sequence[str],
    row_numbers: Indices | range | None = None,
) -> None:
    """Refuse an infinite forecast, and a row with no expert of positive prior awake."""
    if all_finite(forecasts):
        return
    numbers = range(len(forecasts)) if row_numbers is None else row_numbers
    if np.isinf(forecasts).any():
        row, expert = np.argwhere(np.isinf(forecasts))[0]
        raise ValueError(
            f"The forecast of {names[expert]!r} is infinite in row {numbers[row]}. "
            "Give NaN for an expert that has no forecast."
        )
    empty = np.isnan(forecasts)[:, prior > 0].all(axis=1)
    if empty.any():
        raise ValueError(
            f"No expert is awake in row {numbers[empty.argmax()]}: every forecast of "
            "positive prior is NaN."
        )
