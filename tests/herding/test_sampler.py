from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skherd import KernelHerdingSampler
from skherd.frank_wolfe import BPCG

X = np.random.default_rng(0).normal(size=(150, 3))
WHOLE = np.rint(20 * X)
SEEDS = st.integers(0, 2**32)
METHODS = st.sampled_from(
    [{"refine": 3}, {"solver": "fw"}, {"solver": "boosted"}, {"equal_weights": True}]
)


def fit(rows, sample_weight=None, **options):
    sampler = KernelHerdingSampler(**{"n_nodes": 10, "random_state": 0} | options)
    return sampler.fit(rows, sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ({"gamma": 0.125}, RBF(2.0)),
        ({"kernel": "matern", "gamma": 0.125}, Matern(2.0)),
        ({"kernel": "matern", "gamma": 2, "nu": 2.5}, Matern(0.5, nu=2.5)),
        ({"kernel": RBF([1, 2, 3])}, RBF([1, 2, 3])),
        ({"kernel": laplacian_kernel}, laplacian_kernel),
        ({}, RBF(np.quantile(pdist(X), 0.5, method="inverted_cdf"))),
    ],
)
def test_each_kind_of_kernel_gives_its_mmd_and_its_features(options, kernel, plain_mmd):
    sampler = fit(X, **options)
    nodes = X[sampler.node_indices_]
    assert_array_equal(sampler.nodes_, nodes)
    assert sampler.mmd_ == pytest.approx(plain_mmd(kernel, X, nodes, sampler.weights_))
    assert (sampler.gamma_ is None) == callable(sampler.kernel)
    assert_allclose(
        sampler.transform(X) @ sampler.transform(nodes).T, kernel(X, nodes), atol=1e-9
    )


def test_a_fitted_process_lends_its_kernel(plain_mmd):
    process = GaussianProcessRegressor(
        2.0 * RBF([1, 1, 4]) + WhiteKernel(), optimizer=None
    )
    kernel = process.fit(X, X[:, 0]).kernel_
    sampler = fit(X, kernel=kernel)
    assert sampler.mmd_ == pytest.approx(
        plain_mmd(kernel, X, sampler.nodes_, sampler.weights_)
    )
    features = sampler.transform(X)
    sampler.set_params(kernel__k1__k2__length_scale=9.0)
    assert_array_equal(sampler.transform(X), features)


def test_features_are_nystroems_on_the_nodes():
    sampler = fit(X, gamma=0.2)
    nystroem = Nystroem(gamma=0.2, n_components=10).fit(sampler.nodes_)
    assert_allclose(
        sampler.transform(X)[:, nystroem.component_indices_], nystroem.transform(X)
    )


def test_repeated_nodes_leave_the_features_exact():
    sampler = fit(X[:3], n_nodes=12, equal_weights=True, gamma=0.5)
    features = sampler.transform(X[:3])
    assert_allclose(features @ features.T, RBF()(X[:3]))


@given(seed=SEEDS, options=METHODS, limit=st.sampled_from(["auto", 12]))
def test_shuffled_weights_equal_repeats(seed, options, limit):
    generator = np.random.default_rng(seed)
    rows = generator.integers(0, 4, (30, 3))  # a lattice, full of ties
    counts, order = generator.integers(0, 4, 30), generator.permutation(30)
    weighted = fit(rows[order], counts[order], max_candidates=limit, **options)
    repeated = fit(rows.repeat(counts, axis=0), max_candidates=limit, **options)
    assert_array_equal(weighted.nodes_, repeated.nodes_)
    assert_array_equal(weighted.weights_, repeated.weights_)
    assert weighted.weights_.min() > 0
    assert weighted.weights_.sum() == pytest.approx(1, abs=1e-14)


@given(seed=SEEDS, options=METHODS, power=st.integers(-30, 30))
def test_units_offsets_and_column_order_change_nothing(seed, options, power):
    generator = np.random.default_rng(seed)
    rows, weights = generator.normal(size=(40, 3)), generator.random(40)
    plain = fit(rows, weights, **options)
    other = fit((rows[:, ::-1] + 1e4) * 10.0**power, weights * 10.0**-power, **options)
    assert_array_equal(other.node_indices_, plain.node_indices_)
    assert_allclose(other.weights_, plain.weights_, atol=1e-7)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).astype("Int64"),
        lambda rows: pd.DataFrame(rows, index=np.arange(150)[::-1]),
        np.ndarray.tolist,
        np.int8,
        np.float32,
        np.asfortranarray,
        read_only,
        sparse.csr_matrix,
        sparse.coo_array,
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_any_table_gives_the_clean_result(convert, method):
    clean, table = fit(WHOLE, refine=2), convert(WHOLE.copy())
    sampler = getattr(KernelHerdingSampler(10, refine=2), method)(table)
    assert_array_equal(sampler.node_indices_, clean.node_indices_)
    assert_allclose(sampler.transform(table), clean.transform(WHOLE), atol=1e-6)
    assert_array_equal(table.toarray() if sparse.issparse(table) else table, WHOLE)


@pytest.mark.parametrize(
    "options", [{}, {"solver": "bpcg"}, {"equal_weights": True}], ids=str
)
@pytest.mark.parametrize(
    "rows", [X[:1], np.zeros((9, 2)), sparse.csr_array((9, 2)), np.eye(2)[[0, 1] * 9]]
)
def test_degenerate_rows_are_matched_exactly(rows, options):
    sampler = fit(rows, **options)
    assert sampler.mmd_ < 1e-7
    assert np.isfinite(sampler.transform(rows)).all()


def test_one_wild_row_does_not_blur_the_rest(plain_mmd):
    rows = np.vstack([X, [1e15, 0, 0]])
    sampler = fit(rows)
    expected = plain_mmd(sampler.kernel_, rows, sampler.nodes_, sampler.weights_)
    assert sampler.mmd_ == pytest.approx(expected)


def test_integrate_beats_random_rows():
    def smooth(rows):
        return np.cos(rows / 2).prod(axis=1)

    sampler, values = fit(X, n_nodes=30), smooth(X)
    assert abs(
        sampler.integrate(smooth) - values.mean()
    ) < 0.1 * values.std() / np.sqrt(30)
    assert sampler.integrate(values[sampler.node_indices_]) == sampler.integrate(smooth)


def test_limits_reach_the_solver():
    assert fit(X, max_iter=3).n_iter_ == 3
    assert fit(X, n_nodes=100, tol=0.05).stop_reason_ == "tol"
    drawn = [
        fit(X, max_candidates=4, random_state=seed).node_indices_ for seed in (0, 1)
    ]
    assert max(map(len, drawn)) <= 4
    assert set(drawn[0]) != set(drawn[1])


def test_a_search_reaches_into_the_solver():
    pipeline = make_pipeline(KernelHerdingSampler(20, solver=BPCG()), Ridge(1e-3))
    grid = {"kernelherdingsampler__solver__sparsity": [1, 8]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(
        X, np.sin(X[:, 0])
    )
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_threads_may_transform_at_once():
    expected = KernelHerdingSampler(10).partial_fit(X).transform(X)
    sampler = KernelHerdingSampler(10).partial_fit(X)
    with ThreadPoolExecutor(4) as pool:
        for features in pool.map(sampler.transform, [X] * 8):
            assert_array_equal(features, expected)


def test_progress_shows_only_on_request(capsys):
    fit(X)
    assert not capsys.readouterr().err
    fit(X, verbose=True)
    shown = capsys.readouterr().err
    assert all(label in shown for label in ("Kernel means", "Nodes", "Swap passes"))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"kernel": "precomputed"}, "kernel"),
        ({"kernel": lambda A, B: 1.0}, "kernel"),
        ({"kernel": RBF(), "gamma": 2.0}, "gamma"),
        ({"kernel": Matern(), "nu": 2.5}, "nu"),
        ({"nu": 2.5}, "nu"),
        ({"gamma": "scale"}, "gamma"),
        ({"gamma": 0}, "gamma"),
        ({"max_candidates": 0}, "max_candidates"),
        ({"n_nodes": 2.5}, "n_nodes"),
        ({"solver": "fw", "equal_weights": True}, "equal_weights"),
        ({"verbose": "yes"}, "verbose"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_setting_is_named(options, culprit, method):
    sampler = KernelHerdingSampler(**options)
    with pytest.raises(ValueError, match=culprit):
        getattr(sampler, method)(X)
    assert not hasattr(sampler, "nodes_")
    assert not hasattr(sampler, "n_features_in_")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform"])
def test_bad_row_is_named_and_changes_nothing(method, layout):
    sampler, bad = fit(X), X.copy()
    features, bad[37, 1] = sampler.transform(X), np.nan
    with pytest.raises(ValueError, match="row 37"):
        getattr(sampler, method)(layout(bad))
    assert_array_equal(sampler.transform(X), features)


def test_an_interrupted_fit_changes_nothing():
    def interrupting(A, B):
        raise KeyboardInterrupt

    sampler = fit(X)
    features = sampler.transform(X)
    with pytest.raises(KeyboardInterrupt):
        sampler.set_params(kernel=interrupting).fit(X[:, :2])
    assert_array_equal(sampler.transform(X), features)
