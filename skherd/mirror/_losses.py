"""The losses by name, and their values on a table of forecasts."""

import numpy as np

from skherd._validation import Floats, check_number, check_option
from skherd.mirror import _recurrences
from skherd.mirror._recurrences import Loss, Rows

LOG_LOSS: Loss = (_recurrences.LOG, 0.0)
LINEAR_LOSS: Loss = (_recurrences.LINEAR, 0.0)
_KINDS = {
    "squared_error": _recurrences.SQUARED,
    "absolute_error": _recurrences.ABSOLUTE,
    "absolute_percentage_error": _recurrences.PERCENTAGE,
    "quantile": _recurrences.QUANTILE,
}


def check_loss(loss: str, quantile: float | None) -> Loss:
    """Return a regression loss in the form that the compiled loops take."""
    kind = _KINDS[check_option("loss", loss, _KINDS)]
    if loss == "quantile":
        return kind, check_number("quantile", quantile, 0, 1, closed="neither")
    if quantile is not None:
        raise ValueError(f"quantile needs loss='quantile'; got loss={loss!r}.")
    return kind, 0.0


def all_finite(array: Floats) -> bool:
    """Tell whether no entry is NaN or infinite; on one row, quicker than `all`."""
    return np.count_nonzero(np.isfinite(array)) == array.size


def compilable(rows: Rows) -> Rows:
    """Return the rows in the one memory layout that the loops are compiled for."""
    forecasts, outcomes, sample_weight = [
        array if array.flags.carray else array.copy() for array in rows
    ]
    return forecasts, outcomes, sample_weight


def weighted_losses(rows: Rows, loss: Loss) -> Floats:
    """Return each forecast's loss times its row's weight; NaN where there is none."""
    losses = np.empty(rows[0].shape)
    _recurrences.evaluate(compilable(rows), loss, losses)
    return losses


def mean_losses(rows: Rows, loss: Loss) -> Floats:
    """Return each column's mean loss over the rows of positive weight."""
    sample_weight = rows[2]
    losses = weighted_losses(rows, loss)[sample_weight > 0]
    return losses.sum(axis=0) / sample_weight.sum()
