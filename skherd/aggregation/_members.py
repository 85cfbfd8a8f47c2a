"""Fitting and consulting one member, whatever its kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from inspect import signature
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skherd._data import take_rows
from skherd._validation import Floats, Indices
from skherd.aggregation._labels import positions

Params: TypeAlias = dict[str, Any]


@contextmanager
def blaming(name: str, action: str) -> Iterator[None]:
    """Put the member's name into any error raised in the block."""
    try:
        yield
    except Exception as error:
        kinds = (ValueError, TypeError, MemoryError)
        kind = next((k for k in kinds if isinstance(error, k)), RuntimeError)
        raise kind(f"Member {name!r} failed to {action}: {error}") from error


def is_frozen(member: Any) -> bool:
    """Tell whether the member must be left as the user fitted it."""
    return isinstance(member, FrozenEstimator)


def last_step(member: Any) -> Any:
    """Return the member, or the model that ends its pipeline."""
    return last_step(member.steps[-1][1]) if isinstance(member, Pipeline) else member


def keeps_learning(member: Any) -> bool:
    """Tell whether the member can learn from a stream."""
    model = last_step(member)
    # A FrozenEstimator forwards partial_fit to the user's own model.
    return not is_frozen(model) and hasattr(model, "partial_fit")


def weight_params(member: Any, method: str, sample_weight: Floats) -> Params:
    """Return the arguments that take sample weights to a method, without routing."""
    if isinstance(member, Pipeline):
        step, model = member.steps[-1]
        inner = weight_params(model, method, sample_weight)
        return {f"{step}__{key}": value for key, value in inner.items()}
    accepted = signature(getattr(member, method)).parameters.values()
    # Meta-estimators pass on whatever keywords they get.
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in accepted):
        raise TypeError(f"{type(member).__name__}.{method} has no sample_weight.")
    return {"sample_weight": sample_weight}


def n_rows_of(X: Any) -> int:
    """Return the length of anything with rows, and 0 for anything else."""
    if getattr(X, "shape", ()):
        return X.shape[0]
    return len(X) if isinstance(X, list | tuple) else 0


def take_params(params: Params, rows: Indices, n_rows: int) -> Params:
    """Return the arguments, with those that have a value per row cut to `rows`."""
    return {
        key: take_rows(value, rows) if n_rows_of(value) == n_rows else value
        for key, value in params.items()
    }


def subset(X: Any, rows: Indices) -> Any:
    """Return rows of X; X itself, uncopied, if they are all its rows in order."""
    whole = len(rows) == n_rows_of(X) and (np.diff(rows) == 1).all()
    return X if whole else take_rows(X, rows)


def fitted(
    name: str, member: Any, X: Any, y: NDArray, params: Params, rows: Indices
) -> Any:
    """Return a clone that is fitted on some of the rows."""
    with blaming(name, "fit"):
        member = clone(member)
        member.fit(subset(X, rows), y[rows], **take_params(params, rows, len(y)))
    return member


def updated(
    member: Any, X: Any, y: NDArray, params: Params, setup: Params | None
) -> Any:
    """Return a copy of a member that has also learned these rows.

    A pipeline's transformers are fitted, with the arguments `setup`, unless that is
    None. Only what changes is copied.
    """
    if not isinstance(member, Pipeline):
        member = deepcopy(member)
        member.partial_fit(X, y, **params)
        return member
    head, (step, model) = member[:-1], member.steps[-1]
    if head.steps and setup is not None:
        head = clone(head)
        X = head.fit_transform(X, y, **setup)
    elif head.steps:
        X = head.transform(X)
    member = copy(member)
    inner_setup: Params | None = None if setup is None else {}
    member.steps = [*head.steps, (step, updated(model, X, y, params, inner_setup))]
    return member


def consult(name: str, member: Any, X: Any, classes: NDArray | None) -> Floats:
    """Return a member's opinions: a column of forecasts, or one per class."""
    with blaming(name, "predict"):
        raw = member.predict(X) if classes is None else member.predict_proba(X)
        opinions = np.asarray(raw, dtype=np.float64)
        opinions = opinions[:, None] if opinions.ndim == 1 else opinions
        width = 1 if classes is None else len(member.classes_)
        if opinions.shape != (n_rows_of(X), width):
            raise ValueError(f"it gave shape {np.shape(raw)} for {n_rows_of(X)} rows.")
        if classes is None:
            return opinions
        columns = positions(np.asarray(member.classes_), classes)
        if (columns < 0).any():
            raise ValueError(f"its classes {member.classes_} are not among {classes}.")
    # A class that the member has never seen gets probability 0.
    aligned = np.zeros((len(opinions), len(classes)))
    aligned[:, columns] = opinions
    return aligned
