"""Herding among candidates whose kernel and kernel means the caller has computed."""

from typing import Any

import numpy as np

from skherd._kernels import Kernel, Workers, check_memory, one_blas_thread
from skherd._validation import Floats, Indices
from skherd.quadrature._selection import Pool, check_settings, select


class Precomputed(Kernel):
    """A kernel between positions, which it looks up."""

    def __init__(self, gram: Any) -> None:
        is_matrix = isinstance(gram, np.ndarray)
        self.rows = gram.__getitem__ if is_matrix else gram.rows
        self.own = gram.diagonal() if is_matrix else gram.diagonal

    def between(self, first: Indices, second: Indices) -> Floats:
        return np.asarray(self.rows(first), dtype=np.float64).take(second, axis=1)

    def diagonal(self, X: Indices) -> Floats:
        return self.own[X].astype(np.float64)


def select_nodes(
    gram: Any,
    means: Floats,
    squared_norm: float,
    n_nodes: int,
    *,
    equal_weights: bool = False,
    replace: bool = True,
    n_fixed: int = 0,
    refine: int | str = "auto",
    verbose: bool = False,
) -> tuple[Indices, Floats]:
    """Return the positions and the weights of the default solver's nodes.

    `gram` is the candidates' kernel matrix, or an object with its `diagonal` and a
    method `rows(positions)`. `squared_norm` may be rough. The first `n_fixed`
    candidates lead the result, with a weight that may be 0 unless all are equal.
    """
    settings = check_settings(
        n_nodes, "auto", refine, equal_weights, 0.0, None, replace or not equal_weights
    )
    size = len(means)
    if not equal_weights:
        check_memory(
            16 * min(n_nodes, size) * size,
            f"Choosing {n_nodes:,} of {size:,} rows",
            "Ask for fewer",
        )
    pool = Pool(
        Precomputed(gram),
        np.arange(size),
        None,
        means,
        max(squared_norm, 0.0),
        np.inf,
        n_fixed=n_fixed,
    )
    with one_blas_thread():
        return select(pool, settings, Workers(verbose=verbose)).choice.fixed_first(
            n_fixed
        )
