import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from skherd.frank_wolfe import (
    BPCG,
    Birkhoff,
    Boosted,
    ConvexHull,
    FrankWolfe,
    FullyCorrective,
    L1Ball,
    Simplex,
    minimize,
)

SOLVERS = [
    FrankWolfe(),
    FrankWolfe("harmonic"),
    Boosted(),
    Boosted(corrective=False),
    Boosted("pursuit"),
    Boosted("pursuit", corrective=False),
    Boosted(max_rounds=2),
    Boosted(min_gain=0.2),
    BPCG(),
    BPCG(lazy=False),
    BPCG(sparsity=4),
    FullyCorrective(),
]


class Cube:
    shape = (2, 3)

    def argmin(self, direction):
        return direction < 0


def project(target, region, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return minimize(
            lambda x: np.sum((x - target) ** 2),
            region,
            jac=lambda x: 2 * (x - target),
            **options,
        )


def onto_simplex(point):
    cut = brentq(lambda cut: np.maximum(point - cut, 0).sum() - 1, -99, 99, xtol=1e-15)
    return np.maximum(point - cut, 0)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
@given(seed=st.integers(0, 2**32), max_iter=st.integers(1, 12))
def test_gap_is_true_and_vertices_make_up_the_point(solver, seed, max_iter):
    target = np.random.default_rng(seed).normal(size=12) / 4
    result = project(target, Simplex(12), solver=solver, max_iter=max_iter)
    least = np.sum((onto_simplex(target) - target) ** 2)
    assert -1e-12 <= result.fun - least <= result.gap + 1e-12
    assert result.nit <= max_iter
    assert result.success == (result.gap <= 1e-7)
    assert result.weights.min() > 0
    assert result.weights.sum() == pytest.approx(1, abs=1e-14)
    assert len(np.unique(result.vertices, axis=0)) == len(result.vertices)
    assert_allclose(result.weights @ result.vertices, result.x, atol=1e-15)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_own_oracle_reaches_the_clipped_point(solver):
    target = np.array([[-1, 0.3, 2], [0.6, 0.5, 0.1]])
    result = project(target, Cube(), solver=solver, tol=1e-2)
    assert result.success
    assert np.sum((result.x - target.clip(0, 1)) ** 2) <= 1e-2
    assert result.vertices.shape[1:] == (2, 3)


def test_every_setting_changes_the_path():
    generator = np.random.default_rng(0)
    hull, target = ConvexHull(generator.normal(size=(60, 25))), np.zeros(25)
    values = [project(target, hull, solver=each, max_iter=25).fun for each in SOLVERS]
    assert len(set(values)) == len(SOLVERS)


@pytest.mark.parametrize("solver", ["bpcg", "corrective"])
def test_l1_ball_agrees_with_the_lasso(solver):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40, 60))
    y = X[:, :4] @ [3, -2, 1, 1] + generator.normal(size=40)
    lasso = Lasso(0.3, fit_intercept=False, tol=1e-14).fit(X, y).coef_
    result = minimize(
        lambda w: np.sum((X @ w - y) ** 2),
        L1Ball(60, np.abs(lasso).sum()),
        jac=lambda w: 2 * X.T @ (X @ w - y),
        solver=solver,
    )
    assert_allclose(result.x, lasso, atol=1e-6)
    assert len(result.vertices) == np.count_nonzero(lasso)


def test_birkhoff_decomposes_a_doubly_stochastic_matrix():
    target = 0.5 * np.eye(5) + 0.3 * np.eye(5)[[1, 2, 0, 4, 3]] + 0.2 * np.eye(5)[::-1]
    assert_allclose(project(target, Birkhoff(5), tol=1e-12).x, target, atol=1e-6)


def test_trial_points_are_feasible_and_the_users_to_spoil():
    def jac(x):
        assert x.min() >= 0
        gradient = 1.5 * np.sqrt(x) - gains
        x[:] = np.nan
        return gradient

    gains = np.array([1.0, 0.9, -3.0, 0.8])
    result = minimize(lambda x: np.sum(x**1.5) - gains @ x, Simplex(4), jac=jac)
    assert result.success
    assert result.x[2] == 0


@pytest.mark.parametrize("seed", range(3))
def test_bpcg_meets_its_sublinear_and_linear_rates(seed):
    # On the simplex L = sigma = 2 and D^2 = 2. For even n, the pyramidal width W has
    # W^2 = 4 / n.
    size = 8
    target = np.random.default_rng(seed).normal(size=size) / 5
    least = np.sum((onto_simplex(target) - target) ** 2)
    first_error = np.sum((np.eye(size) - target) ** 2, axis=1).max() - least
    rate = min(1 / 2, 2 * (4 / size) / (4 * 2 * 2)) / 2
    for n_iter in [1, 2, 5, 20, 100, 400]:
        options = {"solver": BPCG(lazy=False), "max_iter": n_iter, "tol": 1e-13}
        error = project(target, Simplex(size), **options).fun - least
        assert error <= 4 * 2 * 2 / n_iter
        assert error <= first_error * np.exp(-rate * n_iter)


def test_lazy_bpcg_spares_the_oracle():
    class Counting(ConvexHull):
        calls = 0

        def argmin(self, direction):
            self.calls += 1
            return super().argmin(direction)

    points = np.random.default_rng(0).normal(size=(30, 20))
    regions = {True: Counting(points), False: Counting(points)}
    for lazy, region in regions.items():
        assert project(np.zeros(20), region, solver=BPCG(lazy)).success
    assert regions[True].calls < regions[False].calls / 3


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = minimize(lambda x: x @ x, Simplex(9), jac=lambda x: 2 * x, max_iter=2)
    assert not result.success


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        ({"fun": lambda x: np.nan}, "fun must return"),
        ({"fun": lambda x: x}, "fun must return"),
        ({"jac": lambda x: np.where(x.max() < 1, np.inf, x)}, "jac returned"),
        ({"jac": lambda x: x[:2]}, "jac must return"),
        ({"jac": True}, "jac must be"),
        ({"region": np.eye(3)}, "ConvexHull"),
        ({"region": type("Flat", (Cube,), {"argmin": lambda *_: 1})()}, "argmin"),
        ({"solver": "newton"}, "solver"),
        ({"solver": FullyCorrective("decrease")}, "selection"),
        ({"solver": FullyCorrective("best")}, "selection"),
        ({"solver": FrankWolfe("short")}, "step"),
        ({"solver": BPCG(sparsity=0.5)}, "sparsity"),
        ({"solver": BPCG(lazy="yes")}, "lazy"),
        ({"solver": Boosted("sine")}, "direction"),
        ({"solver": Boosted(max_rounds=0)}, "max_rounds"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_input_is_named(change, culprit):
    arguments = {"fun": lambda x: x @ x, "region": Simplex(3), "jac": lambda x: 2 * x}
    with pytest.raises(ValueError, match=culprit):
        minimize(**arguments | change)


def test_a_gradient_of_the_wrong_sign_is_no_success():
    with pytest.warns(ConvergenceWarning, match="jac is not its gradient"):
        result = minimize(lambda x: x @ x, Simplex(4), jac=lambda x: -2 * x)
    assert not result.success
