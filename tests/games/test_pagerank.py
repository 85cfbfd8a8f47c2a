import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skherd.games import pagerank

each_method = pytest.mark.parametrize("method", ["power", "sampled"])
may_stop_short = pytest.mark.filterwarnings("ignore:pagerank stopped")


def random_graph(n, dangling=0.3, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.random((n, n)) * (rng.random((n, n)) < 1 / np.arange(1, n + 1))
    return weights * (rng.random((n, 1)) >= dangling)


def walk_matrix(graph, damping=0.85, personalization=None):
    """Return the dense matrix that moves a law by one step of the walk."""
    jump = np.ones(len(graph)) if personalization is None else personalization
    jump = jump / jump.sum()
    follow = np.array([row / row.sum() if row.any() else jump for row in graph])
    return (damping * follow + (1 - damping) * jump).T


def stationary(walk):
    values, vectors = np.linalg.eig(walk)
    vector = vectors[:, values.real.argmax()].real
    return vector / vector.sum()


@may_stop_short
@each_method
@given(
    n=st.integers(1, 12),
    dangling=st.sampled_from([0, 0.5, 1]),
    damping=st.floats(0, 0.99),
    max_iter=st.integers(1, 200),
    seed=st.integers(0, 1000),
)
def test_everything_reported_is_true(method, n, dangling, damping, max_iter, seed):
    graph, jump = random_graph(n, dangling, seed), (np.arange(n) + 1.0) % 3
    options = {"damping": damping, "personalization": jump if seed % 2 else None}
    result = pagerank(
        graph, method=method, max_iter=max_iter, random_state=0, **options
    )
    walk = walk_matrix(graph, **options)
    assert result.x.min() >= 0
    assert result.x.sum() == pytest.approx(1)
    assert np.abs(result.x - stationary(walk)).sum() <= result.error_bound + 1e-12
    change = walk @ result.x - result.x
    assert result.residual == pytest.approx(change.max())
    assert result.error_bound * (1 - damping) == pytest.approx(np.abs(change).sum())
    assert result.success == (result.error_bound <= 1e-8)
    assert result.nit == max_iter or (result.success and result.nit < max_iter)


@pytest.mark.parametrize("damping", [0, 1e-300, 0.5, 0.99])
@pytest.mark.parametrize("tol", [100, 1e-3, 1e-11])
def test_the_default_iterations_suffice_on_the_slowest_graph(damping, tol):
    cycle, start = np.roll(np.eye(5), 1, axis=1), np.eye(5)[0]
    result = pagerank(cycle, damping=damping, personalization=start, tol=tol)
    exact = damping ** np.arange(5)
    assert result.success
    assert np.abs(result.x - exact / exact.sum()).sum() <= tol


@may_stop_short
def test_a_tolerance_of_zero_ends_at_rounding():
    assert pagerank(random_graph(30), tol=0).error_bound < 1e-14


def test_a_large_graph_stays_sparse_and_is_not_taken_for_uniform():
    n = 300_000
    chain = sparse.coo_array(([1, 1], ([0, 1], [1, 2])), shape=(n, n))
    ranks = pagerank(chain, tol=1e-12).x
    assert_allclose(ranks[:3] / ranks[3], [1, 1.85, 1 + 0.85 * 1.85])
    with pytest.warns(ConvergenceWarning, match="method='power'"):
        sampled = pagerank(chain, method="sampled", max_iter=1000, random_state=0)
    assert np.abs(sampled.x - ranks).sum() <= sampled.error_bound < 1e-4


def test_nodes_that_the_walk_never_reaches_have_rank_zero():
    graph = [[0, 1, 0], [0, 0, 0], [1, 0, 1]]
    ranks = pagerank(graph, personalization=[5, 0, 0]).x
    assert_allclose(ranks, np.array([1, 0.85, 0]) / 1.85)


@may_stop_short
@pytest.mark.parametrize("dangling", [0, 0.5])
@pytest.mark.parametrize("jump", [None, np.arange(12.0) % 4], ids=["uniform", "own"])
def test_the_sampled_method_finds_the_ranks_at_its_rate(dangling, jump):
    graph, n_steps = random_graph(12, dangling), 400_000
    options = {"personalization": jump, "max_iter": n_steps, "random_state": 0}
    result = pagerank(graph, method="sampled", **options)
    assert result.residual <= 2 * math.sqrt(2 * math.log(12) / n_steps)
    assert_allclose(result.x, stationary(walk_matrix(graph, 0.85, jump)), atol=0.01)


@pytest.mark.compiled
def test_the_sampled_method_stops_at_tol_and_follows_its_seed():
    options = {"personalization": [1, 2, 0], "tol": 0.5, "max_iter": 10_000}
    first, again, other = (
        pagerank(np.eye(3, k=1), method="sampled", random_state=seed, **options)
        for seed in (0, 0, 1)
    )
    assert first.success
    assert 0 < first.nit < 10_000
    assert_array_equal(first.x, again.x)
    assert first.error_bound != other.error_bound


def test_the_units_and_the_order_of_nodes_change_nothing():
    graph, jump = random_graph(9), np.arange(9.0)
    ranks = pagerank(graph, personalization=jump).x
    units = np.geomspace(1e308, 1e-308, 9)[:, None]
    assert_allclose(pagerank(graph * units, personalization=jump * 1e307).x, ranks)
    flipped = pagerank(graph[::-1, ::-1], personalization=jump[::-1])
    assert_allclose(flipped.x[::-1], ranks)


def test_row_sums_may_overflow():
    graph = np.tri(4)
    assert_allclose(pagerank(graph * 1e308).x, pagerank(graph).x)


@each_method
def test_stopping_short_warns(method):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        result = pagerank(random_graph(9), method=method, max_iter=2)
    assert not result.success
    assert caught[0].filename == __file__


def test_labels_must_agree_on_the_order_of_nodes():
    graph, names = np.tri(3), list("abc")
    frame, jump = pd.DataFrame(graph, names, names), pd.Series([1, 2, 3], names)
    expected = pagerank(graph, personalization=[1, 2, 3]).x
    for labelled in frame, frame.reset_index(drop=True):
        assert_array_equal(pagerank(labelled, personalization=jump).x, expected)
    with pytest.raises(ValueError, match="index of adjacency"):
        pagerank(frame[::-1])
    with pytest.raises(ValueError, match="index of personalization"):
        pagerank(frame, personalization=jump[::-1])


@pytest.mark.parametrize(
    ("argument", "bad_values"),
    [
        ("adjacency", [np.ones((2, 3)), -np.eye(2), -sparse.eye_array(2)]),
        ("damping", [1, -0.1, np.nan, None]),
        ("personalization", [[0, 0], [-1, 2], [1], [1, np.nan], [[1, 1]], {0: 1}]),
    ],
)
def test_a_bad_argument_is_named(argument, bad_values):
    for value in bad_values:
        with pytest.raises(ValueError, match=argument):
            pagerank(**{"adjacency": np.eye(2), argument: value})


def test_a_damping_next_to_1_ends_with_a_warning(monkeypatch):
    monkeypatch.setattr("skherd.games._pagerank.MAX_DEFAULT_ITERATIONS", 300)
    with pytest.warns(ConvergenceWarning, match="after 300 iterations"):
        result = pagerank([[0, 0, 1], [0, 0, 1], [1, 0, 0]], damping=1 - 1e-9)
    assert not result.success
