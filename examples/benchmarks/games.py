"""Time to solve a matrix game, beside HiGHS, and the sampled method beside the full."""

import warnings
from functools import partial

import numpy as np
from harness import TINY, print_table, run, timed
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from skherd.games import solve_game


def dense_game(size):
    return np.random.default_rng(0).uniform(-1, 1, (size, size))


def sparse_game(size):
    """Return a game with about five non-zeros in each row."""
    game = sparse.random_array((size, size), density=5 / size, format="csr", rng=0)
    game.data = 2 * game.data - 1
    return game


def highs(A):
    """Solve the game as a linear programme, and return the duality gap."""
    n_rows, n_columns = A.shape
    is_value = np.arange(n_columns + 1) == n_columns
    solution = linprog(
        is_value,
        A_ub=np.column_stack([A, -np.ones(n_rows)]),
        b_ub=np.zeros(n_rows),
        A_eq=[~is_value],
        b_eq=[1],
        bounds=[(None if free else 0, None) for free in is_value],
        method="highs-ipm",
    )
    return (A @ solution.x[:-1]).max() - (-solution.ineqlin.marginals @ A).min()


def beside_highs(size):
    A, repeats = dense_game(size), 3 if size < 500 else 1
    gap, seconds = timed(partial(highs, A), repeats)
    row = [f"{size} x {size}", seconds, gap]
    for tol in 1e-3, 1e-4, 1e-6, 1e-9:
        result, ours = timed(partial(solve_game, A, tol=tol), repeats)
        row.append(
            f"{ours:.3g} ({seconds / ours:.3g}x)" if result.success else "not reached"
        )
    return row


def sampled_beside_full(name, A, n_steps):
    sample = partial(solve_game, A, method="sampled", tol=0, random_state=0)
    sample(max_iter=1)
    result, seconds = timed(partial(sample, max_iter=n_steps), 1)
    _, full = timed(partial(solve_game, A, tol=result.gap))
    return [name, f"{n_steps:,}", result.uniform_gap, result.gap, seconds, full]


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)  # the tables say so
    print_table(
        "Seconds for a dense random game, and the speed-up over HiGHS (interior point)",
        ["Game", "HiGHS", "Its gap", "Gap 1e-3", "Gap 1e-4", "Gap 1e-6", "Gap 1e-9"],
        [beside_highs(size) for size in ([20] if TINY else [20, 200, 800])],
    )
    scale = 100 if TINY else 1
    games = [
        (kind, size // scale, make, n_steps // scale)
        for kind, size, make, n_steps in [
            ("Dense", 800, dense_game, 100_000),
            ("Sparse", 1000, sparse_game, 1_000_000),
            ("Sparse", 100_000, sparse_game, 1_000_000),
        ]
    ]
    print_table(
        "The sampled method, and the full method's time to the same gap",
        ["Game", "Steps", "Uniform gap", "Sampled gap", "Sampled, s", "Full, s"],
        [
            sampled_beside_full(f"{kind}, {size:,} a side", make(size), n_steps)
            for kind, size, make, n_steps in games
        ],
    )


if __name__ == "__main__":
    run(main)
