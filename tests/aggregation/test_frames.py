"""What ForecastAggregator reads from frames and their labels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from skherd import ForecastAggregator

pytestmark = pytest.mark.filterwarnings("error")
Y = np.arange(6.0)
HOURS = pd.date_range("2025-02-01", periods=6, freq="h")


@pytest.mark.parametrize("labels", [[407, 512], [0, 1], [("a", 1), ("a", 2)], ["a", 7]])
def test_labels_of_any_type_fix_the_order_and_place_the_prior(labels):
    table = pd.DataFrame(np.c_[Y, Y + 4], columns=labels)
    prior = {labels[1]: 1, labels[0]: 3}
    for given in prior, pd.Series(prior):
        model = ForecastAggregator(prior=given)
        assert model.partial_fit_predict(table, Y)[0] == pytest.approx(1)
    with pytest.raises(ValueError, match="order"):
        pickle.loads(pickle.dumps(model)).predict(table.iloc[:, ::-1])


def test_an_arrays_names_still_serve_numbered_columns():
    model = ForecastAggregator(prior={"x1": 1, "x0": 3})
    issued = model.partial_fit_predict(pd.DataFrame({5: Y, 6: Y + 4}), Y)
    assert issued[0] == pytest.approx(1)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_nulls_sleep_and_a_time_is_no_expert(library):
    table = library({"house": [1.0, 2.0], "vendor": [None, 4]})
    assert ForecastAggregator().partial_fit_predict(table, [1, 2])[0] == 1
    with pytest.raises(ValueError, match="'stamp'"):
        ForecastAggregator().fit(library({"a": Y, "stamp": HOURS.to_numpy()}), Y)


def test_an_outcome_of_pandas_na_is_a_missing_reading():
    model = ForecastAggregator().partial_fit([[1.0], [2.0]], [pd.NA, 3], [0, 1])
    assert_allclose(model.loss_, 1)


def test_a_shuffled_y_warns():
    with pytest.warns(UserWarning, match="y has the same index"):
        ForecastAggregator().fit(pd.DataFrame(Y, HOURS), pd.Series(Y, HOURS)[::-1])


def test_time_going_backwards_warns_until_a_new_fit():
    table = pd.DataFrame(Y, HOURS)
    model = pickle.loads(pickle.dumps(ForecastAggregator().fit(table[3:], Y[3:])))
    with pytest.warns(UserWarning, match="the index of X at row 0"):
        model.partial_fit(table[:3], Y[:3])
    model.fit(table, Y)
    with pytest.warns(UserWarning, match="blocks at row 3"):
        model.fit(Y[:, None], Y, blocks=np.tile(HOURS[:3], 2))


def test_a_masked_block_has_no_label():
    with pytest.raises(ValueError, match="no label for row 2"):
        ForecastAggregator().fit(Y[:, None], Y, blocks=np.ma.masked_equal(Y, 2))
