"""Kernel herding from end to end."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skherd._kernels import (
    Kernel,
    KernelLike,
    Rows,
    Workers,
    check_memory,
    check_rows,
    find,
    like,
    load,
    one_blas_thread,
    row_width,
)
from skherd._validation import Indices, Seed, check_count, check_flag, make_rng
from skherd.frank_wolfe import Solver
from skherd.quadrature._candidates import count_candidates, draw_pool, make_pool
from skherd.quadrature._default_kernel import choose_kernel
from skherd.quadrature._many_nodes import MAX_WHOLE_NODES, select_by_cells
from skherd.quadrature._many_rows import select_from_sample
from skherd.quadrature._measures import Empirical, Independent, Measure, check_measure
from skherd.quadrature._move import move
from skherd.quadrature._rule import History, QuadratureRule
from skherd.quadrature._selection import (
    Pool,
    Selection,
    Settings,
    WeightedNodes,
    check_settings,
    select,
)


def herd(
    measure: Measure,
    n_nodes: int,
    *,
    kernel: KernelLike | None = None,
    solver: str | Solver = "auto",
    refine: int | str = "auto",
    equal_weights: bool = False,
    replace: bool = True,
    move_nodes: bool = False,
    candidates: Any = None,
    fixed_nodes: Any = None,
    tol: float = 0.0,
    max_iter: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> QuadratureRule:
    """Find a few nodes, with non-negative weights, that integrate like a measure.

    The rule minimises the maximum mean discrepancy (MMD) to the measure: the worst
    integration error over functions of norm 1 in the kernel's space.

    Parameters
    ----------
    measure : Measure
        The measure to approximate.
    n_nodes : int
        The most nodes. Fewer come back when fewer suffice.
    kernel : kernel object or callable, default=None
        A kernel of `sklearn.gaussian_process.kernels`, or a function ``k(X, Y)``.
        None is RBF at the measure's median distance, which a box or a mixture takes
        after dividing each axis by its standard deviation.
    solver : {"auto", "corrective", "bpcg", "boosted", "fw"} or solver, default="auto"
        A name, or an object from `skherd.frank_wolfe`. ``"auto"`` is the most
        accurate: fully corrective, then refined.
    refine : int or "auto", default="auto"
        A positive number solves for the optimal weights, refills the budget and runs
        up to that many passes of node swaps. ``"auto"`` refines only
        ``solver="auto"``, by 1 to 24 passes, fewer for larger problems.
    equal_weights : bool, default=False
        Return exactly `n_nodes` nodes of equal weight, which may repeat. It refuses
        `solver`, `tol`, `max_iter` and `fixed_nodes`.
    replace : bool, default=True
        With False, which needs ``equal_weights=True``, no candidate comes twice. Equal
        rows count as distinct, and if there are fewer than `n_nodes`, all come back.
    move_nodes : bool, default=False
        Finish with up to 100 steps of L-BFGS that let the nodes leave the candidates.
    candidates : int or array-like of shape (n_candidates, n_features), default=None
        The points to choose from, or how many to draw from the measure. None takes
        every row of a small table, and otherwise draws at least 2,048. It also lets the
        default solver split more than 1,024 nodes of an `Empirical` into cells.
    fixed_nodes : array-like of shape (n_fixed, n_features), default=None
        Points already paid for. They come first in the rule, count towards
        `n_nodes` and never move, though one may end with weight 0. They need the
        corrective solver.
    tol : float, default=0.0
        Add no more nodes once the MMD is at most this.
    max_iter : int, default=None
        The most iterations of the solver. None allows ``20 * n_nodes``, or for BPCG
        ``max(10_000, n_nodes**3)``.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws of candidates, and of the rows that estimate the MMD.
    n_jobs : int, default=None
        Threads for the sums over rows, and for cells. The result does not depend on it.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    QuadratureRule
        The nodes, their weights and the MMD.

    References
    ----------
    .. [1] K. Tsuji, "Constructing quadrature rules with sparse nodes by improved kernel
       herding methods", thesis summary (in Japanese), section 2.

    Examples
    --------
    >>> import numpy as np
    >>> from skherd.quadrature import UniformBox, herd
    >>> rule = herd(UniformBox([-1, -1], [1, 1]), 40, random_state=0)
    >>> round(rule.integrate(lambda x: np.cos(x).prod(axis=1)), 4)  # sin(1) ** 2
    0.7081
    """
    check_measure(measure)
    settings = check_settings(
        n_nodes, solver, refine, equal_weights, tol, max_iter, replace
    )
    workers = Workers(n_jobs, verbose)
    if not isinstance(random_state, np.random.RandomState):
        make_rng(random_state)  # refuses a bad seed, also where nothing is drawn
    if check_flag("move_nodes", move_nodes):
        _check_movable(measure)
    fixed = (
        None if fixed_nodes is None else _check_fixed(measure, fixed_nodes, settings)
    )
    checked_kernel = choose_kernel(measure, kernel)
    points = requested = None
    if isinstance(candidates, Integral):
        requested = check_count("candidates", candidates)
    elif candidates is not None:
        points = measure._points(candidates, "candidates")
    # Nodes that must be tried against the measure as it is rule out the shortcuts.
    is_plain = points is None and fixed is None and not (move_nodes or equal_weights)

    with one_blas_thread():
        found = None
        if isinstance(measure, Empirical) and settings.is_default and is_plain:
            found = _shortcut(
                measure, checked_kernel, requested, settings, random_state, workers
            )
        if found is None:
            pool = _pool(
                measure,
                checked_kernel,
                points,
                requested,
                settings,
                random_state,
                workers,
            )
            if fixed is not None:
                pool = pool.with_fixed(
                    fixed, measure._means(checked_kernel, fixed, workers)
                )
            found = pool, select(pool, settings, workers)
        pool, (choice, n_iter, stop_reason, trace) = found
        choice = choice.fixed_first(pool.n_fixed)
        if move_nodes:
            pool, choice = move(measure, pool, choice, settings.equal_weights, workers)
        if stop_reason != "tol":
            pool.calibrate(choice)
        objective = pool.objective(choice)

    nodes, table = measure._nodes(pool.points[choice.nodes]), measure._rows()
    if points is not None:
        table = like(nodes, load(check_rows(candidates)))
    if isinstance(measure, Independent):  # the way to scores and back is not exact
        if table is not None and not move_nodes:
            nodes = table[find(pool.points[choice.nodes], points)]
        if fixed is not None:
            nodes[: len(fixed)] = like(nodes, load(check_rows(fixed_nodes)))
    return QuadratureRule(
        nodes=nodes,
        weights=choice.weights,
        indices=None if move_nodes else _indices(pool, choice, nodes, table),
        mmd=pool.mmd(objective),
        mmd_std=pool.mmd_std(objective),
        history=_history(pool, [*trace, (len(choice.nodes), objective)]),
        n_iter=n_iter,
        stop_reason=stop_reason,
        method=settings.label + ", moved" * move_nodes,
    )


def _shortcut(
    measure: Empirical,
    kernel: Kernel,
    requested: int | None,
    settings: Settings,
    random_state: Seed,
    workers: Workers,
) -> tuple[Pool, Selection] | None:
    """Run the default solver's method for many nodes or for many rows, if any."""
    if requested is None and min(settings.n_nodes, measure._size) > MAX_WHOLE_NODES:
        return select_by_cells(
            measure, kernel, settings, make_rng(random_state), workers
        )
    count = count_candidates(measure, settings, requested, by_importance=True)
    if count == measure._size:
        return None
    _check_size(settings, count, measure)
    return select_from_sample(
        measure, kernel, count, settings, make_rng(random_state), workers
    )


def _pool(
    measure: Measure,
    kernel: Kernel,
    points: Rows | None,
    requested: int | None,
    settings: Settings,
    random_state: Seed,
    workers: Workers,
) -> Pool:
    """Return the user's points, or else the measure's own, with their kernel means."""
    count = (
        count_candidates(measure, settings, requested)
        if points is None
        else points.shape[0]
    )
    _check_size(settings, count, measure)
    if points is None:
        return draw_pool(measure, kernel, count, random_state, workers, settings)
    return make_pool(
        measure, kernel, points, np.arange(count), random_state, workers, settings
    )


def _check_movable(measure: Measure) -> None:
    measure.bounds()  # a measure with no room to move says why, before any work
    if sparse.issparse(measure._rows()):
        raise ValueError(
            "move_nodes=True needs dense rows: moved nodes are not sparse."
        )


def _check_fixed(measure: Measure, fixed_nodes: Any, settings: Settings) -> Rows:
    if settings.equal_weights or not settings.is_corrective:
        raise ValueError(
            "fixed_nodes need solver='auto' or 'corrective', and equal_weights=False."
        )
    fixed = measure._points(fixed_nodes, "fixed_nodes")
    if fixed.shape[0] > settings.n_nodes:
        raise ValueError(
            f"fixed_nodes count towards n_nodes={settings.n_nodes}, but there are "
            f"{fixed.shape[0]} of them."
        )
    return fixed


def _check_size(settings: Settings, n_candidates: int, measure: Measure) -> None:
    size = min(settings.n_nodes, n_candidates)
    width = row_width(measure._typical_points())
    n_rows = 3 * n_candidates + (settings.n_nodes if settings.equal_weights else size)
    n_factors = 0 if settings.equal_weights else size * (n_candidates + size)
    check_memory(
        8 * (n_factors + 128 * n_candidates + n_rows * width),
        f"Choosing n_nodes={settings.n_nodes:,} from {n_candidates:,} candidates",
        "Lower n_nodes, or the number of candidates (the sampler's max_candidates)",
    )


def _indices(
    pool: Pool, choice: WeightedNodes, nodes: Rows, table: Rows | None
) -> Indices | None:
    if pool.indices is not None:
        return pool.indices[choice.nodes]
    if table is None:
        return None
    indices = find(nodes, table)  # fixed nodes may be rows of it too
    return indices if indices.min() >= 0 else None


def _history(pool: Pool, trace: list[tuple[int, float]]) -> History:
    sizes, objectives = map(np.array, zip(*trace, strict=True))
    last = np.append(sizes[1:] != sizes[:-1], True)
    return History(sizes[last], np.array([*map(pool.mmd, objectives[last])]))
