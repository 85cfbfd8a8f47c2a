"""Nodes whose weights stay optimal, and the search for better ones."""

from itertools import compress

import numpy as np

from skherd._validation import Indices
from skherd.quadrature._selection._basis import Basis
from skherd.quadrature._selection._pool import ROUNDING, Pool, WeightedNodes

BLOCK_NODES = 32
MIN_TURN_NODES = 6  # turning the basis costs about as much as this many swaps save


class ActiveSet(Basis):
    """Herding as a problem for the corrective solvers, within a budget of nodes."""

    def __init__(self, pool: Pool, budget: int) -> None:
        super().__init__(pool, min(pool.n_fixed + budget, pool.size))
        self.budget = budget

    @property
    def size(self) -> int:
        n_fixed = np.count_nonzero(self.min_pivots[: self.pool.n_fixed] == np.inf)
        return len(self.nodes) - int(n_fixed)

    @property
    def objective(self) -> float:
        return 1 / self.masses.sum() - self.shift

    def choice(self) -> WeightedNodes:
        return WeightedNodes(np.array(self.nodes), self.masses / self.masses.sum())

    def has_room_for(self, vertex: int) -> bool:
        # That includes -1, which stands for no candidate at all.
        return vertex < self.pool.n_fixed or self.size < self.budget

    def best_vertex(self) -> tuple[int, float]:
        admissible = self.unexplained > self.min_pivots
        residuals = np.where(admissible, self.residuals, 0.0)
        best = int(residuals.argmax())
        return best, residuals[best] / self.masses.sum()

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
