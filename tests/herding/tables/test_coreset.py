import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.exceptions import DataConversionWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from skherd import CoresetClassifier, CoresetRegressor, KernelHerdingSampler
from skherd.herding._tables._assignment import apportion

X, y = make_friedman1(400, n_features=5, noise=0.5, random_state=0)
LABELS = np.where(np.arange(400) < 3, "rare", np.where(y > 14, "high", "low"))
QUICK = {"n_nodes": 20, "sampler": KernelHerdingSampler(refine=1), "random_state": 0}


def test_a_coreset_gives_nearly_the_model_of_all_rows():
    model = KernelRidge(alpha=3, kernel="rbf", gamma=1.0)
    ours = CoresetRegressor(model, n_nodes=40).fit(X, y).predict(X)
    full = model.fit(X, y).predict(X)
    subsets = np.random.default_rng(0).permutation(400).reshape(10, 40)
    random = [
        model.fit(X[rows], y[rows], sample_weight=10).predict(X) for rows in subsets
    ]
    assert np.mean((ours - full) ** 2) < 0.1 * np.mean((random - full) ** 2)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_of_the_original_total_reach_a_pipelines_last_step(routing):
    weights = np.arange(400.0) % 3
    pipeline = make_pipeline(FunctionTransformer(), make_pipeline(Ridge(50)))
    with config_context(enable_metadata_routing=routing):
        model = CoresetRegressor(pipeline, **QUICK).fit(X, y, sample_weight=weights)
    rows = model.node_indices_
    assert model.sample_weight_.sum() == pytest.approx(weights.sum())
    assert weights[rows].min() > 0
    direct = Ridge(50).fit(X[rows], y[rows], sample_weight=model.sample_weight_)
    assert_allclose(model.predict(X), direct.predict(X))


def test_an_estimator_without_weights_gets_equal_ones_whatever_the_solver():
    template = KernelHerdingSampler(999, solver="bpcg", tol=0.1)
    model = CoresetRegressor(
        GaussianProcessRegressor(optimizer=None), n_nodes=25, sampler=template
    )
    assert_allclose(model.fit(X, y).sample_weight_, np.full(25, 16))
    assert template.solver == "bpcg"


def test_classes_keep_their_mass_and_a_rare_one_survives():
    model = CoresetClassifier(SVC(), **QUICK).fit(X, LABELS)
    for label in model.classes_:
        chosen = LABELS[model.node_indices_] == label
        assert model.sample_weight_[chosen].sum() == pytest.approx(
            np.sum(label == LABELS)
        )
    assert len(model.node_indices_) == 20
    assert hasattr(model, "decision_function")
    assert not hasattr(model, "predict_proba")
    tiny = CoresetClassifier(KNeighborsClassifier(1), n_nodes=2).fit(X, LABELS)
    assert sorted(LABELS[tiny.node_indices_]) == ["high", "low", "rare"]


@given(
    total=st.integers(1, 300),
    masses=st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=9),
)
def test_budget_is_spent_in_full_and_in_order(total, masses):
    counts = apportion(total, np.array(masses))
    assert counts.sum() == max(total, len(masses))
    assert counts.min() >= 1
    assert np.all(counts <= total * np.array(masses) / sum(masses) + 1 + 1e-9)


def test_a_preprocessor_admits_strings_and_the_estimator_gets_them():
    frame = pd.DataFrame(
        {"size": X[:, 3], "town": list("abcd") * 100}, index=-np.arange(400)
    )
    target = frame["size"] + 3 * (frame["town"] == "a")
    prepare = make_column_transformer(
        (OneHotEncoder(), ["town"]), (StandardScaler(), ["size"])
    )
    model = CoresetRegressor(make_pipeline(prepare, Ridge()), **QUICK)
    assert model.fit(frame, target).score(frame, target) > 0.99
    assert (
        model.set_params(preprocessor=prepare).fit(frame, target).score(frame, target)
        > 0.99
    )


def test_a_list_of_texts():
    texts = [
        f"{mood} word{n % 7} word{n % 5}" for n in range(30) for mood in ("good", "bad")
    ]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = CoresetClassifier(pipeline, preprocessor=TfidfVectorizer(), **QUICK)
    assert list(model.fit(texts, [1, 0] * 30).predict(["bad word1", "good"])) == [0, 1]
    with pytest.raises(ValueError, match="preprocessor"):
        model.set_params(preprocessor=None).fit(texts, [1, 0] * 30)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame,
        np.ndarray.tolist,
        sparse.coo_array,
        lambda X: X * [1e6, 1, 1, 1, 1e-6],
    ],
)
def test_containers_and_units_change_no_choice(convert):
    clean = CoresetRegressor(**QUICK).fit(X, y)
    with pytest.warns(DataConversionWarning):
        other = CoresetRegressor(KernelRidge(kernel="rbf"), **QUICK).fit(
            convert(X), 1e3 * y[:, None]
        )
    assert_array_equal(other.node_indices_, clean.node_indices_)


def test_a_search_reaches_the_sampler_and_the_seed():
    model = CoresetRegressor(
        n_nodes=10, sampler=KernelHerdingSampler(max_candidates=50)
    )
    grid = {"sampler__kernel": ["rbf", "matern"], "random_state": [0, 1]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize(
    ("options", "target", "culprit"),
    [
        ({"n_nodes": 0}, y, "n_nodes"),
        ({"estimator": "ridge"}, y, "estimator"),
        ({"preprocessor": Ridge()}, y, "preprocessor"),
        ({"sampler": "bpcg"}, y, "sampler"),
        ({"estimator": Ridge(-1)}, y, "alpha"),
        ({}, np.where(np.arange(400) == 37, np.nan, y), "y must be finite, but row 37"),
        ({}, y[:9], "inconsistent"),
    ],
)
def test_a_failed_fit_is_named_and_changes_nothing(options, target, culprit):
    model = CoresetRegressor(**QUICK).fit(X, y)
    before = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match=culprit):
        model.set_params(**options).fit(X[:, :2], target)
    assert_array_equal(model.predict(X), before.predict(X))
    assert_array_equal(model.node_indices_, before.node_indices_)


def test_predict_passes_its_options_on():
    rows, target = make_friedman1(60, random_state=0)
    process = GaussianProcessRegressor(optimizer=None)
    model = CoresetRegressor(process, n_nodes=20).fit(rows, target)
    expected = model.estimator_.predict(rows, return_std=True)
    assert_array_equal(model.predict(rows, return_std=True), expected)


@pytest.mark.parametrize(
    "wrapped",
    [GridSearchCV(Ridge(), {"alpha": [100]}), TransformedTargetRegressor(Ridge(100))],
)
def test_weights_reach_a_wrapped_model(wrapped):
    rows, target = make_friedman1(200, random_state=0)
    plain, other = (
        CoresetRegressor(model, n_nodes=20).fit(rows, target).predict(rows)
        for model in (Ridge(100), wrapped)
    )
    assert_allclose(other, plain)


def test_equal_weights_keep_every_row_that_the_budget_covers():
    rows, target = make_friedman1(100, random_state=0)
    model = CoresetClassifier(KNeighborsClassifier(), n_nodes=100).fit(
        rows, target > 14
    )
    assert_array_equal(model.node_indices_, np.arange(100))


@pytest.mark.parametrize("model", [RidgeClassifier, LogisticRegression])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_balanced_classes_stay_balanced(model, wrap):
    rare = y > np.quantile(y, 0.93)
    estimator = wrap(model(class_weight="balanced"))
    coreset = CoresetClassifier(estimator, n_nodes=80).fit(X, rare)
    full = estimator.fit(X, rare).decision_function(X)
    assert np.std(coreset.decision_function(X) - full) < 0.15 * full.std()
    assert abs(np.mean(coreset.decision_function(X) - full)) < 0.15 * full.std()
    assert_allclose(coreset.sample_weight_.sum(), 400)


def test_balancing_inside_a_wrapper_gets_a_warning():
    search = GridSearchCV(SVC(class_weight="balanced"), {}, cv=2)
    with pytest.warns(UserWarning, match="estimator__class_weight may count"):
        CoresetClassifier(search, n_nodes=20).fit(X, y > 20)
