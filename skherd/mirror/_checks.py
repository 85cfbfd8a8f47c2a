"""Rules by name, and priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from skherd._validation import Floats, check_weights
from skherd.mirror._base import Rule
from skherd.mirror._leader import Leader
from skherd.mirror._rules import BOA, AdaHedge, DualAveraging, MLPol, Multiscale

NAMED_RULES: dict[str, type[Rule]] = {
    "leader": Leader,
    "multiscale": Multiscale,
    "dual_averaging": DualAveraging,
    "adahedge": AdaHedge,
    "mlpol": MLPol,
    "boa": BOA,
}


def check_rule(rule: str | Rule, **aliases: Callable[[], Any]) -> Rule:
    """Return a copy of a rule, or the rule of that name."""
    names = aliases | NAMED_RULES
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
