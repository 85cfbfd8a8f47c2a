import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skherd import MirrorDescentClassifier

X, CODES = make_classification(180, 6, n_informative=4, n_classes=3, random_state=0)
CLASSES = np.array(["ant", "bee", "cat"])
Y = CLASSES[CODES]
TEAM = [
    ("line", LogisticRegression()),
    ("tree", DecisionTreeClassifier(random_state=0)),
]


def test_the_batch_fit_minimises_the_log_loss_out_of_fold():
    line, tree = (cross_val_predict(m, X, Y, method="predict_proba") for _, m in TEAM)
    best = minimize_scalar(
        lambda w: log_loss(Y, w * line + (1 - w) * tree), bounds=(0, 1)
    )
    model = MirrorDescentClassifier(TEAM).fit(X, Y)
    assert model.weights_[0] == pytest.approx(best.x, abs=1e-4)
    assert_allclose(model.member_losses_, [log_loss(Y, line), log_loss(Y, tree)])
    assert model.loss_ - best.fun <= model.regret_bound_
    members = [member.predict_proba(X) for member in model.estimators_]
    assert_allclose(model.predict_proba(X), np.tensordot(model.weights_, members, 1))
    assert_array_equal(model.predict(X), CLASSES[model.predict_proba(X).argmax(axis=1)])


def test_folds_that_lack_a_class_or_have_only_one():
    order = np.argsort(-CODES, kind="stable")
    X_sorted, y = X[order], Y[order]
    model = MirrorDescentClassifier(TEAM, cv=TimeSeriesSplit(3), store_history=True)
    forecasts = model.fit(X_sorted, y).history_.forecasts[:, 0]
    assert_allclose(forecasts[:45], y[45:90] == "cat", atol=1e-15)
    two_classes = LogisticRegression().fit(X_sorted[:90], y[:90])
    expected = two_classes.predict_proba(X_sorted[90:135])[:, 0] * (y[90:135] == "bee")
    assert_allclose(forecasts[45:90], expected, atol=1e-15)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("rule", ["auto", "dual_averaging", "adahedge", "mlpol", "boa"])
def test_a_stream_returns_the_probabilities_that_it_is_scored_on(rule):
    sgd = make_pipeline(StandardScaler(), SGDClassifier("log_loss", random_state=0))
    members = [("bayes", GaussianNB()), ("sgd", sgd)]
    model = MirrorDescentClassifier(members, rule=rule, batch_size=30)
    issued = model.partial_fit_predict(X, Y, classes=CLASSES[::-1])
    assert np.isnan(issued[:30]).all()
    assert_allclose(issued[30:].sum(axis=1), 1)
    assert model.loss_ == pytest.approx(log_loss(Y[30:], issued[30:]))
    assert model.loss_ < model.member_losses_.max()
    expected = model.predict_proba(X[:1])
    assert_allclose(model.partial_fit_predict(X[:1], Y[:1]), expected)


def test_a_frozen_member_may_know_more_classes_or_fewer():
    rows = Y != "ant"
    knows_all = FrozenEstimator(GaussianNB().fit(X, Y))
    knows_two = FrozenEstimator(GaussianNB().fit(X[rows], Y[rows]))
    wide = MirrorDescentClassifier([("all", knows_all), *TEAM]).fit(X[rows], Y[rows])
    assert_array_equal(wide.classes_, CLASSES)
    narrow = MirrorDescentClassifier([("two", knows_two)]).fit(X, Y)
    assert_allclose(
        narrow.predict_proba(X), np.c_[0 * CODES, knows_two.predict_proba(X)]
    )
    with pytest.raises(ValueError, match=r"'two' .* not among"):
        narrow.fit(X, CODES)


@pytest.mark.parametrize(
    "convert",
    [
        lambda known: np.where(known, CODES, np.nan),
        lambda known: [c if k else None for c, k in zip(CODES, known, strict=True)],
        lambda known: pd.Series(CODES, dtype="Int64").where(known),
        lambda known: pd.Series(Y, dtype="string").where(known),
        lambda known: pd.Series(Y, dtype="category").where(known),
        lambda known: pl.Series(np.where(known, Y, None).tolist()),
    ],
    ids=["nan", "none", "nullable", "string", "category", "polars"],
)
def test_missing_labels_need_weight_zero_and_then_teach_nothing(convert):
    known = np.arange(180) % 5 != 2
    model, clean = MirrorDescentClassifier(), MirrorDescentClassifier()
    with pytest.raises(ValueError, match="row 2"):
        model.fit(X, convert(known))
    classes = model.fit(X, convert(known), known).classes_
    model = MirrorDescentClassifier()
    for _ in range(2):
        model.partial_fit(X, convert(known), known, classes=classes)
        clean.partial_fit(X[known], Y[known], classes=CLASSES)
    assert_allclose(model.predict_proba(X), clean.predict_proba(X))


def test_a_streams_classes_are_fixed_by_its_first_call():
    model = MirrorDescentClassifier(batch_size=10)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, Y)
    before = pickle.dumps(model.partial_fit(X, Y, classes=CLASSES))
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, Y, classes=[*CLASSES, "dog"])
    with pytest.raises(ValueError, match="'dog' in row 37"):
        model.partial_fit(X, np.where(np.arange(180) == 37, "dog", Y))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("member", [LinearSVC(), SGDClassifier()], ids=repr)
def test_a_member_without_probabilities_is_named(member):
    with pytest.raises(ValueError, match=r"'margin' .*predict_proba"):
        MirrorDescentClassifier([("margin", member)]).fit(X, Y)
