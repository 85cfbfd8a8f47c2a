"""The losses, each as the coefficients of one formula.

With e the prediction p less the outcome, a loss is

    square * e^2 + (above if e > 0 else below) * e - log * ln(p).

Compiled loops take these coefficients as data, and so need no code for each loss.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from skherd._validation import Floats, check_number, check_option

# Forecasts (n_rows, n_experts), then outcomes and sample weights (n_rows,).
ForecastTable: TypeAlias = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Loss:
    """A convex function of a prediction and its outcome."""

    name: ClassVar[str]
    # square, above, tie, below and log; `tie` is the slope that is taken at e = 0.
    _terms: ClassVar[Floats]

    def coefficients(
        self, outcomes: Floats, sample_weight: Floats, levels: Floats | None = None
    ) -> Floats:
        """Return each row's five coefficients, times its sample weight."""
        return np.dot(sample_weight[:, None], self._terms[None])

    def values(self, table: ForecastTable, levels: Floats | None = None) -> Floats:
        """Return each forecast's loss times its row's weight; NaN if it has none."""
        forecasts, outcomes, sample_weight = table
        terms = self.coefficients(outcomes, sample_weight, levels)
        square, above, _, below, log = terms.T[:, :, None]
        errors = forecasts - outcomes[:, None]
        losses = (square * errors + np.where(errors > 0, above, below)) * errors
        losses -= log * np.log(np.where(log > 0, forecasts, 1.0))
        return np.where(sample_weight[:, None] > 0, losses, np.nan)

    def means(self, table: ForecastTable) -> Floats:
        """Return each column's mean loss over the rows of positive weight."""
        sample_weight = table[2]
        return self.values(table)[sample_weight > 0].sum(axis=0) / sample_weight.sum()

    def stored(self) -> tuple[Any, ...]:
        """Return the plain values from which `restore_loss` makes this loss."""
        return self.name, *vars(self).values()


class SquaredError(Loss):
    """e^2."""

    name, _terms = "squared_error", np.array([1.0, 0, 0, 0, 0])


class AbsoluteError(Loss):
    """|e|."""

    name, _terms = "absolute_error", np.array([0.0, 1, 0, -1, 0])


class PercentageError(Loss):
    """|e / outcome|."""

    name, _terms = "absolute_percentage_error", AbsoluteError._terms

    def coefficients(
        self, outcomes: Floats, sample_weight: Floats, levels: Floats | None = None
    ) -> Floats:
        sizes = np.where(np.abs(outcomes) > 0, np.abs(outcomes), np.inf)
        return super().coefficients(outcomes, sample_weight / sizes)


@dataclass(frozen=True)
class QuantileLoss(Loss):
    """(1 - level) e above the outcome, and -level e below. Rows may bring levels."""

    name, _terms = "quantile", np.array([0.0, 1, 0, 0, 0])
    level: float | None = None

    def coefficients(
        self, outcomes: Floats, sample_weight: Floats, levels: Floats | None = None
    ) -> Floats:
        level: Any = self.level if levels is None else levels[:, None]
        return sample_weight[:, None] * (
            self._terms - level * np.array([0, 1, 1, 1, 0])
        )


class LogLoss(Loss):
    """-ln(p), where p is the probability that was given to the true class."""

    name, _terms = "log_loss", np.array([0.0, 0, 0, 0, 1])


class LinearLoss(Loss):
    """e itself, for experts whose "forecasts" are their losses."""

    name, _terms = "linear", np.array([0.0, 1, 1, 1, 0])


_REGRESSION = SquaredError, AbsoluteError, PercentageError, QuantileLoss
_BY_NAME = {kind.name: kind for kind in (*_REGRESSION, LogLoss, LinearLoss)}


def check_loss(loss: str, quantile: float | None) -> Loss:
    """Return the regression loss that an estimator's parameters name."""
    kind = _BY_NAME[check_option("loss", loss, [kind.name for kind in _REGRESSION])]
    if kind is QuantileLoss:
        return QuantileLoss(check_number("quantile", quantile, 0, 1, closed="neither"))
    if quantile is not None:
        raise ValueError(f"quantile needs loss='quantile'; got loss={loss!r}.")
    return kind()


def restore_loss(name: str | int, *parameters: Any) -> Loss:
    """Return a stored loss. Format 1 held a code, and a level even where unused."""
    by_code = dict(enumerate(_BY_NAME.values()))
    kind = _BY_NAME.get(name) if isinstance(name, str) else by_code.get(name)
    if kind is None:
        raise ValueError(f"The stored loss {name!r} is unknown. Upgrade skherd.")
    return QuantileLoss(*parameters) if kind is QuantileLoss else kind()


def slope(coefficients: Floats, prediction: float, outcome: float) -> float:
    """Return the derivative of one row's loss."""
    square, above, tie, below, log = coefficients
    error = prediction - outcome
    step = above if error > 0 else below if error < 0 else tie
    return 2 * square * error + step - (log / prediction if log else 0.0)
