import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skherd import ForecastAggregator, MirrorDescentClassifier
from skherd.metrics import hindsight, prequential_scorer
from skherd.mirror import FixedShare

RNG = np.random.default_rng(0)
Y = 5 + RNG.normal(size=120)
F = Y[:, None] + RNG.normal(size=(120, 3)) * [0.5, 0.8, 1] + [0.3, -0.4, 0]
WEIGHT = RNG.integers(4, size=120)
LOSSES = [
    ({"loss": "squared_error"}, metrics.mean_squared_error),
    ({"loss": "absolute_error"}, metrics.mean_absolute_error),
    ({"loss": "absolute_percentage_error"}, metrics.mean_absolute_percentage_error),
    (
        {"loss": "quantile", "quantile": 0.9},
        lambda *pair, **options: metrics.mean_pinball_loss(*pair, alpha=0.9, **options),
    ),
]
every_loss = pytest.mark.parametrize(
    ("loss", "metric"), LOSSES, ids=[loss["loss"] for loss, _ in LOSSES]
)


@pytest.mark.compiled
@every_loss
def test_hindsight_against_a_grid(loss, metric):
    def score(weights):
        mixed = F @ np.reshape(weights, (3, -1))
        truth = np.broadcast_to(Y[:, None], mixed.shape)
        return metric(
            truth, mixed, sample_weight=WEIGHT, multioutput="raw_values"
        ).min()

    found = hindsight(Y, F, sample_weight=WEIGHT, **loss)
    grid = [(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]
    assert found.uniform_loss == pytest.approx(score(np.full(3, 1 / 3)))
    assert found.best_expert_loss == pytest.approx(score(np.eye(3)))
    assert found.best_convex_loss == pytest.approx(score(found.weights))
    assert 0.99 < found.best_convex_loss / score(np.transpose(grid) / 100) <= 1
    assert found.weights.min() >= 0
    assert found.weights.sum() == pytest.approx(1)


@every_loss
def test_hindsight_in_any_units_and_beside_a_wild_expert(loss, metric):
    plain = hindsight(Y, F, **loss)
    for unit in (1e-12, 1e12):
        scaled = hindsight(unit * Y, unit * F[:, ::-1], **loss)
        assert_allclose(scaled.weights[::-1], plain.weights, atol=1e-7)
    wild = hindsight(Y, np.c_[F, 1e6 * F[:, 0]], **loss)
    assert wild.best_convex_loss <= plain.best_convex_loss * (1 + 1e-9)


@every_loss
def test_hindsight_on_degenerate_tables(loss, metric):
    for table in (np.c_[Y, Y], np.c_[F, Y], np.c_[Y + 1, Y - 2], Y[:, None]):
        assert hindsight(Y, table, **loss).best_convex_loss < 1e-12
    assert hindsight([2], [[1, 3, 7]], **loss).best_convex_loss < 1e-12


@pytest.mark.parametrize("loss", [LOSSES[1][0], LOSSES[3][0]], ids=str)
def test_a_robust_loss_ignores_how_wild_a_reading_is(loss):
    mild, wild = (np.r_[reading, Y[1:]] for reading in (20.0, 9.97e36))
    assert_allclose(
        hindsight(wild, F, **loss).weights, hindsight(mild, F, **loss).weights
    )


@every_loss
@pytest.mark.parametrize("seed", [0, 11])
def test_hindsight_where_errors_of_many_sizes_all_but_cancel(loss, metric, seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 40))
    errors *= 10.0 ** rng.integers(-3, 6, size=40)
    errors += rng.normal(scale=1e-9, size=(40, 40))
    found = hindsight(Y[:40], Y[:40, None] + errors, **loss)
    assert found.best_convex_loss < 1e-3 * found.best_expert_loss


def test_hindsight_names_a_sleeper_unless_its_row_is_left_out():
    frame = pd.DataFrame(F).astype("Float64")
    frame.iloc[7, 1] = pd.NA
    with pytest.raises(ValueError, match="row 7"):
        hindsight(Y, frame)
    kept = np.arange(120) != 7
    found = hindsight(Y, frame, sample_weight=kept)
    assert_allclose(found.weights, hindsight(Y[kept], F[kept]).weights)
    with pytest.raises(ValueError, match="y_true has 3 rows"):
        hindsight(Y[:3], F)


@every_loss
def test_the_scorer_continues_a_copy_of_the_stream(loss, metric):
    issued = ForecastAggregator(delay=3, **loss).partial_fit_predict(F, Y)
    model = ForecastAggregator(delay=3, **loss).fit(F[:50], Y[:50])
    before = pickle.dumps(model)
    score = prequential_scorer(model, F[50:], Y[50:])
    assert score == pytest.approx(-metric(Y[50:], issued[50:]))
    assert pickle.dumps(model) == before


def test_the_scorer_takes_a_pipeline_that_ends_in_a_classifier():
    X, y = make_classification(200, flip_y=0.2, random_state=0)
    pipeline = make_pipeline(StandardScaler(), MirrorDescentClassifier(batch_size=20))
    before = pickle.dumps(pipeline.fit(X[:100], y[:100]))
    score = prequential_scorer(pipeline, X[100:], y[100:])
    assert pickle.dumps(pipeline) == before
    issued = pipeline[-1].partial_fit_predict(pipeline[0].transform(X[100:]), y[100:])
    assert score == pytest.approx(-metrics.log_loss(y[100:], issued))


def test_a_search_finds_that_sharing_suits_a_switching_stream():
    forecasts = np.tile([0.0, 1.0], (600, 1))
    search = GridSearchCV(
        ForecastAggregator(rule=FixedShare(2.0)),
        {"rule__share": [0.0, 0.05, 1.0]},
        scoring=prequential_scorer,
        cv=TimeSeriesSplit(3),
    ).fit(forecasts, np.where(np.arange(600) // 50 % 2, 1.5, -0.5))
    assert search.best_params_ == {"rule__share": 0.05}


def test_the_scorer_refuses_what_it_cannot_score():
    with pytest.raises(TypeError, match="aggregators"):
        prequential_scorer(Ridge().fit(F, Y), F, Y)
    with pytest.raises(ValueError, match="sample_weight"):
        prequential_scorer(ForecastAggregator().fit(F, Y), F, Y, np.zeros(120))


def test_the_scorer_does_not_turn_blocks_into_prompt_feedback():
    days = np.arange(120) // 23
    issued = ForecastAggregator().partial_fit_predict(F, Y, blocks=days)
    model = ForecastAggregator().fit(F[:50], Y[:50], blocks=days[:50])
    with pytest.raises(ValueError, match="fitted with blocks"):
        prequential_scorer(model, F[50:], Y[50:])
    score = prequential_scorer(model, F[50:], Y[50:], blocks=days[50:])
    assert score == pytest.approx(-metrics.mean_squared_error(Y[50:], issued[50:]))
