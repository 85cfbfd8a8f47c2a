"""Polytopes, each known by its linear minimisation oracle."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.utils import check_array

from skherd._data import as_numbers
from skherd._storage import Stored
from skherd._validation import Floats, check_count, check_number


class Region(Protocol):
    """What `minimize` needs of a feasible set."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a point."""

    def argmin(self, direction: Floats) -> ArrayLike:
        """Return a vertex with the least inner product with `direction`."""


class Simplex(Stored):
    """Vectors of non-negative entries that sum to 1.

    Parameters
    ----------
    n : int
        The number of entries.

    Examples
    --------
    >>> from skherd.frank_wolfe import Simplex
    >>> Simplex(3).argmin([2.0, -1.0, 0.5])
    array([0., 1., 0.])
    """

    def __init__(self, n: int) -> None:
        self.shape = (check_count("n", n),)

    def argmin(self, direction: ArrayLike) -> Floats:
        """Return the vertex of shape (n,) that minimises the inner product."""
        vertex = np.zeros(self.shape)
        vertex[np.argmin(direction)] = 1.0
        return vertex


class L1Ball(Stored):
    """Vectors whose absolute values sum to at most `radius`.

    Parameters
    ----------
    n : int
        The number of entries.
    radius : float, default=1.0
        A positive bound on the L1 norm.

    Examples
    --------
    >>> from skherd.frank_wolfe import L1Ball
    >>> L1Ball(3, radius=5).argmin([2.0, -1.0, 0.5])
    array([-5.,  0.,  0.])
    """

    def __init__(self, n: int, radius: float = 1.0) -> None:
        self.shape = (check_count("n", n),)
        self.radius = check_number("radius", radius, low=0, closed="neither")

    def argmin(self, direction: ArrayLike) -> Floats:
        """Return the vertex of shape (n,) that minimises the inner product."""
        direction = np.asarray(direction)
        axis = np.abs(direction).argmax()
        vertex = np.zeros(self.shape)
        vertex[axis] = -self.radius if direction[axis] > 0 else self.radius
        return vertex


class Birkhoff(Stored):
    """Doubly stochastic matrices, whose vertices are the permutation matrices.

    Parameters
    ----------
    n : int
        The number of rows and of columns.

    Examples
    --------
    >>> from skherd.frank_wolfe import Birkhoff
    >>> Birkhoff(2).argmin([[3.0, 1.0], [1.0, 2.0]])
    array([[0., 1.],
           [1., 0.]])
    """

    def __init__(self, n: int) -> None:
        self.shape = (check_count("n", n),) * 2

    def argmin(self, direction: ArrayLike) -> Floats:
        """Return the vertex of shape (n, n) that minimises the inner product."""
        vertex = np.zeros(self.shape)
        vertex[linear_sum_assignment(direction)] = 1.0
        return vertex


class ConvexHull(Stored):
    """All weighted averages of some points.

    Parameters
    ----------
    points : array-like of shape (n_points, n_features)
        The points. They need not all be vertices.

    Examples
    --------
    >>> from skherd.frank_wolfe import ConvexHull
    >>> ConvexHull([[0, 0], [2, 1], [1, 3]]).argmin([-1.0, 0.0])
    array([2., 1.])
    """

    def __init__(self, points: ArrayLike) -> None:
        self.points = check_array(
            as_numbers(points, "points"),
            dtype=np.float64,
            copy=True,
            input_name="points",
        )
        self.shape = self.points.shape[1:]

    def argmin(self, direction: ArrayLike) -> Floats:
        """Return the point of shape (n_features,) that minimises the inner product."""
        return self.points[(self.points @ np.asarray(direction)).argmin()].copy()
