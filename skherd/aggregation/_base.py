"""What every aggregator has: a stream, and the fitted attributes read from it."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skherd._validation import Floats, check_flag
from skherd.aggregation._feedback import Clock
from skherd.aggregation._history import History, joined
from skherd.aggregation._stream import Stream, newest_weights, open_stream
from skherd.mirror._play import check_rule
from skherd.mirror._recurrences import Loss
from skherd.mirror._rules import NAMED_RULES, Multiscale, Rule

# What a stream is built from, and so cannot change under it.
_SETTINGS = (
    "rule", "loss", "quantile", "prior", "average", "delay", "block_size",
    "store_history",
)  # fmt: skip


class Aggregator(BaseEstimator):
    """A mixture of named experts, whose weights an online rule keeps."""

    rule: str | Rule
    prior: ArrayLike | None
    average: bool
    store_history: bool
    _stream: Stream
    _names: list[str]

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    @property
    def weights_(self) -> Floats:
        """The newest weights, for a row on which every expert is awake."""
        stream = self._fitted_stream()
        return newest_weights(stream, np.zeros((1, len(self._names))))[0]

    @property
    def loss_(self) -> float:
        """The mean loss of the forecasts issued."""
        return float(self._mean_losses()[-1])

    @property
    def member_losses_(self) -> Floats:
        """Each expert's mean loss over the rows on which it was awake."""
        return self._mean_losses()[:-1]

    @property
    def regret_bound_(self) -> float:
        """A bound on `loss_` less that of the best fixed convex combination."""
        mass, _, regrets = self._fitted_stream()["sums"]
        return float(regrets[:-1].max() / mass[-1]) if mass[-1] else np.nan

    @property
    def history_(self) -> History:
        """The record of every row."""
        pieces = self._fitted_stream()["history"]
        if pieces is None:
            raise AttributeError("history_ needs a fit with store_history=True.")
        return joined(*pieces)

    def _fitted_stream(self) -> Stream:
        check_is_fitted(self)
        return self._stream

    def _mean_losses(self) -> Floats:
        mass, losses, _ = self._fitted_stream()["sums"]
        return losses / np.where(mass > 0, mass, np.nan)

    def _open(self, names: list[str], loss: Loss, prior: Floats, clock: Clock) -> None:
        """Start a stream afresh."""
        rule = check_rule(self.rule, {"auto": Multiscale, **NAMED_RULES})
        average = check_flag("average", self.average)
        record = check_flag("store_history", self.store_history)
        self._stream = open_stream(rule, loss, prior, clock, average, record)
        self._names, self._settings = names, self._read_settings()

    def _read_settings(self) -> dict[str, Any]:
        given = vars(self)
        return {name: _plain(given[name]) for name in _SETTINGS if name in given}

    def _check_settings_kept(self) -> None:
        """Refuse to go on under settings that the stream would ignore."""
        settings = self._read_settings()
        if settings != self._settings:
            changed = [key for key in settings if settings[key] != self._settings[key]]
            raise ValueError(
                f"{', '.join(changed)} changed in mid-stream. Set it back, or start "
                "afresh with fit or with a clone."
            )


def _plain(value: Any) -> Any:
    """Return a copy of a setting that == can compare."""
    if value is None or isinstance(value, (str, int, Real)):
        return value
    if isinstance(value, Rule):
        return [type(value).__name__, *map(_plain, vars(value).values())]
    return dict(value) if hasattr(value, "keys") else np.asarray(value).tolist()
