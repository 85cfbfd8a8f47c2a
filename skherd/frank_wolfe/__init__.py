"""Frank-Wolfe solvers, and convex minimisation over polytopes with them."""

from skherd.frank_wolfe._base import Solver
from skherd.frank_wolfe._boosted import Boosted
from skherd.frank_wolfe._minimize import minimize
from skherd.frank_wolfe._problem import Rays as _Rays  # noqa: F401
from skherd.frank_wolfe._regions import Birkhoff, ConvexHull, L1Ball, Simplex
from skherd.frank_wolfe._solvers import BPCG, FrankWolfe, FullyCorrective
from skherd.frank_wolfe._solvers import check_solver as _check_solver  # noqa: F401

__all__ = [
    "BPCG",
    "Birkhoff",
    "Boosted",
    "ConvexHull",
    "FrankWolfe",
    "FullyCorrective",
    "L1Ball",
    "Simplex",
    "Solver",
    "minimize",
]
