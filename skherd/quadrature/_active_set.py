"""A rule that keeps its weights optimal while nodes come and go.

Let A(x, y) = k(x, y) - m(x) - m(y) + C + t for some t > 0. The optimal weights are
u / sum(u), where u >= 0 minimises u'Au - 2 sum(u), and then the squared MMD is
1 / sum(u) - t. An error in C only changes t, so a rough C is enough.
"""

from itertools import compress

import numpy as np
from scipy.linalg.blas import dgemm, dger
from scipy.linalg.lapack import dgeqrt

from skherd._jit import jit
from skherd._validation import Floats, Indices
from skherd.quadrature._pool import ROUNDING, Choice, Pool

# A candidate is skipped once the nodes explain all but this share of its diagonal.
MIN_PIVOT = 1e-12
BLOCK_NODES = 32
MIN_TURN_NODES = 6  # turning the basis costs about as much as this many swaps save


class ActiveSet:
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

    def __init__(self, pool: Pool, budget: int) -> None:
        self.pool, self.budget = pool, budget
        capacity = min(pool.n_fixed + budget, pool.size)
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

    @property
    def size(self) -> int:
        n_fixed = np.count_nonzero(self.min_pivots[: self.pool.n_fixed] == np.inf)
        return len(self.nodes) - int(n_fixed)

    @property
    def objective(self) -> float:
        return 1 / self.masses.sum() - self.shift

    def choice(self) -> Choice:
        return Choice(np.array(self.nodes), self.masses / self.masses.sum())

    def has_room_for(self, vertex: int) -> bool:
        # That includes -1, which stands for no candidate at all.
        return vertex < self.pool.n_fixed or self.size < self.budget

    def best_vertex(self) -> tuple[int, float]:
        admissible = self.unexplained > self.min_pivots
        residuals = np.where(admissible, self.residuals, 0.0)
        best = int(residuals.argmax())
        return best, residuals[best] / self.masses.sum()

    def best_decrease(self, among: Indices | None = None) -> int:
        min_pivots = self.min_pivots
        if among is not None:
            min_pivots = np.full(self.pool.size, np.inf)
            min_pivots[among] = self.min_pivots[among]
        return int(self._best_entries(*self._nothing, min_pivots)[0][0])

    def add_and_reoptimise(self, vertex: int) -> bool:
        admissible = self.unexplained[vertex] > self.min_pivots[vertex]
        if vertex < 0 or not admissible or self.residuals[vertex] <= ROUNDING:
            return False
        before = self.masses.sum()
        self._insert(vertex)
        self._reoptimise()
        return self.masses.sum() > before

    def fill(self, among: Indices | None = None) -> None:
        """Add the best candidates while any helps and the budget allows."""
        fixed = np.arange(self.pool.n_fixed)
        while self.size < self.budget or fixed.size:
            if self.nodes and self.pool.is_exact(self.nodes, self.objective):
                return
            allowed = among if self.size < self.budget else fixed
            if not self.add_and_reoptimise(self.best_decrease(allowed)):
                return

    def swap_pass(self, tolerance: float) -> int:
        """Replace each node by the best other candidate, and count the swaps.

        A swap may raise the squared MMD by up to `tolerance`. Matrix products screen
        a block of nodes at once. Each swap outdates that, so a promising node is
        looked at again when its turn comes.
        """
        least_gain = self.masses.sum() * (ROUNDING - tolerance * self.masses.sum())
        waiting = [node for node in self.nodes if node >= self.pool.n_fixed]
        n_swaps = 0
        while waiting:
            block = [node for node in waiting[:BLOCK_NODES] if node in self.nodes]
            del waiting[:BLOCK_NODES]
            promising = [*compress(block, self._replacements(block)[1] > least_gain)]
            if len(promising) >= MIN_TURN_NODES:
                self._turn_towards(promising)
            for node in promising:
                n_swaps += node in self.nodes and self._try_swap(node, least_gain)
        return n_swaps

    def _try_swap(self, node: int, least_gain: float) -> bool:
        (new,), (gain,), (released,) = self._replacements([node])
        if gain <= least_gain:
            return False
        self._remove(self.nodes.index(node), released)
        self._insert(new)
        self._reoptimise()
        self.fill()  # in case nodes were dropped
        return True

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
