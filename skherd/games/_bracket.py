"""The duality gap: what certifies a game's solution, whichever method found it."""

import math

import numpy as np

from skherd._validation import Floats
from skherd.games._matrices import Matrix


class Bracket:
    """Each player's best strategy so far, and the bounds that they put on the value.

    What a strategy guarantees does not depend on the opponent's, so the two may come
    from different offers.
    """

    def __init__(self, payoffs: Matrix) -> None:
        self.payoffs = payoffs
        self.lower, self.upper = -math.inf, math.inf
        n_rows, n_columns = payoffs.shape
        self.offer(np.ones(n_rows), np.ones(n_columns))

    @property
    def gap(self) -> float:
        """The width of the bracket, which only rounding could make negative."""
        return max(self.upper - self.lower, 0.0)

    def offer(self, row_weights: Floats, column_weights: Floats) -> float:
        """Normalise two strategies, keep any that is better, and return their gap."""
        row_strategy = row_weights / row_weights.sum()
        column_strategy = column_weights / column_weights.sum()
        lower = float((row_strategy @ self.payoffs).min())
        upper = float((self.payoffs @ column_strategy).max())
        if lower >= self.lower:
            self.lower, self.row_strategy = lower, row_strategy
        if upper <= self.upper:
            self.upper, self.column_strategy = upper, column_strategy
        return upper - lower
