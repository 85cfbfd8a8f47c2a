import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from skherd._batch import descend, solve_exactly
from skherd._losses import LogLoss, check_loss

SQUARED = check_loss("squared_error", None)
seeds = st.integers(0, 10_000)


def table(seed, n_members, likeness=1.0):
    rng = np.random.default_rng(seed)
    errors = likeness * rng.normal(size=(80, 1)) + rng.normal(size=(80, n_members))
    y = rng.normal(size=80)
    return y[:, None] + errors * rng.uniform(0.5, 2, n_members), y, rng.random(80) + 0.1


def loss_of(weights, rows, loss):
    return loss.means(((rows[0] @ weights)[:, None], *rows[1:]))[0]


def uniform(n):
    return np.full(n, 1 / n)


@pytest.mark.filterwarnings("error")
@given(
    seed=seeds,
    n_members=st.integers(1, 30),
    likeness=st.sampled_from([0, 1, 5]),
    tol=st.sampled_from([1e-2, 1e-6]),
)
def test_descent_stops_within_tol_of_the_exact_optimum(seed, n_members, likeness, tol):
    rows = table(seed, n_members, likeness)
    weights, _ = descend(rows, SQUARED, uniform(n_members), 1000, tol)
    found = loss_of(weights, rows, SQUARED)
    best = loss_of(solve_exactly(rows, SQUARED)[0], rows, SQUARED)
    assert weights.sum() == pytest.approx(1)
    assert -1e-12 <= found - best <= tol * found + 1e-12


@pytest.mark.filterwarnings("error")
@given(seed=seeds, n_members=st.integers(1, 8))
def test_log_loss_against_expectation_maximisation(seed, n_members):
    rng = np.random.default_rng(seed)
    probabilities = rng.random((60, n_members))
    probabilities[:, 0] = np.where(probabilities[:, 0] < 0.2, 2e-16, 1)  # a tree
    shares, slow = rng.dirichlet(np.ones(60)), uniform(n_members)
    rows = probabilities, np.ones(60), shares
    for _ in range(1000):
        slow *= shares / (probabilities @ slow) @ probabilities
    weights, _ = descend(rows, LogLoss(), uniform(n_members), 1000, 1e-6)
    assert loss_of(weights, rows, LogLoss()) <= loss_of(slow, rows, LogLoss()) * (
        1 + 1e-6
    )


@given(seed=seeds, quantile=st.sampled_from([0.05, 0.5, 0.8]))
def test_the_dual_programme_against_the_primal(seed, quantile):
    forecasts, y, weight = rows = table(seed, 5)
    primal = linprog(
        np.r_[np.zeros(5), (1 - quantile) * weight, quantile * weight],
        A_eq=np.block(
            [[forecasts, -np.eye(80), np.eye(80)], [np.ones(5), np.zeros(160)]]
        ),
        b_eq=np.r_[y, 1],
    )
    loss = check_loss("quantile", quantile)
    found = loss_of(solve_exactly(rows, loss)[0], rows, loss)
    assert found == pytest.approx(primal.fun / weight.sum())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("offsets", [[0, 0], [0, 1], [1, -3], [1e-9, 1, -1e3]], ids=str)
def test_descent_stops_where_the_loss_vanishes(offsets):
    y = np.arange(5.0)
    rows = y[:, None] + offsets, y, np.ones(5)
    weights, _ = descend(rows, SQUARED, uniform(len(offsets)), 1000, 1e-6)
    assert loss_of(weights, rows, SQUARED) < 1e-13


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(seed=seeds, factor=st.sampled_from([1e3, -1e3, 1e8, -1e8, 1e15, -1e30]))
def test_a_member_that_has_diverged_does_no_harm(seed, factor):
    forecasts, y, weight = tame = table(seed, 4)
    rows = np.c_[forecasts, factor * forecasts[:, 0]], y, weight
    for loss in (SQUARED, check_loss("absolute_error", None)):
        without = loss_of(solve_exactly(tame, loss)[0], tame, loss)
        assert loss_of(solve_exactly(rows, loss)[0], rows, loss) <= without * (1 + 1e-7)
    found = loss_of(descend(rows, SQUARED, uniform(5), 1000, 1e-6)[0], rows, SQUARED)
    assert found <= loss_of(solve_exactly(rows, SQUARED)[0], rows, SQUARED) * (1 + 1e-6)


def test_stopping_short_warns_and_returns_the_best_point():
    rows = table(0, 10)
    with pytest.warns(ConvergenceWarning, match="max_iter=4"):
        weights, n_iter = descend(rows, SQUARED, uniform(10), 4, 1e-6)
    assert n_iter == 4
    assert loss_of(weights, rows, SQUARED) < loss_of(uniform(10), rows, SQUARED)


@pytest.mark.parametrize("kind", ["plain", "ties", "heavy tails", "uneven weights"])
def test_merging_many_rows_keeps_the_optimum_and_the_programmes_small(
    kind, monkeypatch
):
    rng = np.random.default_rng(0)
    y, weight = rng.normal(size=9000), np.ones(9000)
    draw = rng.standard_cauchy if kind == "heavy tails" else rng.standard_normal
    forecasts = y[:, None] + draw((9000, 3))
    if kind == "ties":
        forecasts, y = forecasts.round(), y.round()
    if kind == "uneven weights":
        weight = np.exp(2 * rng.normal(size=9000))
    errors = (forecasts - y[:, None]) * weight[:, None]
    whole = linprog(
        np.r_[np.zeros(9000), -1],
        A_ub=np.c_[-errors.T, np.ones(3)],
        b_ub=np.zeros(3),
        bounds=[(-0.9, 0.1)] * 9000 + [(None, None)],
        method="highs-ipm",
    )
    widths = []

    def counting(c, **options):
        widths.append(len(c))
        return linprog(c, **options)

    monkeypatch.setattr("skherd._batch.linprog", counting)
    rows, loss = (forecasts, y, weight), check_loss("quantile", 0.9)
    found = loss_of(solve_exactly(rows, loss)[0], rows, loss)
    assert found == pytest.approx(-whole.fun / weight.sum(), rel=1e-9)
    assert max(widths) < 4500
