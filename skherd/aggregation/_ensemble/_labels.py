"""Class labels, and their positions among the classes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets

from skherd._data import is_missing
from skherd._validation import Floats, Indices


def check_labels(labels: NDArray, sample_weight: Floats) -> NDArray:
    """Return the labels with those of weight 0, which may be missing, overwritten."""
    counted = sample_weight > 0
    bad = is_missing(labels) & counted
    if labels.dtype.kind == "f":
        bad |= np.isinf(labels)
    if bad.any():
        raise ValueError(
            f"y is {labels[bad][0]} in row {bad.argmax()}. Give a missing label a "
            "sample_weight of 0."
        )
    if counted.all():
        return labels
    filled = labels.copy()
    filled[~counted] = labels[counted.argmax()]
    # A None among numbers had made them objects, which scikit-learn refuses.
    return np.array(filled.tolist()) if filled.dtype == object else filled


def check_classes(labels: NDArray) -> NDArray:
    """Return the distinct labels, sorted."""
    check_classification_targets(labels)
    return np.unique(labels)


def stream_classes(classes: ArrayLike | None, known: NDArray | None) -> NDArray:
    """Return the classes of a stream: given on its first call, and kept after."""
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    given = np.unique(np.asarray(classes))
    if known is not None and not np.array_equal(given, known):
        raise ValueError(f"classes={given} differs from the earlier classes, {known}.")
    return given


def positions(labels: NDArray, classes: NDArray) -> Indices:
    """Return each label's position among the classes; -1 if it is not one."""
    lookup = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([lookup.get(label, -1) for label in labels.tolist()], dtype=np.intp)


def encode(labels: NDArray, classes: NDArray, sample_weight: Floats) -> Indices:
    """Return each label's position. On a row of weight 0, any label will do."""
    codes = positions(labels, classes)
    unknown = (codes < 0) & (sample_weight > 0)
    if unknown.any():
        raise ValueError(
            f"y is {labels[unknown].tolist()[0]!r} in row {unknown.argmax()}, which is "
            f"not among the classes {classes}."
        )
    return np.maximum(codes, 0)
