"""Mirror descent on the simplex: rules, expert weights and regret bounds."""

from skherd.mirror._base import Rule
from skherd.mirror._checks import check_prior as _check_prior  # noqa: F401
from skherd.mirror._checks import check_rule as _check_rule  # noqa: F401
from skherd.mirror._descent import MirrorDescentResult, mirror_descent, regret_bound
from skherd.mirror._experts import ExpertWeights
from skherd.mirror._leader import Leader
from skherd.mirror._rules import (
    BOA,
    AdaHedge,
    DualAveraging,
    FixedShare,
    MLPol,
    Multiscale,
)

__all__ = [
    "BOA",
    "AdaHedge",
    "DualAveraging",
    "ExpertWeights",
    "FixedShare",
    "Leader",
    "MLPol",
    "MirrorDescentResult",
    "Multiscale",
    "Rule",
    "mirror_descent",
    "regret_bound",
]
