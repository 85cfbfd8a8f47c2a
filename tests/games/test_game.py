import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from skherd.games import solve_game

each_method = pytest.mark.parametrize("method", ["full", "sampled"])
may_stop_short = pytest.mark.filterwarnings("ignore:solve_game stopped")


def random_game(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def exact_value(A):
    m, n = A.shape
    cost, total = np.r_[np.zeros(n), 1], [np.r_[np.ones(n), 0]]
    bounds = [(0, None)] * n + [(None, None)]
    return linprog(cost, np.c_[A, -np.ones(m)], np.zeros(m), total, [1], bounds).fun


@may_stop_short
@each_method
@given(
    A=arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-9, 9)),
    max_iter=st.integers(1, 300),
    tol=st.sampled_from([0, 1e-3, 0.5]),
)
def test_everything_reported_is_true(method, A, max_iter, tol):
    result = solve_game(A, method=method, tol=tol, max_iter=max_iter, random_state=0)
    u, x = result.row_strategy, result.column_strategy
    for strategy in u, x:
        assert strategy.min() >= 0
        assert strategy.sum() == pytest.approx(1)
    assert result.gap == pytest.approx(max(A @ x) - min(u @ A), abs=1e-12)
    assert result.value == pytest.approx(u @ A @ x)
    assert abs(result.value - exact_value(A)) <= result.gap + 1e-9
    assert result.uniform_gap == pytest.approx(max(A.mean(1)) - min(A.mean(0)))
    assert 0 <= result.gap <= result.uniform_gap
    assert result.success == (result.gap <= tol)
    assert result.nit == max_iter or (result.success and result.nit < max_iter)


def test_the_full_method_reaches_the_closed_form():
    diagonal = np.arange(1.0, 21)
    result = solve_game(sparse.diags_array(diagonal), tol=1e-11)
    value = 1 / np.sum(1 / diagonal)
    assert result.value == pytest.approx(value, abs=1e-11)
    assert_allclose(
        [result.row_strategy, result.column_strategy], [value / diagonal] * 2
    )


def test_restarts_make_high_accuracy_cheap():
    A = random_game(60, 90)
    result = solve_game(A, tol=1e-9)
    assert result.value == pytest.approx(exact_value(A), abs=1e-8)
    assert result.nit < 6000  # over 20,000 without them


@pytest.mark.compiled
@each_method
def test_the_game_on_which_vertex_subgradients_stall(method):
    A = np.array([[1, -3], [-1, 3]]) / 3
    result = solve_game(A, method=method, tol=0.05, random_state=0)
    assert result.success
    assert_allclose(result.column_strategy, [0.75, 0.25], atol=0.05)


@may_stop_short
@pytest.mark.parametrize(
    "A",
    [
        np.sign(random_game(20, 30)),
        1 - 2 * np.tri(25),
        np.c_[np.ones((2, 50)), [-1, 0]],
    ],
    ids=["random", "ladder", "needle"],
)
@pytest.mark.parametrize("n_steps", [400, 4000])
def test_the_sampled_gap_is_within_its_bounds(A, n_steps):
    options = {"method": "sampled", "tol": 0, "max_iter": n_steps}
    results = [solve_game(A, random_state=seed, **options) for seed in range(20)]
    gaps = np.array([result.gap for result in results])
    in_mean = sum(math.sqrt(2 * math.log(size) / n_steps) for size in A.shape)
    assert gaps.mean() <= in_mean < results[0].uniform_gap
    assert np.mean(gaps > in_mean + math.sqrt(8 * 3 / n_steps)) <= math.exp(-3)


def test_the_default_steps_come_from_tol():
    A, tol = np.array([[1, -1, 1], [-1, 1, 0.5]]), 0.1
    steps = (math.sqrt(2 * math.log(2)) + math.sqrt(2 * math.log(3)) + 8**0.5) / tol
    result = solve_game(A, method="sampled", tol=tol, random_state=0)
    assert result.success
    assert result.nit == math.ceil(steps**2)


def test_a_generous_max_iter_does_not_slow_the_sampled_method():
    A, options = (
        random_game(9, 8),
        {"method": "sampled", "tol": 0.02, "random_state": 0},
    )
    assert solve_game(A, max_iter=10**12, **options).nit == solve_game(A, **options).nit


@each_method
@pytest.mark.parametrize(("unit", "origin"), [(1e308, 0), (1e-300, 0), (1, 1e6)])
def test_units_and_origin_change_nothing(method, unit, origin):
    A = random_game(6, 9)
    plain = solve_game(A, method=method, tol=0.02, random_state=0)
    moved = solve_game(
        A * unit + origin, method=method, tol=0.02 * unit, random_state=0
    )
    assert moved.nit == plain.nit
    assert_allclose(moved.row_strategy, plain.row_strategy, atol=1e-6)


def test_the_order_of_actions_changes_nothing():
    A = random_game(6, 9)
    plain, flipped = solve_game(A), solve_game(A[::-1, ::-1])
    assert_allclose(flipped.column_strategy[::-1], plain.column_strategy, atol=1e-9)


@may_stop_short
@each_method
@pytest.mark.parametrize(
    "A", [np.zeros((2, 3)), np.full((7, 10), 0.7), np.ones((1, 1))]
)
def test_a_constant_game_is_solved(method, A):
    result = solve_game(sparse.csr_array(A), method=method, tol=0, max_iter=50)
    assert result.value == pytest.approx(A[0, 0])
    assert result.gap < 1e-15


@may_stop_short
@each_method
def test_a_sparse_game_stays_sparse(method):
    n = 200_000
    A = sparse.coo_array(([1.0, -1.0], ([0, 5], [3, 4])), shape=(n, n))
    result = solve_game(A, method=method, tol=0, max_iter=3, random_state=0)
    assert result.gap <= result.uniform_gap == pytest.approx(2 / n)


@each_method
def test_stopping_short_warns(method):
    with pytest.warns(ConvergenceWarning, match="after 3 iterations") as caught:
        result = solve_game(random_game(9, 8), method=method, max_iter=3)
    assert not result.success
    assert caught[0].filename == __file__


def test_the_seed_decides_the_sampled_result():
    first, again, other = (
        solve_game(random_game(9, 8), method="sampled", tol=0.05, random_state=seed)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.row_strategy, again.row_strategy)
    assert first.gap != other.gap


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("player", ["row", "column"])
@pytest.mark.parametrize("method", ["full", "sampled"])
def test_a_ruinous_move_does_not_stall_the_game(method, player, convert):
    rng = np.random.default_rng(0)
    tame = rng.normal(size=(29, 40))
    A = np.vstack([-1e6 * rng.uniform(1, 2, 40), tame])
    A, tame = (A, tame) if player == "row" else (-A.T, -tame.T)
    options = (
        {"max_iter": 3000} if method == "full" else {"tol": 0.1, "random_state": 0}
    )
    result = solve_game(convert(A), method=method, **options)
    assert result.success
    assert abs(result.value - solve_game(tame).value) <= result.gap + 1e-4
