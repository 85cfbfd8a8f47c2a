"""Members that need their data adapted, and members that cannot be trusted."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from xgboost import XGBClassifier

from skherd import MirrorDescentAggregator, MirrorDescentClassifier
from skherd.aggregation import RunningDiscriminant, RunningRidge

X = np.random.default_rng(0).normal(size=(150, 3))
Y = X @ [3.0, 2.0, 1.0]
CODES = np.digitize(X[:, 0], [-0.5, 0.5])
BOOST = XGBClassifier(n_estimators=3, n_jobs=1)


class Reader(ClassifierMixin, BaseEstimator):
    """Gives the first two columns of X as the probabilities of classes 0 and 1."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return X[:, :2]


class Silent(Ridge):
    def predict(self, X):
        return np.full(len(X), np.nan)


class CodesOnly(GaussianNB):
    def partial_fit(self, X, y, classes=None):
        if y.dtype.kind != "i":
            raise ValueError("labels must be 0, 1, ...")
        return super().partial_fit(X, y, classes)


@pytest.mark.parametrize("labels", [[1, 2, 3], ["bronze", "gold", "silver"]])
def test_xgboost_takes_any_labels_while_other_members_get_the_users(labels):
    def fitted(names):
        always = DummyClassifier(strategy="constant", constant=names[1])
        members = [("boost", BOOST), ("always", always)]
        return MirrorDescentClassifier(members, cv=2).fit(X, np.array(names)[CODES])

    model = pickle.loads(pickle.dumps(fitted(labels)))
    assert_allclose(model.predict_proba(X), fitted([0, 1, 2]).predict_proba(X))
    assert model.named_estimators_.always.classes_.tolist() == labels
    assert model.score(X, np.array(labels)[CODES]) > 0.95
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-14)


def test_xgboost_in_a_fold_that_lacks_a_class():
    order = np.argsort(CODES, kind="stable")
    rows, codes = X[order], CODES[order]
    folds = [(np.flatnonzero(codes > 0), np.arange(150))]
    model = MirrorDescentClassifier([("boost", BOOST)], cv=folds, store_history=True)
    given = model.fit(rows, codes).history_.forecasts[:, 0]
    alone = clone(BOOST).fit(rows[codes > 0], codes[codes > 0] - 1).predict_proba(rows)
    assert given[codes == 0].max() < 1e-15
    assert_allclose(given[codes == 2], alone[codes == 2, 1], rtol=1e-6)


def test_a_member_that_wants_codes_keeps_learning():
    def streamed(member):
        model = MirrorDescentClassifier([("bayes", member)], batch_size=50)
        return model.partial_fit_predict(X, names[CODES], classes=names)

    names = np.array(["a", "b", "c"])
    assert_allclose(streamed(CodesOnly()), streamed(GaussianNB()))


def test_labels_are_not_recoded_under_a_parameter_that_names_them():
    member = DummyClassifier(strategy="constant", constant=0)
    with pytest.raises(ValueError, match=r"'zero'.*constant"):
        MirrorDescentClassifier([("zero", member)]).fit(X, CODES + 1)


def test_scores_are_no_probabilities():
    with pytest.raises(ValueError, match=r"'raw'.*no probability"):
        MirrorDescentClassifier([("raw", Reader())]).fit(X, (Y > 0) * 1)


@pytest.mark.parametrize("row", [[np.nan, 0.3], [np.nan, np.nan], [0.0, 0.0]])
def test_a_member_without_probabilities_for_a_row_sleeps_for_every_class(row):
    known = np.array([[0.2, 0.8]] * 3)
    even = DummyClassifier().fit(known, [0, 1, 2])
    members = [
        ("reader", FrozenEstimator(Reader().fit(known, None))),
        ("even", FrozenEstimator(even)),
    ]
    model = MirrorDescentClassifier(members, store_history=True)
    issued = model.partial_fit_predict(
        np.array([row] * 3), [0, 1, 2], classes=[0, 1, 2]
    )
    assert np.isnan(model.history_.forecasts[:, 0]).all()
    assert_allclose(issued, 1 / 3)


@pytest.mark.parametrize("solver", ["batch", "online"])
def test_a_member_that_is_always_nan_is_named(solver):
    members = [("sound", Ridge()), ("silent", Silent())]
    with pytest.raises(ValueError, match="'silent' predicts NaN"):
        MirrorDescentAggregator(members, solver=solver).fit(X, Y)
    left_out = MirrorDescentAggregator(members, solver=solver, prior=[1, 0]).fit(X, Y)
    assert_array_equal(left_out.weights_, [1, 0])


@pytest.mark.filterwarnings("ignore:.*has no partial_fit")
def test_a_stream_warns_of_a_member_that_is_always_nan():
    model = MirrorDescentAggregator([("sound", RunningRidge()), ("silent", Silent())])
    model.partial_fit(X, Y)
    with pytest.warns(UserWarning, match="'silent' has predicted NaN"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize("weight", [None, np.arange(150) % 3])
def test_a_precomputed_kernel_gives_what_the_kernel_does(weight):
    def team(**kernel):
        members = [(f"ridge{a}", KernelRidge(a, **kernel)) for a in (0.1, 3)]
        return MirrorDescentAggregator(members, cv=3)

    gram = rbf_kernel(X, gamma=0.2)
    given, named = team(kernel="precomputed"), team(kernel="rbf", gamma=0.2)
    expected = named.fit(X, Y, weight).predict(X[:9])
    assert_allclose(given.fit(gram, Y, weight).predict(gram[:9]), expected, atol=1e-6)
    assert_allclose(
        cross_val_predict(given, gram, Y, cv=2),
        cross_val_predict(named, X, Y, cv=2),
        atol=1e-6,
    )
    with pytest.raises(ValueError, match="square"):
        given.fit(gram[:, :100], Y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_frozen_transformer_stays_as_it_is(method):
    scaler = StandardScaler().fit(10 * X + 5)
    member = make_pipeline(FrozenEstimator(scaler), RunningRidge())
    model = getattr(MirrorDescentAggregator([("m", member)]), method)(
        X, Y, np.ones(150)
    )
    assert_allclose(model.estimators_[0][0].mean_, 10 * X.mean(axis=0) + 5)
    assert_allclose(model.predict(X), RunningRidge().fit(X, Y).predict(X))


def test_nan_is_allowed_if_every_member_allows_it():
    trees = ("trees", HistGradientBoostingRegressor())
    assert get_tags(MirrorDescentAggregator([trees])).input_tags.allow_nan
    mixed = MirrorDescentAggregator([trees, ("ridge", Ridge())])
    assert not get_tags(mixed).input_tags.allow_nan


def test_prefit_points_to_frozen_estimators():
    with pytest.raises(ValueError, match="FrozenEstimator"):
        MirrorDescentAggregator([("old", Ridge().fit(X, Y))], cv="prefit").fit(X, Y)


@pytest.mark.parametrize(
    "wrap",
    [lambda m: GridSearchCV(m, {}, cv=2), lambda m: VotingRegressor([("only", m)])],
)
def test_weights_reach_a_pipeline_inside_a_wrapper(wrap):
    weight, pipe = np.exp(X[:, 0]), make_pipeline(StandardScaler(), Ridge(50))
    model = MirrorDescentAggregator([("wrapped", wrap(pipe))], cv=2).fit(X, Y, weight)
    expected = pipe.fit(X, Y, ridge__sample_weight=weight).predict(X)
    assert_allclose(model.predict(X), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*has diverged")
@pytest.mark.parametrize(
    "model",
    [
        MirrorDescentClassifier(),
        MirrorDescentClassifier([("bayes", GaussianNB()), ("a", LogisticRegression())]),
        MirrorDescentAggregator(),
        RunningDiscriminant(),
        RunningRidge(),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 10])
def test_a_cell_that_overflows_a_member_changes_nothing(model, n_rows):
    model = clone(model).fit(X, CODES)
    before = pickle.dumps(model)
    rows = X[:n_rows].copy()
    rows[0, 0] = 1e160
    with pytest.raises(ValueError, match="overflow"):
        model.partial_fit(rows, CODES[:n_rows])
    assert pickle.dumps(model) == before


def test_repeated_folds_do_not_shrink_a_frozen_members_forecasts():
    exact = Ridge(1e-9).fit(X, Y)
    members = [("exact", FrozenEstimator(exact)), ("blunt", Ridge(100))]
    folds = RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)
    model = MirrorDescentAggregator(members, cv=folds, store_history=True).fit(X, Y)
    assert_allclose(model.history_.forecasts[:, 0], exact.predict(X))
    assert model.weights_[0] > 0.99


def test_a_masked_cell_reaches_the_members_as_nan():
    masked = np.ma.masked_greater(X, 1.5)
    model = MirrorDescentAggregator(
        [("trees", HistGradientBoostingRegressor(max_iter=3))], cv=2
    )
    expected = clone(model).fit(masked.filled(np.nan), Y).predict(masked.filled(np.nan))
    assert_allclose(model.fit(masked, Y).predict(masked), expected)
    for refusing in MirrorDescentAggregator(), RunningRidge():
        with pytest.raises(ValueError, match="NaN"):
            refusing.fit(masked, Y)
    with pytest.raises(ValueError, match="row 0"):
        MirrorDescentClassifier().fit(X, np.ma.array(list("ab" * 75), mask=Y[0] == Y))


@pytest.mark.parametrize(
    "model", [MirrorDescentAggregator([("ridge", Ridge())]), RunningRidge()]
)
def test_labels_of_columns_and_rows_are_checked(model):
    frame = pd.DataFrame(X, columns=[7, 8, 9])
    with pytest.raises(ValueError, match="order"):
        model.fit(frame, Y).predict(frame[[8, 7, 9]])
    with pytest.warns(UserWarning, match="y has the same index"):
        model.fit(frame, pd.Series(Y)[::-1])


@pytest.mark.filterwarnings("error")
def test_time_going_backwards_warns_only_where_order_matters():
    backwards = pd.DataFrame(X, pd.date_range("2025-01-01", periods=150))[::-1]
    MirrorDescentAggregator(cv=KFold(2)).fit(backwards, Y)
    for options in {"solver": "online"}, {"cv": TimeSeriesSplit(2)}:
        with pytest.warns(UserWarning, match="backwards"):
            MirrorDescentAggregator(**options).fit(backwards, Y)
    stream = MirrorDescentAggregator().partial_fit(backwards[:1], Y[:1])
    with pytest.warns(UserWarning, match="backwards"):
        stream.partial_fit(backwards[1:2], Y[1:2])


def test_progress_is_no_error_on_a_backend_without_generators():
    with joblib.parallel_config(backend="multiprocessing"):
        model = MirrorDescentAggregator(verbose=True).fit(X, Y)
    assert_allclose(model.weights_, MirrorDescentAggregator().fit(X, Y).weights_)
