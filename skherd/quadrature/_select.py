"""Choosing weighted nodes from a pool: a solver, then refinement."""

from typing import NamedTuple

import numpy as np

from skherd.quadrature._active_set import ActiveSet
from skherd.quadrature._plan import Plan
from skherd.quadrature._pool import Choice, Pool
from skherd.quadrature._refine import (
    EQUAL_WEIGHT_PASSES,
    anneal,
    automatic_passes,
    swap_equal_weights,
)
from skherd.quadrature._stepping import SteppingRule
from skherd.quadrature._sums import Workers


class Selection(NamedTuple):
    """A rule on a pool, and how the solver got there."""

    choice: Choice
    n_iter: int
    stop_reason: str
    trace: list[tuple[int, float]]  # the size and the objective after each iteration


def select(pool: Pool, plan: Plan, workers: Workers) -> Selection:
    """Run the plan's solver on the pool, and refine its rule."""
    budget = plan.n_nodes - pool.n_fixed
    if pool.probes is not None and (plan.tol > 0 or not plan.is_corrective):
        # These need the MMD as they go, and only a good rule can estimate it.
        pool.calibrate(_greedy_rule(pool, budget))
    rule = (
        _first_active_set(pool, budget)
        if plan.is_corrective
        else SteppingRule(pool, budget)
    )
    selection = _solve(rule, plan, workers)
    choice, _, reason, _ = selection
    if plan.equal_weights:
        n_passes = EQUAL_WEIGHT_PASSES if plan.n_passes is None else plan.n_passes
        choice = swap_equal_weights(pool, choice, plan.n_nodes, n_passes, workers)
        return selection._replace(choice=choice)
    if plan.n_passes == 0 and not pool.n_fixed:
        return selection

    # A rule that was stopped on request is improved at the size that it reached.
    if stopped := reason == "tol" or (reason == "max_iter" and plan.max_iter):
        budget = rule.size
    if not isinstance(rule, ActiveSet):
        rule = ActiveSet(pool, budget)
        rule.fill(among=choice.nodes)
    rule.budget = budget
    rule.fill()
    if not stopped:
        reason = "n_nodes" if rule.size == budget and reason != "optimal" else "optimal"
    choice = rule.choice()
    if reason != "optimal" and plan.n_passes != 0:
        pool.calibrate(choice)
        n_passes = plan.n_passes or automatic_passes(pool, len(choice.nodes))
        choice = anneal(rule, n_passes, workers)
    best = min(choice, selection.choice, key=pool.objective)
    return selection._replace(choice=best, stop_reason=reason)


def _first_active_set(pool: Pool, budget: int) -> ActiveSet:
    rule = ActiveSet(pool, budget)
    rule.add_and_reoptimise(pool.best_single_node())
    rule.fill(among=np.arange(pool.n_fixed))
    return rule


def _greedy_rule(pool: Pool, budget: int) -> Choice:
    rule = _first_active_set(pool, budget)
    rule.fill()
    return rule.choice()


def _solve(rule: ActiveSet | SteppingRule, plan: Plan, workers: Workers) -> Selection:
    pool, trace = rule.pool, []

    def reason_to_stop() -> str | None:
        size, objective = pool.n_fixed + rule.size, rule.objective
        trace.append((size, objective))
        bar.update(size - bar.n)
        if plan.equal_weights:
            return None
        if plan.tol > 0 and pool.mmd(objective) <= plan.tol:
            return "tol"
        exact = pool.is_exact(rule.nodes, objective)
        no_gap = rule.best_vertex()[1] <= pool.rounding(rule.nodes)
        return "optimal" if exact or no_gap else None

    with workers.bar("Nodes", total=plan.n_nodes) as bar:
        limit = plan.iteration_limit(pool.size)
        n_iter, reason = plan.solver._solve(rule, limit, reason_to_stop)
    return Selection(rule.choice(), n_iter, reason, trace)
