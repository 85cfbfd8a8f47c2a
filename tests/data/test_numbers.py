from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skherd._data import as_numbers, take_rows
from skherd._validation import check_weights

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
GAPPED = [[1.0, 2.0], [np.nan, 4.0]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_nulls_of_every_numeric_type_are_nan(library):
    columns = {
        "whole": [1, None],
        "real": [None, 2.5],
        "flag": [True, None],
        "money": [Decimal("1.25"), None],
        "empty": [None, None],
    }
    expected = [[1, np.nan, 1, 1.25, np.nan], [np.nan, 2.5, np.nan, np.nan, np.nan]]
    numbers = as_numbers(library(columns))
    assert numbers.dtype == np.float64
    assert_array_equal(numbers, expected)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame([[1, 2], [pd.NA, 4]], columns=[0, 0]),
        pd.DataFrame(GAPPED, dtype="Float64"),
        pd.DataFrame(GAPPED).astype("Int64"),
        pd.DataFrame(GAPPED, dtype="float64[pyarrow]"),
        pd.DataFrame(GAPPED, dtype="category"),
        pd.DataFrame({("a", 1): ["1", None], ("a", 2): [2, 4]}),
        pd.DataFrame({"sparse": [1, pd.NA], "dense": [2, 4]}),
        [[1, 2], [pd.NA, 4]],
        np.ma.masked_equal([[1, 2], [-9, 4]], -9),
        list(np.ma.masked_equal([[1, 2], [-9, 4]], -9)),
    ],
)
def test_every_kind_of_gap_is_nan(table):
    numbers = as_numbers(table)
    assert type(numbers) is np.ndarray
    assert_array_equal(numbers, GAPPED)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "cell", [date(2025, 1, 1), datetime(2025, 1, 1), timedelta(1), "text", [1, 2]]
)
def test_a_column_that_holds_no_numbers_is_named(library, cell):
    with pytest.raises(ValueError, match="Column 'odd' of F"):
        as_numbers(library({"load": [1.0, 2.0], "odd": [cell, cell]}), "F")


def test_bare_times_are_read_as_counts_with_a_warning():
    with pytest.warns(UserWarning, match="y holds timedelta64"):
        numbers = as_numbers(np.array([3, "NaT"], dtype="m8[s]"), "y")
    assert_array_equal(numbers, [3, np.nan])


def test_what_needs_no_conversion_is_not_copied():
    eye = sparse.eye_array(2)
    sparse_frame = pd.DataFrame.sparse.from_spmatrix(eye)
    for table in np.ones((2, 2)), np.ones((2, 2), np.float32), eye, sparse_frame:
        assert as_numbers(table) is table
    assert as_numbers(pl.DataFrame(np.ones((2, 2), np.float32))).dtype == np.float32


@pytest.mark.parametrize(
    "weights",
    [
        np.ma.masked_equal([1, 9], 9),
        pd.Series([1, pd.NA]),
        pa.chunked_array([[1, None]]),
    ],
)
def test_a_missing_weight_is_refused(weights):
    with pytest.raises(ValueError, match="entry 1 is nan"):
        check_weights("sample_weight", weights, 2)


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_are_taken_by_position_and_keep_their_type(library):
    frame = library({"a": [10, 20, 30], "b": list("xyz")})
    taken = take_rows(frame, np.array([2, 0, 2]))
    assert type(taken) is type(frame)
    assert np.asarray(taken["a"]).tolist() == [30, 10, 30]
    assert np.asarray(take_rows(frame["a"], np.array([1]))).tolist() == [20]
