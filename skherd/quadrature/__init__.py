"""Few nodes with non-negative weights that integrate like a measure."""

from skherd.quadrature._box import UniformBox
from skherd.quadrature._empirical import Empirical
from skherd.quadrature._herd import herd
from skherd.quadrature._mixture import NormalMixture
from skherd.quadrature._rule import History, QuadratureRule
from skherd.quadrature._stein import Stein
from skherd.quadrature._weights import mmd, optimal_weights

__all__ = [
    "Empirical",
    "History",
    "NormalMixture",
    "QuadratureRule",
    "Stein",
    "UniformBox",
    "herd",
    "mmd",
    "optimal_weights",
]
