from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator

from skherd._data import (
    by_label,
    check_columns,
    fitted_labels,
    warn_if_backwards,
    warn_if_misaligned,
)

pytestmark = pytest.mark.filterwarnings("error")
HOURS = pd.date_range("2025-02-01", periods=4, freq="25h")


def recorded(X):
    model = BaseEstimator()
    check_columns(model, X, reset=True)
    return model


@pytest.mark.parametrize(
    "labels",
    [["a", "b"], [407, 512], [0, 1], [("a", 1), ("a", 2)], ["a", 7], HOURS[:2]],
)
def test_swapped_columns_are_refused_whatever_their_labels(labels):
    frame = pd.DataFrame([[1.0, 2.0]], columns=labels)
    model = recorded(frame)
    check_columns(model, frame, reset=False)
    assert fitted_labels(model) == [str(label) for label in labels]
    with pytest.raises(ValueError, match="order"):
        check_columns(model, frame.iloc[:, ::-1], reset=False)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_swapped_columns_are_refused_in_every_library(library):
    model = recorded(library({"a": [1], "b": [2]}))
    assert model.n_features_in_ == 2
    with pytest.raises(ValueError, match="order"):
        check_columns(model, library({"b": [2], "a": [1]}), reset=False)


def test_unrelated_labels_warn_and_a_new_fit_forgets():
    model = recorded(pd.DataFrame({407: [1], 512: [2]}))
    with pytest.raises(ValueError, match="999"):
        check_columns(model, pd.DataFrame({407: [1], 999: [2]}), reset=False)
    with pytest.warns(UserWarning, match="by position"):
        check_columns(model, pd.DataFrame([[1, 2]]), reset=False)
    check_columns(model, np.ones((1, 2)), reset=True)
    assert fitted_labels(model) is None


def test_values_follow_their_labels():
    for kind in dict, pd.Series:
        assert by_label(kind({512: 1, 407: 3}), "prior", [407, 512]) == [3, 1]
        assert by_label(kind({"x1": 1, "x0": 3}), "prior", [4, 5], ["x0", "x1"]) == [
            3,
            1,
        ]
        with pytest.raises(ValueError, match="prior must name"):
            by_label(kind({512: 1, 999: 3}), "prior", [407, 512])
    assert list(by_label(pd.Series([1, 3]), "prior", ["a", "b"])) == [1, 3]
    with pytest.warns(UserWarning, match="by position"):
        assert list(by_label(pd.Series({7: 1, 5: 3}), "prior", ["a", "b"])) == [1, 3]


def test_only_the_same_index_in_another_order_warns():
    X, y = pd.DataFrame({"a": range(4)}, HOURS), pd.Series(range(4), HOURS)
    warn_if_misaligned(X, y=y, other=y.reset_index(drop=True), plain=np.ones(4))
    with pytest.warns(UserWarning, match="^weight has the same index"):
        warn_if_misaligned(X, y=y, weight=y[::-1])


@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        HOURS.tz_localize("Asia/Tokyo"),
        HOURS.to_period("D"),
        HOURS.date,
        HOURS.to_numpy(),
        HOURS.strftime("%Y-%m-%d"),
        pd.MultiIndex.from_arrays([list("aabb"), HOURS]),
        pl.Series([date(2025, 1, day) for day in (1, 2, 3, 4)]),
    ],
    ids=lambda times: type(times).__name__,
)
def test_times_that_go_back_warn_within_a_call_and_between_calls(times):
    last = warn_if_backwards(times, "blocks")
    assert warn_if_backwards(times[3:], "blocks", last) == last
    with pytest.warns(UserWarning, match="in blocks at row 2"):
        warn_if_backwards(times[[0, 2, 1, 3]], "blocks")
    with pytest.warns(UserWarning, match="at row 0"):
        warn_if_backwards(times[2:], "blocks", last)


def test_labels_that_are_no_times_may_come_in_any_order():
    for labels in [3, 1, 2], ["tue", "mon"], pd.Index([2, 1]), None:
        assert warn_if_backwards(labels, "blocks") is None
