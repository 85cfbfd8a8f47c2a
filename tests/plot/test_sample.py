import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skherd import compress
from skherd.plot import plot_sample

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "price_$_in_$": np.where(RNG.random(200) < 0.1, np.nan, RNG.normal(size=200)),
        "town": RNG.choice([*"aaaabcdefghij", "$_x_$", "$_x_$"], 200),
        "day": pd.date_range("2025-01-01", periods=200),
        "constant": 1.0,
    }
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_panels_show_the_table_and_the_weighted_sample():
    sample = compress(TABLE, 15)
    figure = plot_sample(sample, TABLE)
    figure.canvas.draw()
    numbers, levels, *_ = figure.axes
    assert [ax.get_title().split(":")[0] for ax in figure.axes] == list(TABLE)
    chosen = np.bincount(sample.indices, sample.weights, 200)
    values = TABLE["price_$_in_$"].to_numpy()
    for line, weights in zip(numbers.lines, [np.ones(200), chosen], strict=True):
        x, heights = line.get_xydata()[1:].T
        below = (values <= x[:, None]) @ weights
        assert_allclose(heights, below / weights[~np.isnan(values)].sum())
    is_first = TABLE["town"] == levels.get_yticklabels()[0].get_text()
    for bars, weights in zip(
        levels.containers, [np.full(200, 0.005), chosen], strict=True
    ):
        assert bars[0].get_width() == pytest.approx(weights @ is_first)
        assert sum(bar.get_width() for bar in bars) == pytest.approx(1)


def test_columns_can_be_chosen_and_a_wide_table_shows_its_worst():
    sample = compress(TABLE, 15)
    assert len(plot_sample(sample, TABLE, columns=["day"]).axes) == 1
    with pytest.raises(ValueError, match="columns must list"):
        plot_sample(sample, TABLE, columns=["night"])
    wide = np.c_[np.zeros((50, 24)), RNG.normal(size=50)]
    axes = plot_sample(compress(wide, 5), wide).axes
    assert len(axes) == 24
    assert axes[-1].get_title().startswith("24:")
