"""Nodes whose weights stay optimal: herding as a problem for corrective solvers."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from skherd._kernels import Kernel, kernel_sums
from skherd._validation import Floats, Indices
from skherd.quadrature._selection import _tableau
from skherd.quadrature._selection._pool import ROUNDING, Pool, WeightedNodes
from skherd.quadrature._selection._tableau import (
    FEASIBLE,
    MIN_PIVOTS,
    N_DOUBTS,
    N_NODES,
    N_WAITING,
    OPTIMAL,
    PIVOTS,
    RESIDUALS,
)

# A candidate is skipped once the nodes explain all but this share of its diagonal.
MIN_PIVOT: dict[type, float] = {np.float64: 1e-12, np.float32: 5e-6}
MAX_DRIFT = 0.1  # the share of the mass that a correction of rounding may move
MAX_FILL_STEPS = 100  # for each node, lest rounding make them come and go for ever
MAX_GRAM_BYTES = 2**26
ROWS_PER_CALL = 10  # a row by itself costs about as much as this many in a whole matrix


class PrecisionError(ArithmeticError):
    """Single precision has proved too coarse for this problem."""


class ActiveSet:
    """Nodes of a pool with their optimal weights, within a budget.

    `kernel` is the pool's, or its twin in single precision. The tableau then has that
    precision too, and `correct` must be called now and then.
    """

    def __init__(self, pool: Pool, budget: int, kernel: Kernel | None = None) -> None:
        self.pool, self.budget, self.kernel = pool, budget, kernel or pool.kernel
        self.is_single = self.kernel.dtype == np.float32
        # A small t keeps the entries of A small, and with them their rounding.
        self.shift = pool.shift(0.1 if self.is_single else 1.0)  # C + t
        self.tableau = self._empty_tableau(min(pool.n_fixed + budget, pool.size))
        self.residuals, self.pivots, self.min_pivots = self.tableau.vectors[
            RESIDUALS : MIN_PIVOTS + 1, : pool.size
        ]
        self._next_correction = 48
        self.kernel_rows = np.empty((1, pool.size), self.kernel.dtype)
        self.row_of = np.full(pool.size, -1)  # each candidate's place in those, if any

    @property
    def nodes(self) -> Indices:
        return self.tableau.nodes[: self.tableau.counts[N_NODES]]

    @property
    def masses(self) -> Floats:
        return self.tableau.masses[FEASIBLE, : self.tableau.counts[N_NODES]]

    @property
    def size(self) -> int:
        count, n_fixed = int(self.tableau.counts[N_NODES]), self.pool.n_fixed
        return count - int(np.count_nonzero(self.nodes < n_fixed)) if n_fixed else count

    @property
    def objective(self) -> float:
        return 1 / self.masses.sum() - self.shift

    def choice(self) -> WeightedNodes:
        return WeightedNodes(self.nodes.copy(), self.masses / self.masses.sum())

    def has_room_for(self, vertex: int) -> bool:
        # That includes -1, which stands for no candidate at all.
        return vertex < self.pool.n_fixed or self.size < self.budget

    def best_vertex(self) -> tuple[int, float]:
        residuals = self.residuals * (self.pivots > self.min_pivots)
        best = int(residuals.argmax())
        return best, float(residuals[best]) / self.masses.sum()

    def best_decrease(self, among: Indices | None = None) -> int:
        vectors = self.tableau.vectors
        if among is not None:
            vectors = vectors.copy()
            vectors[MIN_PIVOTS] = np.inf
            vectors[MIN_PIVOTS, among] = self.min_pivots[among]
        return _tableau.best_candidate(vectors, self.pool.size, 0.0, 0.0, 0.0)

    def add_and_reoptimise(self, vertex: int) -> bool:
        admissible = self.pivots[vertex] > self.min_pivots[vertex]
        if vertex < 0 or not admissible or self.residuals[vertex] <= ROUNDING:
            return False
        if not self.has_room_for(vertex):  # the compiled code checks no bounds
            raise ValueError("A solver must ask has_room_for before it adds a vertex.")
        before = self.masses.sum()
        _tableau.exchange(*self.tableau, -1, int(vertex), self.kernel_row(vertex))
        # In single precision, the sum's rounding may well exceed the gain.
        has_stayed = self.min_pivots[vertex] == np.inf
        has_gained = has_stayed if self.is_single else self.masses.sum() > before
        # The first steps are the longest, and leave the most rounding behind.
        if self.tableau.counts[N_DOUBTS] or len(self.nodes) >= self._next_correction:
            self._next_correction = min(3 * len(self.nodes), len(self.nodes) + 160)
            self.correct()
        return has_gained

    def fill(self, among: Indices | None = None) -> None:
        """Add the best candidates while any helps and the budget allows."""
        fixed = np.arange(self.pool.n_fixed)
        for _ in range(MAX_FILL_STEPS * (self.budget + len(fixed))):
            if self.size >= self.budget and not fixed.size:
                return
            if len(self.nodes) and self.pool.is_exact(self.nodes, self.objective):
                return
            allowed = among if self.size < self.budget else fixed
            if not self.add_and_reoptimise(self.best_decrease(allowed)):
                return

    def kernel_row(self, candidate: int) -> NDArray:
        """Return the candidate's row of the kernel, and leave it in `kernel_rows`."""
        if self.row_of[candidate] < 0:
            self.row_of[self.row_of.argmax()], self.row_of[candidate] = -1, 0
            self.kernel_rows[0] = self.pool.row(candidate, self.kernel)
        return self.kernel_rows[self.row_of[candidate]]

    def expect(self, n_insertions: int) -> None:
        """Compute all the kernel's rows at once, if that beats one at a time."""
        pool = self.pool
        fits = pool.size**2 * self.kernel_rows.itemsize <= MAX_GRAM_BYTES
        if fits and len(self.kernel_rows) < pool.size < ROWS_PER_CALL * n_insertions:
            self.kernel_rows = self.kernel.gram(pool.points)
            np.fill_diagonal(self.kernel_rows, pool.diagonal)
            self.row_of = np.arange(pool.size)

    def correct(self) -> None:
        """Undo the rounding that has built up, as far as it matters."""
        if self.tableau.counts[N_DOUBTS]:
            self._rebuild()
        if not self.is_single:
            return
        t, pool, nodes, masses = self.tableau, self.pool, self.nodes, self.masses
        count, offsets = len(nodes), self.shift / 2 - pool.means
        own = kernel_sums(pool.kernel, pool.points, pool.points[nodes], masses)
        residuals = 1 - own - offsets * masses.sum() - offsets[nodes] @ masses
        errors = residuals[nodes].astype(np.float32)
        moves = (
            errors @ t.table[:count] - (t.factors[:2, :count] @ errors) @ t.vectors[:2]
        )
        change = moves[pool.size : pool.size + count]
        if not np.abs(change).sum() <= MAX_DRIFT * masses.sum():
            raise PrecisionError
        self.residuals[:] = residuals - moves[: pool.size]
        t.masses[OPTIMAL, :count] += change
        _tableau.exchange(*t, -1, -1, self.kernel_rows[0])

    def _rebuild(self) -> None:
        """Compute the tableau afresh, from a Cholesky factor in double precision."""
        t, pool, nodes = self.tableau, self.pool, self.nodes
        t.counts[N_DOUBTS] = 0
        offsets, count = self.shift / 2 - pool.means, len(nodes)
        rows = pool.kernel.between(pool.kernel.embed(pool.points[nodes]), pool.embedded)
        rows += np.add.outer(offsets[nodes], offsets)
        root, failed = dpotrf(rows[:, nodes], lower=True)
        if failed:
            return
        sides = np.hstack([rows, np.eye(count), np.ones((count, 1))])
        basis = solve_triangular(root, sides, lower=True, check_finite=False)
        solved = solve_triangular(
            root, basis, trans="T", lower=True, check_finite=False
        )
        basis, coordinates = basis[:, : pool.size], basis[:, -1]
        t.table[:count, : pool.size + count] = solved[:, :-1]
        t.masses[OPTIMAL, :count], t.factors[:], t.counts[N_WAITING] = (
            solved[:, -1],
            0,
            0,
        )
        self.residuals[:] = 1 - coordinates @ basis
        self.pivots[:] = (
            pool.diagonal + 2 * offsets - np.einsum("ij,ij->j", basis, basis)
        )
        _tableau.exchange(*t, -1, -1, self.kernel_rows[0])

    def _empty_tableau(self, capacity: int) -> _tableau.Tableau:
        pool, dtype = self.pool, self.kernel.dtype
        capacity += -capacity % 4
        width = pool.size + capacity + -(pool.size + capacity) % 16
        vectors = _aligned_zeros(8, width, dtype)
        used, offsets = vectors[:, : pool.size], self.shift / 2 - pool.means
        used[_tableau.OFFSETS], used[RESIDUALS] = offsets, 1
        used[PIVOTS] = pool.diagonal - 2 * pool.means + self.shift
        used[MIN_PIVOTS:] = MIN_PIVOT[dtype] * (pool.diagonal + self.shift)
        return _tableau.Tableau(
            table=_aligned_zeros(capacity, width, dtype),
            vectors=vectors,
            factors=np.zeros((3, capacity), dtype),
            masses=np.zeros((2, capacity)),
            nodes=np.zeros(capacity, np.intp),
            counts=np.array([pool.size, 0, 0, 0, 0, 0, 0], np.intp),
        )


def _aligned_zeros(n_rows: int, width: int, dtype: type) -> NDArray:
    """Return rows that start on a cache line, which makes a pass a quarter quicker."""
    flat: NDArray = np.zeros(n_rows * width + 16, dtype)
    start = -flat.ctypes.data % 64 // flat.itemsize
    return flat[start : start + n_rows * width].reshape(n_rows, width)
