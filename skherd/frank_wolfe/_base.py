"""The loop that runs every solver."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator

from skherd._storage import Stored

# Yields the number of iterations so far, and returns the reason why it ended.
Iterations: TypeAlias = Generator[int, None, str]


class Solver(Stored, BaseEstimator):
    """The settings of one algorithm. It holds no fitted state."""

    def _check_params(self) -> None:
        raise NotImplementedError

    def _iterate(self, problem: Any, max_iter: int) -> Iterations:
        raise NotImplementedError

    def _solve(
        self, problem: Any, max_iter: int, reason_to_stop: Callable[[], str | None]
    ) -> tuple[int, str]:
        """Improve the problem's point. Return the iterations and why they ended."""
        n_iter, iterations = 0, self._iterate(problem, max_iter)
        while (reason := reason_to_stop()) is None:
            if n_iter >= max_iter:
                return n_iter, "max_iter"
            try:
                n_iter = next(iterations)
            except StopIteration as end:
                return n_iter, end.value
        return n_iter, reason
