import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skherd import ForecastAggregator

N_ROWS = 6000
rng = np.random.default_rng(0)
F = rng.normal(size=(N_ROWS, 3)) * 0.01
NOISE = rng.normal(size=N_ROWS)


def bounds_for(y, levels=0.9, forecasts=F, **settings):
    model = ForecastAggregator(**settings)
    return model.partial_fit_predict(forecasts, y, return_interval=levels)[1]


def is_covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def width(bounds):
    return bounds[:, 1] - bounds[:, 0]


@pytest.mark.parametrize("late", [{}, {"block_size": 24, "delay": 12}], ids=str)
@pytest.mark.parametrize(
    "law", [stats.norm(), stats.expon(), stats.t(3)], ids=lambda law: law.dist.name
)
def test_the_bounds_are_the_errors_quantiles(law, late):
    y, levels = law.rvs(N_ROWS, random_state=1), np.array([0.5, 0.9])
    bounds = bounds_for(y, levels, **late)[2000:]
    for k, level in enumerate(levels):
        assert is_covered(bounds[:, k], y[2000:]).mean() == pytest.approx(
            level, abs=0.04
        )
        shares = law.cdf(np.median(bounds[:, k], axis=0))
        assert_allclose(shares, [0.5 - level / 2, 0.5 + level / 2], atol=0.03)


def test_each_lead_gets_its_own_width():
    is_far = np.arange(N_ROWS) % 10 >= 5
    y = NOISE * np.where(is_far, 4, 1)
    bounds, later = bounds_for(y, block_size=10), np.arange(N_ROWS) > 3000
    for rows in is_far & later, ~is_far & later:
        assert is_covered(bounds, y)[rows].mean() == pytest.approx(0.9, abs=0.04)


def test_experts_who_disagree_widen_the_interval():
    model = ForecastAggregator().fit(F, NOISE)
    calm, tense = width(model.predict([F[0], 10 * F[0]], return_interval=0.9)[1])
    assert tense > 1.5 * calm


@pytest.mark.parametrize("settings", [{}, {"block_size": 24}], ids=str)
def test_one_wild_outcome_hardly_widens_them(settings):
    wild = np.where(np.arange(N_ROWS) == 3000, 1e9, NOISE)
    ratios = (
        width(bounds_for(wild, **settings))[99:]
        / width(bounds_for(NOISE, **settings))[99:]
    )
    assert ratios.max() < 1.9
    assert ratios[3100:].max() < 1.15


def test_errors_that_really_grow_are_soon_covered():
    y = NOISE * np.where(np.arange(N_ROWS) < 3000, 1, 300)
    assert is_covered(bounds_for(y), y)[3030:3300].mean() > 0.85


@pytest.mark.compiled
def test_bounds_are_infinite_at_first_then_nested_and_any_level_may_be_asked():
    model = ForecastAggregator(block_size=5)
    bounds = model.partial_fit_predict(F[:60], NOISE[:60], return_interval=[0.9, 0.2])[
        1
    ]
    assert_array_equal(bounds[:5], np.tile([-np.inf, np.inf], (5, 2, 1)))
    assert np.isfinite(bounds[5:]).all()
    assert (np.diff(bounds[5:].reshape(-1, 4)[:, [0, 2, 3, 1]]) > 0).all()
    unasked = ForecastAggregator(block_size=5).fit(F[:55], NOISE[:55])
    assert_allclose(unasked.predict(F[55:60], return_interval=0.2)[1], bounds[55:, 1])


def test_perfect_forecasts_get_no_width():
    y = 5 + NOISE[:50]
    assert_allclose(bounds_for(y, forecasts=np.c_[y, y])[2:], np.c_[y, y][2:])


@pytest.mark.parametrize("bad", [True, 90, 0, "0.9", [], [0.5, 1.0], [[0.5]]], ids=repr)
def test_a_bad_level_is_named(bad):
    with pytest.raises(ValueError, match="return_interval"):
        bounds_for(NOISE, bad)


def test_a_run_of_outliers_widens_them_quicker_than_lone_ones():
    rows, widths = np.arange(300), []
    for outliers in (rows >= 294), (rows >= 288) & (rows % 2 == 1):
        model = ForecastAggregator(rule="boa").fit(
            F[:300], NOISE[:300] + 1e4 * outliers
        )
        widths.append(width(model.predict(F[:1], return_interval=0.9)[1]))
    assert widths[0] > 10 * widths[1]


def test_the_shape_of_old_errors_is_forgotten():
    y = np.abs(np.tile(NOISE, 3)) * np.where(np.arange(3 * N_ROWS) < N_ROWS, -1, 1)
    assert bounds_for(y, forecasts=np.tile(F, (3, 1)))[-1, 0] > -0.1
