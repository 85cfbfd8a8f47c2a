import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skherd import ForecastAggregator, MirrorDescentClassifier
from skherd.plot import plot_losses, plot_weights

both_plots = pytest.mark.parametrize("plot", [plot_weights, plot_losses])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def fitted(n_rows, names):
    rng = np.random.default_rng(0)
    spread = np.linspace(0.2, 2, len(names))
    frame = pd.DataFrame(rng.normal(size=(n_rows, len(names))) * spread, columns=names)
    frame.iloc[3:9, 0] = np.nan
    return ForecastAggregator(store_history=True).fit(frame, np.zeros(n_rows))


def legend(ax):
    return {text.get_text() for text in ax.get_legend().get_texts()}


@both_plots
def test_it_draws_on_the_given_axes_with_the_users_names(plot):
    ax = pyplot.subplots()[1]
    assert plot(fitted(20, ["gam", "_private", "trees"]), ax=ax) is ax
    assert legend(ax) - {"mixture"} == {"gam", "_private", "trees"}


def test_the_bands_are_the_weights():
    model = fitted(20, list("abc"))
    bands = [band.get_paths()[0] for band in plot_weights(model).collections]
    weights = model.history_.weights
    middles = weights.cumsum(axis=1) - weights / 2
    for row, expert in np.argwhere(weights > 1e-3):
        assert bands[expert].contains_point((row + 0.5, middles[row, expert]))


def test_the_lines_are_cumulative_losses_above_the_mixtures():
    model = fitted(1000, list("abc"))
    history = model.history_
    excess = np.nancumsum(history.forecasts.T**2 - history.predictions**2, axis=1)
    for line, expected in zip(plot_losses(model).lines, excess, strict=False):
        assert_allclose(line.get_ydata()[1:], expected[line.get_xdata()[1:] - 1])


def test_a_wild_expert_does_not_flatten_the_rest():
    forecasts = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 1000]
    model = ForecastAggregator(prior=[1, 1, 0], store_history=True)
    ax = plot_losses(model.fit(forecasts, np.zeros(500)))
    assert 0.1 < ax.lines[1].get_ydata().max() / ax.get_ylim()[1] < 1


@both_plots
def test_a_crowd_is_cut_down_to_a_legend_that_fits(plot):
    ax = plot(fitted(5000, [f"model {i}" for i in range(50)]))
    assert {"model 0", "model 1", "36 others"} <= legend(ax)
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


@both_plots
def test_a_classifier_whose_first_rows_had_no_forecast(plot):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = MirrorDescentClassifier(batch_size=10, store_history=True)
    ax = plot(model.partial_fit(X, X[:, 0] > 0, classes=[False, True]))
    assert {"light", "medium", "strong"} <= legend(ax)
    assert np.isfinite(ax.dataLim.bounds).all()


@both_plots
def test_what_cannot_be_drawn_says_why(plot):
    with pytest.raises(NotFittedError):
        plot(ForecastAggregator(store_history=True))
    with pytest.raises(ValueError, match="store_history=True"):
        plot(ForecastAggregator().fit([[1, 2]], [1]))
    with pytest.raises(TypeError, match="aggregator"):
        plot([0.5, 0.5])
