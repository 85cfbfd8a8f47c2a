"""Choosing weighted nodes from a pool: a solver, then refinement."""

import numpy as np

from skherd._kernels import Workers
from skherd.quadrature._selection._active_set import ActiveSet
from skherd.quadrature._selection._equal_weights import select_equal_weights
from skherd.quadrature._selection._pool import Pool, Selection, WeightedNodes
from skherd.quadrature._selection._refine import (
    anneal,
    automatic_passes,
)
from skherd.quadrature._selection._settings import Settings
from skherd.quadrature._selection._stepping import SteppingHerding


def select(pool: Pool, settings: Settings, workers: Workers) -> Selection:
    """Run the solver on the pool, and refine its nodes."""
    budget = settings.n_nodes - pool.n_fixed
    if pool.probes is not None and (
        settings.tol > 0 or settings.equal_weights or not settings.is_corrective
    ):
        # These need the MMD as they go, and only a good rule can estimate it.
        pool.calibrate(_greedy_nodes(pool, budget))
    if settings.equal_weights:
        return select_equal_weights(pool, settings, workers)
    problem = (
        _first_active_set(pool, budget)
        if settings.is_corrective
        else SteppingHerding(pool, budget)
    )
    selection = _solve(problem, settings, workers)
    choice, _, reason, _ = selection
    if settings.n_passes == 0 and not pool.n_fixed:
        return selection

    # A rule that was stopped on request is improved at the size that it reached.
    if stopped := reason == "tol" or (reason == "max_iter" and settings.max_iter):
        budget = problem.size
    if not isinstance(problem, ActiveSet):
        problem = ActiveSet(pool, budget)
        problem.fill(among=choice.nodes)
    problem.budget = budget
    problem.fill()
    if not stopped:
        reason = (
            "n_nodes" if problem.size == budget and reason != "optimal" else "optimal"
        )
    choice = problem.choice()
    if reason != "optimal" and settings.n_passes != 0:
        pool.calibrate(choice)
        n_passes = settings.n_passes or automatic_passes(pool, len(choice.nodes))
        choice = anneal(problem, n_passes, workers)
    best = min(choice, selection.choice, key=pool.objective)
    return selection._replace(choice=best, stop_reason=reason)


def _first_active_set(pool: Pool, budget: int) -> ActiveSet:
    problem = ActiveSet(pool, budget)
    problem.add_and_reoptimise(pool.best_single_node())
    problem.fill(among=np.arange(pool.n_fixed))
    return problem


def _greedy_nodes(pool: Pool, budget: int) -> WeightedNodes:
    problem = _first_active_set(pool, budget)
    problem.fill()
    return problem.choice()


def _solve(
    problem: ActiveSet | SteppingHerding, settings: Settings, workers: Workers
) -> Selection:
    pool, trace = problem.pool, []

    def reason_to_stop() -> str | None:
        size, objective = pool.n_fixed + problem.size, problem.objective
        trace.append((size, objective))
        bar.update(size - bar.n)
        if settings.tol > 0 and pool.mmd(objective) <= settings.tol:
            return "tol"
        exact = pool.is_exact(problem.nodes, objective)
        no_gap = problem.best_vertex()[1] <= pool.rounding(problem.nodes)
        return "optimal" if exact or no_gap else None

    with workers.bar("Nodes", total=settings.n_nodes) as bar:
        limit = settings.iteration_limit(pool.size)
        n_iter, reason = settings.solver._solve(problem, limit, reason_to_stop)
    return Selection(problem.choice(), n_iter, reason, trace)
