import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skherd.aggregation import RunningDiscriminant, RunningRidge

X, Y = load_wine(return_X_y=True)
MODELS = [(RunningRidge(), "predict"), (RunningDiscriminant(), "predict_proba")]


def test_ridge_is_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    peer = make_pipeline(StandardScaler(), Ridge(0.3 * len(y))).fit(X, y)
    assert_allclose(RunningRidge(0.3).fit(X, y).predict(X), peer.predict(X))


def test_the_discriminant_is_scikit_learns():
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, Y).predict_proba(X)
    assert_allclose(
        RunningDiscriminant(1e-12).fit(X, Y).predict_proba(X), peer, atol=1e-8
    )


@pytest.mark.parametrize(("model", "method"), MODELS)
def test_a_sorted_stream_far_from_the_origin_equals_the_batch(model, method):
    moved, stream = np.c_[X + 1e6, np.full(len(X), 0.1)], clone(model)
    options = {"classes": [0, 1, 2]} if method == "predict_proba" else {}
    for rows in np.split(np.arange(len(X)), [1, 2, 70]):
        stream.partial_fit(moved[rows], Y[rows], **options)
        assert np.isfinite(getattr(stream, method)(moved)).all()
    expected = getattr(clone(model).fit(X, Y), method)(X)
    assert_allclose(getattr(stream, method)(moved), expected, atol=1e-6)


@pytest.mark.parametrize(("model", "method"), MODELS)
def test_a_constant_column_gets_no_coefficient_from_many_rows(model, method):
    signal, noise = np.random.default_rng(0).normal(size=(2, 500_000))
    rows = np.c_[signal, np.full(len(signal), 0.1)]
    assert not clone(model).fit(rows, 1 * (signal + noise > 1)).coef_[..., 1].any()


@pytest.mark.parametrize("kind", [RunningRidge, RunningDiscriminant])
def test_shrinkage_must_be_positive(kind):
    with pytest.raises(ValueError, match="shrinkage"):
        kind(0).fit(X, Y)
