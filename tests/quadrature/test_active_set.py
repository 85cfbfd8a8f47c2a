import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF

from skherd._kernels import Workers
from skherd.quadrature import Empirical, mmd, optimal_weights
from skherd.quadrature._candidates import draw_pool
from skherd.quadrature._default_kernel import choose_kernel
from skherd.quadrature._selection._active_set import ActiveSet

KERNEL = RBF(1.5)


def setting(seed, size, budget):
    measure = Empirical(np.random.default_rng(seed).normal(size=(size, 2)))
    pool = draw_pool(measure, choose_kernel(measure, KERNEL), size, None, Workers())
    return measure, pool, ActiveSet(pool, budget)


def affine_objective(pool, nodes):
    """Solve for weights of any sign that sum to 1."""
    gram, means, ones = (
        KERNEL(pool.points[nodes]),
        pool.means[nodes],
        np.ones(len(nodes)),
    )
    system = np.block([[gram, ones[:, None]], [ones, np.zeros(1)]])
    weights = np.linalg.solve(system, np.append(means, 1))[:-1]
    return weights @ (gram @ weights - 2 * means) if weights[-1] > 0 else np.inf


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(2))
def test_additions_and_replacements_are_the_best_by_brute_force(seed):
    _, pool, rule = setting(seed, 25, 5)
    rule.fill()
    others = np.setdiff1d(np.arange(25), rule.nodes)
    added = [affine_objective(pool, [*rule.nodes, other]) for other in others]
    assert rule.best_decrease() == others[np.argmin(added)]
    for node, new, gain in zip(
        rule.nodes, *rule._replacements(rule.nodes)[:2], strict=True
    ):
        kept = [each for each in rule.nodes if each != node]
        swapped = [affine_objective(pool, [*kept, other]) for other in others]
        assert new == others[np.argmin(swapped)]
        assert 1 / (rule.masses.sum() + gain) - rule.shift == pytest.approx(
            min(swapped)
        )


@pytest.mark.parametrize("seed", range(4))
def test_weights_stay_optimal_through_many_swaps_and_drops(seed):
    measure, pool, rule = setting(seed, 120, 25)
    rule.fill()
    assert sum(rule.swap_pass(np.inf) for _ in range(20)) > 10 * 25
    nodes, weights = rule.choice()
    points = pool.points[nodes]
    assert_allclose(weights, optimal_weights(measure, points, kernel=KERNEL), atol=1e-6)
    exact = mmd(measure, points, weights, kernel=KERNEL)
    assert pool.mmd(rule.objective) == pytest.approx(exact, rel=1e-4)
