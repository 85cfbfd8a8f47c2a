"""Mirror descent on the simplex: rules, expert weights and regret bounds."""

from skherd.mirror._descent import MirrorDescentResult, mirror_descent, regret_bound
from skherd.mirror._experts import ExpertWeights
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
    "MLPol",
    "MirrorDescentResult",
    "Multiscale",
    "mirror_descent",
    "regret_bound",
]
