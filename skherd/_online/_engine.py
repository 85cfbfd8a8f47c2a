"""The four stages in order: screen, rule, correct and calibrate."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from skherd._losses import Loss, restore_loss
from skherd._online import _calibrate, _correct, _screen
from skherd._online._events import MAX_PLACES, Events, Sizes
from skherd._online._scores import SCREENED, add_scores
from skherd._online._state import State, all_finite, has_overflowed, in_lanes
from skherd._online._table import Batch, Table
from skherd._validation import Floats

NO_LEVELS = np.empty(0)
LARGEST = 1e150  # of a value whose square is safe


class Weigher(Protocol):
    """What the engine needs of a rule."""

    def _allocate(self, sizes: Sizes) -> State:
        """Check the parameters, and return one lane's state before the first row."""

    def _run(self, batch: Batch, state: State) -> tuple[Floats, Floats]:
        """Follow the events, and update `state`.

        Return each row's mixture as it was issued, now or earlier, and the weights of
        those issued now.
        """


class Issued(NamedTuple):
    """What the engine gave for each row. Those that it only learned hold no meaning."""

    predictions: Floats
    weights: Floats  # (n_rows, n_experts)
    intervals: Floats  # (n_rows, n_levels, 2)

    def without_weights(self) -> "Issued":
        """Drop the weights, which a long call would otherwise pile up."""
        return Issued(self.predictions, self.weights[:0].copy(), self.intervals)


@dataclass(frozen=True, eq=False)
class Engine:
    """The settings of the stages. It holds no state, and knows no schedule.

    Each stage makes one compiled pass over a call's events. Issuing never changes what
    a stage has learned, and learning never changes what it issued.
    """

    rule: Weigher
    loss: Loss
    prior: Floats  # an expert of prior 0 has no part in any stage
    screens: bool = False
    corrects: bool = False
    calibrates: bool = False

    def stored(self) -> dict[str, Any]:
        """Return the settings as plain values, beside the rule."""
        fields = {name: vars(self)[name] for name in self.__dataclass_fields__}
        return fields | {"loss": self.loss.stored()}

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Engine":
        """Return the engine that gave `stored`."""
        fields = dict(stored)
        fields["loss"] = restore_loss(*stored["loss"])
        return cls(**fields)

    def start(self, n_lanes: int = 1, period: int = 1) -> State:
        """Return the state before the first row."""
        sizes = Sizes(len(self._supported_prior), min(period, MAX_PLACES))
        first = {
            **(_screen.start(sizes) if self.screens else {}),
            **self.rule._allocate(sizes),
            **(_correct.start(sizes, self.loss) if self.corrects else {}),
            **(_calibrate.start(sizes) if self.calibrates else {}),
        }
        return in_lanes(first, n_lanes)

    def run(
        self,
        state: State,
        table: Table,
        events: Events,
        levels: Floats = NO_LEVELS,
        fixed: Floats | None = None,
    ) -> Issued:
        """Issue and learn, writing into `state` and adding columns to `table`.

        `fixed` weights stand in for the rule's, in a call that only issues.
        """
        batch = self._screened(state, table, events, self.screens)
        if fixed is None:
            predictions, weights = self.rule._run(batch, state)
        else:
            weights = over_awake(fixed[self._support], batch.prior, batch.forecasts)
            predictions = np.nansum(weights * batch.forecasts, axis=1)
        if self.corrects:
            predictions = _correct.correct(batch, predictions, self.loss, state)
        if self.calibrates:
            intervals = _calibrate.calibrate(batch, predictions, levels, state)
        else:
            intervals = np.empty((len(predictions), 0, 2))
        # The screen would set such a row aside, but its loss would overflow.
        limit = LARGEST if self.screens else math.inf
        if has_overflowed(state) or not all_finite(predictions, limit):
            raise ValueError(
                f"The sums of {self.rule!r} overflow or underflow. Rescale the data or "
                "the sample weights; the forecasts reach "
                f"{np.nanmax(np.abs(table['forecasts'])):.3g}."
            )
        return Issued(predictions, self._for_all(weights), intervals)

    def weigh(self, state: State, events: Events) -> Floats:
        """Return the rule's weights at each issuing event, with every expert awake."""
        unused = np.zeros(len(events))
        awake = np.zeros((len(events), len(self.prior)))
        table = {"forecasts": awake, "outcomes": unused, "sample_weight": unused}
        batch = self._screened(state, table, events, screens=False)
        return self._for_all(self.rule._run(batch, state)[1])

    def score(
        self,
        table: Table,
        predictions: Floats,
        weights: Floats,
        retention: Floats,
        sums: Floats,
    ) -> None:
        """Add rows, whose outcomes are given, to the sums of `start_scores`."""
        outcomes, sample_weight = table["outcomes"], table["sample_weight"]
        terms = self.loss.coefficients(outcomes, sample_weight, table.get("levels"))
        add_scores(
            table["forecasts"], outcomes, sample_weight, terms, predictions, weights,
            retention, sums, np.empty(sums.shape[1]),
        )  # fmt: skip
        if self.screens and np.count_nonzero(table["screen"]):
            screened = (table["screen"][sample_weight > 0] == _screen.SCREENED).sum(0)
            sums[SCREENED, :-2][self._support] += screened

    def _screened(
        self, state: State, table: Table, events: Events, screens: bool
    ) -> Batch:
        forecasts = table["forecasts"]
        if len(self._supported_prior) < len(self.prior):
            forecasts = forecasts.compress(self._support, axis=1)
        rows = forecasts, forecasts, table["outcomes"], table["sample_weight"]
        if screens:
            rows = _screen.screen(events, forecasts, table, self.loss, state)
        terms = self.loss.coefficients(*rows[2:], table.get("levels"))
        return Batch(events, *rows, terms, self._supported_prior, table)

    def _for_all(self, weights: Floats) -> Floats:
        if weights.shape[1] == len(self.prior):
            return weights
        everyone = np.zeros((len(weights), len(self.prior)))
        everyone[:, self._support] = weights
        return everyone

    @cached_property
    def _support(self) -> Any:
        return self.prior > 0

    @cached_property
    def _supported_prior(self) -> Floats:
        return self.prior[self._support]


def over_awake(fixed: Floats, prior: Floats, forecasts: Floats) -> Floats:
    """Share fixed weights among each row's awake experts; by the prior if all are 0."""
    asleep = np.isnan(forecasts)
    weights = np.where(asleep, 0.0, fixed)
    unweighted = ~weights.any(axis=1)
    weights[unweighted] = np.where(asleep[unweighted], 0.0, prior)
    return weights / weights.sum(axis=1, keepdims=True)
