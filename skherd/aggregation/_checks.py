"""Checks of forecasts, outcomes and sample weights, which name the row at fault."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from skherd._validation import Floats, Indices, check_weights
from skherd.mirror._losses import all_finite
from skherd.mirror._recurrences import PERCENTAGE, Loss


def is_plain(array: Any, ndim: int) -> bool:
    """Tell whether conversion, which costs more than a row's update, is needless."""
    return (
        type(array) is np.ndarray
        and array.dtype == np.float64
        and array.ndim == ndim
        and array.size > 0
    )


def unmasked(array: Any) -> Any:
    """Turn masked entries into NaN; conversion would expose what lies beneath."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.float64), np.nan)
    return array


def without_dates(forecasts: Any) -> Any:
    """Refuse a frame's column of times, which conversion may turn into an expert."""
    if hasattr(forecasts, "columns") and hasattr(forecasts, "dtypes"):
        for name, dtype in zip(forecasts.columns, forecasts.dtypes, strict=True):
            if str(dtype).lower().startswith(("date", "time", "duration", "period")):
                raise ValueError(
                    f"Column {name!r} holds {dtype}, but every column must be an "
                    "expert's forecasts. Drop it."
                )
    return forecasts


def by_name(prior: Any, names: list[str], allowed: Sequence[str] = ()) -> Any:
    """Put a dict or a labelled Series in the experts' order."""
    labels = list(prior.keys()) if hasattr(prior, "keys") else []
    if not any(isinstance(label, str) for label in labels):
        return prior
    if not set(names) <= set(labels) <= {*names, *allowed}:
        raise ValueError(f"prior must name the experts {names}; got {labels}.")
    return [prior[name] for name in names]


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
            unmasked(y),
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
