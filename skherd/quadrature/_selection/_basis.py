"""The linear algebra of optimal weights, as nodes come and go.

Let A(x, y) = k(x, y) - m(x) - m(y) + C + t for some t > 0. The optimal weights are
u / sum(u), where u >= 0 minimises u'Au - 2 sum(u), and then the squared MMD is
1 / sum(u) - t. An error in C only changes t, so a rough C is enough.
"""

import numpy as np
from scipy.linalg.blas import dgemm, dger
from scipy.linalg.lapack import dgeqrt

from skherd._jit import jit
from skherd._validation import Floats, Indices
from skherd.quadrature._selection._pool import Pool

# A candidate is skipped once the nodes explain all but this share of its diagonal.
MIN_PIVOT = 1e-12


class Basis:
    """Nodes of a pool, with an orthonormal basis for their columns of A.

    Attributes
    ----------
    basis : ndarray of shape (capacity, n_candidates)
        Inner products of each basis vector with each candidate.
    mixing : ndarray of shape (capacity, capacity)
        Each basis vector as a combination of the nodes: mixing' mixing = A^-1.
    coordinates : ndarray of shape (capacity,)
        The solution in that basis: u = mixing' coordinates.
    residuals, unexplained : ndarray of shape (n_candidates,)
        1 - Au, and the part of A's diagonal that lies outside the basis. Adding a
        candidate raises sum(u) by residual^2 / unexplained.
    """

    def __init__(self, pool: Pool, capacity: int) -> None:
        self.pool = pool
        self.basis = np.empty((capacity, pool.size))
        self.mixing = np.zeros((capacity, capacity))
        self.coordinates = np.zeros(capacity)
        self.nodes: list[int] = []
        self.masses = np.empty(0)  # u
        self.shift = pool.shift()  # C + t
        self.residuals = np.ones(pool.size)
        self.unexplained = pool.diagonal - 2 * pool.means + self.shift
        self._least_pivots = MIN_PIVOT * (pool.diagonal + self.shift)
        self.min_pivots = self._least_pivots.copy()
        self._nothing = np.zeros((1, pool.size)), np.zeros(1)

    def best_decrease(self, among: Indices | None = None) -> int:
        min_pivots = self.min_pivots
        if among is not None:
            min_pivots = np.full(self.pool.size, np.inf)
            min_pivots[among] = self.min_pivots[among]
        return int(self._best_entries(*self._nothing, min_pivots)[0][0])

    def _turn_towards(self, nodes: list[int]) -> None:
        """Rotate the basis, so that its last vectors span these nodes' own directions.

        Trying and removing the nodes then touches those few vectors alone.
        """
        count, slots = len(self.nodes), [self.nodes.index(node) for node in nodes]
        # A QR factorisation, upside down: Q = 1 - normals @ factors @ normals'.
        packed, factors, _ = dgeqrt(len(slots), self.mixing[:count, slots][::-1])
        normals = np.flipud(np.tril(packed, -1) + np.eye(*packed.shape)).copy()
        for table in self.basis, self.mixing, self.coordinates[:, None]:
            rows = table[:count].T
            dgemm(-1, rows @ normals @ factors, normals.T, 1, rows, overwrite_c=True)
        self.mixing[: count - len(slots), slots] = 0.0

    def _own_directions(self, slots: list[int]) -> tuple[Floats, slice]:
        """Return the unit vector that only each of these nodes adds to the span.

        The slice tells which basis vectors they are made of.
        """
        columns = self.mixing[: len(self.nodes), slots]
        used = slice(columns.any(axis=1).argmax(), len(columns))
        directions = columns[used].T
        return directions / np.sqrt(np.vecdot(directions, directions))[:, None], used

    def _replacements(self, nodes: list[int]) -> tuple[Indices, Floats, Floats]:
        """Return each node's best replacement, the net gain, and its own basis row."""
        directions, used = self._own_directions([*map(self.nodes.index, nodes)])
        released = directions @ self.basis[used]
        lengths = directions @ self.coordinates[used]
        best, gains = self._best_entries(released, lengths, self.min_pivots)
        return best, gains - lengths**2, released

    def _best_entries(
        self, released: Floats, lengths: Floats, min_pivots: Floats
    ) -> tuple[Indices, Floats]:
        best, gains = np.empty(len(lengths), dtype=np.intp), np.empty(len(lengths))
        _find_best(
            self.residuals, self.unexplained, min_pivots, released, lengths, best, gains
        )
        return best, gains

    def _insert(self, candidate: int) -> None:
        """Extend the basis by a step of Cholesky's method. The node has no mass yet."""
        count, means = len(self.nodes), self.pool.means
        known = self.basis[:count, candidate].copy()
        pivot = np.sqrt(self.unexplained[candidate])
        row = self.pool.row(candidate) - means + (self.shift - means[candidate])
        row = self.basis[count] = (row - known @ self.basis[:count]) / pivot
        self.mixing[count] = known @ self.mixing[:count] / -pivot
        self.mixing[count, count] = 1 / pivot
        self.coordinates[count] = self.residuals[candidate] / pivot
        self.residuals -= self.coordinates[count] * row
        self.unexplained -= row**2
        self.min_pivots[candidate] = np.inf  # a node is no candidate
        self.nodes.append(candidate)
        self.masses = np.append(self.masses, 0.0)

    def _remove(self, slot: int, released: Floats | None = None) -> None:
        """Reflect the node's own direction onto the last basis vector, and drop it."""
        (direction,), used = self._own_directions([slot])
        basis, mixing = self.basis[used], self.mixing[used]
        coordinates = self.coordinates[used]
        if released is None:
            released = direction @ basis
        self.residuals += direction @ coordinates * released
        self.unexplained += released**2
        sign = np.copysign(1.0, direction[-1])
        normal = direction.copy()
        normal[-1] += sign
        factor = -1 / abs(normal[-1])
        dger(factor, released + sign * basis[-1], normal, a=basis.T, overwrite_a=True)
        dger(factor, normal @ mixing, normal, a=mixing.T, overwrite_a=True)
        coordinates += factor * (normal @ coordinates) * normal
        self.min_pivots[self.nodes[slot]] = self._least_pivots[self.nodes[slot]]
        # The last node moves into the empty slot.
        count = len(self.nodes)
        self.mixing[:count, slot] = self.mixing[:count, count - 1]
        self.mixing[:count, count - 1] = 0.0
        self.nodes[slot], self.masses[slot] = self.nodes[-1], self.masses[-1]
        self.nodes, self.masses = self.nodes[:-1], self.masses[:-1]

    def _reoptimise(self) -> None:
        """Move the masses to their optimum, dropping each node that reaches zero."""
        while True:
            count = len(self.nodes)
            optimum = self.coordinates[:count] @ self.mixing[:count, :count]
            if optimum.min() > 0:
                self.masses = optimum
                return
            falling = np.flatnonzero(optimum <= 0)
            masses = self.masses[falling]
            steps = masses / np.maximum(masses - optimum[falling], 1e-300)
            self.masses = np.maximum(
                self.masses + steps.min() * (optimum - self.masses), 0
            )
            self._remove(falling[steps.argmin()])


@jit
def _find_best(
    residuals: Floats,
    unexplained: Floats,
    min_pivots: Floats,
    released: Floats,
    lengths: Floats,
    best: Indices,
    gains: Floats,
) -> None:
    """For each row released from the basis, find the best candidate, or -1."""
    for i in range(len(lengths)):
        winner, record, length = -1, 0.0, lengths[i]
        for j in range(len(residuals)):
            residual = residuals[j] + length * released[i, j]
            pivot = unexplained[j] + released[i, j] ** 2
            # The signed square spares a branch that could not be predicted.
            if residual * abs(residual) > record * pivot and pivot > min_pivots[j]:
                winner, record = j, residual * residual / pivot
        best[i], gains[i] = winner, record if winner >= 0 else -np.inf
