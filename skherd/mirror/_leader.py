"""The rule that follows the best recent convex combinations."""

import numpy as np

from skherd._online import (
    TOP_BANK,
    Bank,
    Batch,
    Sizes,
    State,
    compose,
    follow_leaders,
    shortlist,
    shortlist_width,
    start_shortlist,
)
from skherd._validation import Floats
from skherd.mirror._base import Rule

# The memory, the rows borrowed from the first member, and the shrinkage.
_MEMBERS = Bank(
    np.array(
        [
            [1000.0, 0, 10],  # the long run
            [1, 1, 0],  # the last row
            [5, 0, 5],  # the last few rows
            [20, 3, 0],  # this part of the last 20 periods
        ]
    ),
    by_lead=False,
)


class Leader(Rule):
    """Follow the convex combinations that have done best, at several memories.

    Four members each solve exactly for the weights of least squared error: on the long
    run, on the last row, on the last few, and on this part of the block or the delay,
    such as this hour of the day. A second layer, with weights for each lead, mixes the
    four in the same way. So errors that cancel are found, and each lead trusts the
    memory that has served it. Other losses reweigh the rows.

    It is a heuristic, with no bound known in advance; `regret_bound_` still holds. A
    row costs the square of the experts. Once more than 64 have been awake, three rules
    of linear cost first reduce them to three forecasts.

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> from skherd.mirror import Leader
    >>> forecasts, y = [[1.0, -3.0, 5.0]] * 200, [0.0] * 200
    >>> model = ForecastAggregator(rule=Leader()).fit(forecasts, y)
    >>> model.predict([[11.0, 7.0, 15.0]]).round(1)
    array([10.])
    """

    _needs_forecasts = True

    def _allocate(self, sizes: Sizes) -> State:
        return {
            **start_shortlist(sizes, "rule.shortlist"),
            "rule": _MEMBERS.start_convex(shortlist_width(sizes.n_experts), sizes),
            "rule.top": TOP_BANK.start_convex(len(_MEMBERS.slots), sizes),
        }

    def _run(self, batch: Batch, state: State) -> tuple[Floats, Floats]:
        few, to_experts = shortlist(batch, state, "rule.shortlist")
        members, weights = follow_leaders(_MEMBERS, few, state, "rule")
        issued = batch.of_members(members)
        mixtures, trust = follow_leaders(TOP_BANK, issued, state, "rule.top")
        return mixtures[:, 0], to_experts(compose(batch.events, trust, weights))
