"""What the solvers ask of a problem. Herding and polytopes both supply it.

A problem holds its current point as weighted vertices. The *ray* of a vertex runs
from the current point to that vertex, and its *slope* is its inner product with minus
the gradient. The largest slope is the Frank-Wolfe gap.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import ArrayLike

from skherd._validation import Floats

Vertex: TypeAlias = Any  # whatever the problem knows a vertex by


class Rays(NamedTuple):
    """Vertices that might extend a direction, with the inner products of their rays."""

    vertices: Any
    slopes: Floats
    squared_lengths: Floats
    overlaps: Floats  # with the direction


class Problem(Protocol):
    """A convex function on the hull of some vertices."""

    budget: float  # the most vertices that the point may use

    @property
    def size(self) -> int:
        """The number of vertices that count towards the budget."""

    def best_vertex(self) -> tuple[Vertex, float]:
        """Return the vertex of the largest slope, and that slope."""

    def has_room_for(self, vertex: Vertex) -> bool:
        """Tell whether giving weight to the vertex keeps within the budget."""


class SteppingProblem(Problem, Protocol):
    """A problem whose point moves along lines."""

    def step_towards(
        self, vertices: Sequence[Vertex], shares: ArrayLike, step: float | None = None
    ) -> bool:
        """Move towards a mixture of vertices, by line search unless `step` is given.

        Return False if the point could not move.
        """

    def pairwise_steps(
        self, sparsity: float, threshold: float | None, max_steps: int
    ) -> int:
        """Move weight from the worst active vertex to the best, and count the steps.

        They go on while `sparsity` times the difference of the two slopes reaches
        `threshold`, or the gap if that is None. A burst may end early.
        """

    def candidate_rays(self, vertices: Sequence[Vertex], coefficients: Floats) -> Rays:
        """Return rays to add to a direction, itself a combination of rays."""

    def inner_products(self, vertices: Sequence[Vertex]) -> tuple[Floats, Floats]:
        """Return the slopes of the vertices' rays, and the rays' Gram matrix."""

    def squared_gradient_norm(self) -> float:
        """Return the squared norm of the gradient."""


class CorrectiveProblem(Problem, Protocol):
    """A problem that can re-optimise all of its weights."""

    def best_decrease(self) -> Vertex:
        """Return the vertex that helps most. A polytope cannot, and lacks this."""

    def add_and_reoptimise(self, vertex: Vertex) -> bool:
        """Add the vertex and re-optimise. Return False if that gained nothing."""
