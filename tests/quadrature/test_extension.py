"""A user's own solver and measure, written with public names alone."""

import pickle

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF, RationalQuadratic

from skherd import KernelHerdingSampler
from skherd.frank_wolfe import BPCG, FullyCorrective, Simplex, Solver, minimize
from skherd.quadrature import (
    Empirical,
    Measure,
    Stein,
    UniformBox,
    herd,
    mmd,
    optimal_weights,
)

X = np.random.default_rng(0).normal(size=(120, 3))


class Corrective(Solver):
    requires = ("add_and_reoptimise",)

    def iterate(self, problem, max_iter):
        for n_iter in range(1, max_iter + 1):
            vertex, _ = problem.best_vertex()
            if not problem.has_room_for(vertex):
                return "n_nodes"
            if not problem.add_and_reoptimise(vertex):
                return "optimal"
            yield n_iter


class Ramp(Measure):
    """The density 2x on [0, 1]."""

    n_features = 1
    grid = (leggauss(60)[0][:, None] + 1) / 2
    masses = leggauss(60)[1] * grid[:, 0]

    def sample(self, n_points, random_state):
        return np.random.default_rng(random_state).random((n_points, 1)) ** 0.5

    def kernel_mean(self, kernel, points):
        return kernel(points, self.grid) @ self.masses

    def squared_norm(self, kernel):
        return self.masses @ self.kernel_mean(kernel, self.grid)

    def bounds(self):
        return [0], [1]


def test_a_corrective_solver_serves_herding_streams_and_polytopes():
    ours, mine = (
        herd(Empirical(X), 12, solver=solver, fixed_nodes=X[:2])
        for solver in (FullyCorrective("gradient"), Corrective())
    )
    assert_array_equal(mine.indices, ours.indices)
    sampler = KernelHerdingSampler(12, solver=Corrective()).partial_fit(X)
    assert len(sampler.nodes_) == 12
    result = minimize(
        lambda x: x @ x, Simplex(4), jac=lambda x: 2 * x, solver=Corrective()
    )
    assert result.fun == pytest.approx(0.25)


def test_a_solver_is_known_by_what_it_declares_and_not_by_its_class():
    body = {k: v for k, v in vars(BPCG).items() if k[:2] != "__" or k == "__init__"}
    twin = type("Twin", (Solver,), body)()
    ours, mine = (herd(Empirical(X), 30, solver=solver) for solver in (BPCG(), twin))
    assert mine.n_iter == ours.n_iter > 20 * 30


@pytest.mark.parametrize(
    ("requires", "message"),
    [
        ([], "uses add_and_reoptimise, which it must list"),
        (["add_and_reoptimise", "step_towards"], "either moves along lines"),
    ],
)
def test_wrong_requirements_are_named(requires, message):
    solver = type("Wrong", (Corrective,), {"requires": requires})()
    with pytest.raises(ValueError, match=message):
        herd(Empirical(X), 5, solver=solver)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": RationalQuadratic(0.5)},
        {"solver": "bpcg", "max_iter": 3000},
        {"move_nodes": True},
        {"fixed_nodes": [[0.5]]},
    ],
    ids=str,
)
def test_a_users_measure_is_integrated(options):
    measure = pickle.loads(pickle.dumps(Ramp()))
    rule = herd(measure, 6, candidates=300, random_state=0, **options)
    assert rule.integrate(lambda x: np.exp(x[:, 0])) == pytest.approx(2, abs=0.01)
    assert 0 <= rule.nodes.min() < rule.nodes.max() <= 1
    kernel = options.get("kernel")
    assert mmd(measure, rule.nodes, rule.weights, kernel=kernel) == pytest.approx(
        rule.mmd, rel=1e-3
    )
    best = optimal_weights(measure, rule.nodes, kernel=kernel)
    assert mmd(measure, rule.nodes, best, kernel=kernel) <= 1.001 * rule.mmd


@pytest.mark.parametrize(
    ("name", "faulty"),
    [
        ("sample", lambda self, n_points, random_state: np.zeros((n_points, 2))),
        ("kernel_mean", lambda self, kernel, points: points),
        ("squared_norm", lambda self, kernel: np.nan),
        ("n_features", None),
    ],
)
def test_a_faulty_hook_is_named(name, faulty):
    with pytest.raises(ValueError, match=f"Faulty.{name}"):
        herd(type("Faulty", (Ramp,), {name: faulty})(), 3)


def test_the_hooks_of_the_measures_of_data():
    weights, kernel = np.arange(120.0) / 7140, RBF(2.0)
    measure = Empirical(X, weights)
    assert_allclose(measure.kernel_mean(kernel, X[:4]), kernel(X[:4], X) @ weights)
    assert measure.squared_norm(kernel) == pytest.approx(weights @ kernel(X) @ weights)
    assert_allclose(measure.sample(20_000, 0).mean(axis=0), weights @ X, atol=0.03)
    chain = Stein(X, -X)
    assert not chain.kernel_mean(None, chain.sample(5, 0)).any()
    assert chain.squared_norm(None) == 0


def test_sobol_points_follow_the_state_of_any_generator():
    def nodes(rng):
        return herd(UniformBox(0, 1), 3, candidates=16, random_state=rng).nodes

    rng = np.random.Generator(np.random.Philox(key=7))
    state, first = rng.bit_generator.state, nodes(rng)
    assert not np.array_equal(nodes(rng), first)
    rng.bit_generator.state = state
    assert_array_equal(nodes(rng), first)
