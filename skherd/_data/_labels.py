"""The labels of columns and rows, and the mistakes that they give away."""

import re
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_pandas_index,
    is_pandas_series,
)
from sklearn.utils.validation import validate_data

from skherd._data._frames import column_labels

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the number and the labels of X's columns, or compare them with the record.

    This is `validate_data` without its conversion. Labels that it does not read, such
    as numbers and tuples, are kept as text in `_column_labels`.
    """
    labels, record = column_labels(X), vars(estimator)
    if labels and not all(isinstance(label, str) for label in labels):
        X = np.empty((1, len(labels)))  # scikit-learn refuses labels of mixed types
    if not reset:
        check_same_labels(labels, record.get("_column_labels"), "X")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:
        record.pop("_column_labels", None)
        if labels and "feature_names_in_" not in record:
            record["_column_labels"] = _as_text(labels)


def fitted_labels(estimator: Any) -> list[str] | None:
    """Return, as text, the labels that `check_columns` recorded, if there were any."""
    record = vars(estimator)
    labels = record.get("feature_names_in_", record.get("_column_labels"))
    return None if labels is None else list(labels)


def check_same_labels(
    labels: Sequence[Any] | None, expected: Sequence[Any] | None, name: str
) -> None:
    """Refuse labels that contradict the expected ones. None stands for no labels.

    Labels that have nothing to do with the expected ones get only a warning, since
    the positions may well be meant.
    """
    if labels is None or expected is None:
        return
    given, wanted = _as_text(labels), _as_text(expected)
    if given == wanted:
        return
    message = f"{name} must have the columns {wanted}, in that order; got {given}."
    numbered = _is_numbering(given) or _is_numbering(wanted)
    if set(given) == set(wanted) or (set(given) & set(wanted) and not numbered):
        raise ValueError(message)
    if len(given) == len(wanted):
        warnings.warn(f"{message} They are read by position.", stacklevel=2)


def by_label(
    values: Any,
    name: str,
    *namings: Sequence[Any] | None,
    optional: Sequence[str] = (),
    kind: str = "the experts",
) -> Any:
    """Return a dict or a Series in the order of the first of `namings` that it fits.

    It may also have the labels in `optional`. Values without labels come back
    untouched, and so does a Series that is merely numbered. Errors call the
    labels `kind`.
    """
    if not (isinstance(values, Mapping) or is_pandas_series(values)):
        return values
    labels = list(values.keys())
    keys = _as_text(labels)
    known = [_as_text(naming) for naming in namings if naming is not None]
    if not known:
        return values
    lookup = dict(zip(keys, (value for _, value in values.items()), strict=True))
    for names in known:
        if len(lookup) == len(keys) and {*names} <= {*keys} <= {*names, *optional}:
            return [lookup[key] for key in names]
    if is_pandas_series(values) and _is_numbering(keys):
        return values
    message = f"{name} must name {kind} {known[0]}; got {labels}."
    if (
        isinstance(values, Mapping)
        or any(isinstance(label, str) for label in labels)
        or (set(keys) & set(known[0]) and not _is_numbering(known[0]))
    ):
        raise ValueError(message)
    warnings.warn(f"{message} It is read by position.", stacklevel=2)
    return values


def row_index(X: Any) -> Any:
    """Return the index of a pandas frame or Series; None for anything else."""
    if type(X) is np.ndarray:
        return None
    return X.index if is_pandas_dataframe(X) or is_pandas_series(X) else None


def warn_if_misaligned(X: Any, **columns: Any) -> None:
    """Warn of each argument that has the labels of X's rows in another order."""
    index = row_index(X)
    if index is None:
        return
    for name, column in columns.items():
        other = row_index(column)
        if (
            other is not None
            and len(other) == len(index)
            and not other.equals(index)
            and set(other) == set(index)
        ):
            warnings.warn(
                f"{name} has the same index as the table, but in another order. Rows "
                f"are matched by position: reindex {name} if the labels are meant.",
                stacklevel=2,
            )


def warn_if_backwards(
    labels: Any, name: str, last: np.datetime64 | None = None
) -> np.datetime64 | None:
    """Warn if the rows' labels are times that go back, also from an earlier call's.

    Return the time of the last row, which is `last` for the next call. Labels that
    are no times, or None, leave it as it is.
    """
    if labels is None or not len(labels):
        return last
    if not is_pandas_index(labels):
        labels = np.asarray(labels)
    elif labels.nlevels > 1:
        levels = map(labels.get_level_values, range(labels.nlevels))
        dated = (level for level in levels if _instant(level[0]) is not None)
        return warn_if_backwards(next(dated, None), name, last)
    first = _instant(labels[0])
    if first is None:
        return last
    try:
        back = np.append(last is not None and first < last, labels[1:] < labels[:-1])
    except TypeError:  # not every label is a time
        return last
    if back.any():
        warnings.warn(
            f"Time goes backwards in {name} at row {back.argmax()}. Rows are learned "
            "in order, so forecasts would use later outcomes. Sort the rows by time.",
            stacklevel=2,
        )
    return _instant(labels[-1])


def _instant(label: Any) -> np.datetime64 | None:
    """Return the time for which a label stands, if it does."""
    label = getattr(label, "start_time", label)  # of a pandas Period
    if isinstance(label, datetime) and label.tzinfo:
        label = label.astimezone(UTC).replace(tzinfo=None)
    if isinstance(label, date | np.datetime64) or (
        isinstance(label, str) and _ISO_DATE.fullmatch(label)
    ):
        try:
            return np.datetime64(label, "us")  # type: ignore[call-overload]
        except (TypeError, ValueError):  # pandas.NaT, or digits that are no date
            return None
    return None


def _as_text(labels: Sequence[Any]) -> list[str]:
    return [str(label) for label in labels]


def _is_numbering(labels: list[str]) -> bool:
    """Tell the labels that pandas gives by default."""
    return labels == _as_text(range(len(labels)))
