"""Starting a rule and running it, with the checks that all its users share."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from skherd._validation import Floats, check_weights
from skherd.mirror._losses import all_finite, compilable
from skherd.mirror._recurrences import Loss, Rows
from skherd.mirror._rules import NAMED_RULES, Game, Rule, State


def check_rule(rule: str | Rule, names: Mapping[str, type[Rule]] = NAMED_RULES) -> Rule:
    """Return a copy of a rule, or the rule of that name."""
    if isinstance(rule, Rule):
        return clone(rule)
    if isinstance(rule, str) and rule in names:
        return names[rule]()
    raise ValueError(
        f"rule must be one of {', '.join(map(repr, names))}, or an object from "
        f"skherd.mirror such as FixedShare(0.1); got {rule!r}."
    )


def check_prior(prior: ArrayLike | None, n_experts: int) -> Floats:
    """Return the prior, scaled to sum to 1."""
    if prior is None:
        return np.full(n_experts, 1 / n_experts)
    weights = check_weights("prior", prior, n_experts)
    weights = weights / weights.max()  # so that the sum cannot overflow
    return weights / weights.sum()


def start(rule: Rule, prior: Floats) -> State:
    """Return the rule's first state. Experts of prior 0 have no part in it."""
    return rule._start(int(np.count_nonzero(prior)))


def play(
    rule: Rule,
    state: State,
    rows: Rows,
    loss: Loss,
    prior: Floats,
    as_issued: Callable[[Floats], Floats] = np.asarray,
) -> tuple[State, Floats, Callable[[], Floats]]:
    """Return the next state, the predictions, and a function that gives the weights."""
    forecasts, outcomes, sample_weight = rows
    support = slice(None) if np.count_nonzero(prior) == len(prior) else prior > 0
    rows = compilable((forecasts[:, support], outcomes, sample_weight))
    state = {name: array.copy() for name, array in state.items()}
    game = Game(rows, loss, prior[support], as_issued)
    predictions, supported_weights = rule._play(game, state)
    if not all_finite(np.concatenate([predictions, *state.values()], axis=None)):
        raise ValueError(
            f"The sums of {rule!r} overflow or underflow. Rescale the data or the "
            f"sample weights; the values reach {np.nanmax(np.abs(forecasts)):.3g}."
        )

    def weights() -> Floats:
        everyone = np.zeros(forecasts.shape)
        everyone[:, support] = supported_weights()
        return everyone

    return state, predictions, weights
