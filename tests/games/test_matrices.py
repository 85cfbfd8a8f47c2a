"""The inputs that solve_game and pagerank have in common."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skherd.games import pagerank, solve_game

MATRIX = np.array([[0.0, 3, 1, 0], [2, 0, 0, 1], [0, 0, 0, 0], [1, 1, 0, 4]])
each_function = pytest.mark.parametrize(
    ("function", "name"), [(solve_game, "A"), (pagerank, "adjacency")]
)


def read_only(matrix):
    return np.broadcast_to(matrix, matrix.shape)


def untidy(matrix):
    """Return CSR with unsorted columns, and each entry, even a zero, in two parts."""
    n = len(matrix)
    parts = np.c_[matrix[:, ::-1] + 1, -np.ones((n, n))].ravel()
    columns = np.tile(np.arange(n)[::-1], 2 * n)
    return sparse.csr_array((parts, columns, 2 * n * np.arange(n + 1)))


def contents(matrix):
    """Return the entries, and how a sparse matrix stores them."""
    return pickle.dumps(matrix if sparse.issparse(matrix) else np.array(matrix))


CONTAINERS = {
    "list": np.ndarray.tolist,
    "uint8": partial(np.array, dtype=np.uint8),
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "pandas": pd.DataFrame,
    "nullable": partial(pd.DataFrame, dtype="Int64"),
    "polars": partial(pl.DataFrame, orient="row"),
    "csr": sparse.csr_array,
    "csc matrix": partial(sparse.csc_matrix, dtype=int),
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "untidy": untidy,
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("function", [solve_game, pagerank])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_result_and_is_untouched(function, container):
    matrix = CONTAINERS[container](MATRIX)
    before = contents(matrix)
    for options in {}, {"method": "sampled", "max_iter": 500, "random_state": 0}:
        expected = vars(function(MATRIX, **options))
        for field, value in vars(function(matrix, **options)).items():
            assert_allclose(value, expected[field], atol=1e-12)
    assert contents(matrix) == before


@each_function
@pytest.mark.parametrize("container", [np.array, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_entry_is_located(function, name, container, value):
    matrix = MATRIX.copy()
    matrix[3, 1] = value
    with pytest.raises(ValueError, match=rf"{name}\[3, 1\] is {value}"):
        function(container(matrix))


@each_function
@pytest.mark.parametrize(
    "matrix",
    [
        None,
        [1, 2],
        [[]],
        [[1, 2], [3]],
        [["a"]],
        np.ones((2, 2, 2)),
        np.eye(2) * 1j,
        sparse.coo_array(np.ones(2)),
        sparse.csr_array((0, 0)),
        {"a": ["b"]},
        pd.DataFrame([[1, None], [1, 1]], dtype="Int64"),
    ],
)
def test_what_is_no_real_matrix_is_named(function, name, matrix):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        function(matrix)


@pytest.mark.parametrize("function", [solve_game, pagerank])
@pytest.mark.parametrize(
    ("argument", "bad_values"),
    [
        ("method", ["exact", None]),
        ("tol", [-1, np.nan, None]),
        ("max_iter", [0, 1.5, True]),
        ("random_state", ["seed"]),
    ],
)
def test_a_bad_option_is_named(function, argument, bad_values):
    for value in bad_values:
        with pytest.raises(ValueError, match=argument):
            function(MATRIX, **{argument: value})


@pytest.mark.parametrize("solve", [solve_game, pagerank])
def test_a_missing_entry_is_named_whatever_marks_it(solve):
    for matrix in (
        np.ma.masked_equal([[1, 9], [2, 3]], 9),
        pd.DataFrame([[1, pd.NA], [2, 3]]),
        pa.table({"a": [1, 2], "b": [None, 3]}),
    ):
        with pytest.raises(ValueError, match=r"\[0, 1\] is nan"):
            solve(matrix)
    with pytest.raises(ValueError, match="Column 'day'"):
        solve(pa.table({"a": [1, 2], "day": np.arange(2).astype("M8[s]")}))


def test_an_arrow_tables_labels_are_compared_with_the_personalization():
    links = pa.table({"a": [0, 1], "b": [1, 0]})
    assert pagerank(links, personalization=pd.Series({"a": 1, "b": 0})).x[0] > 0.5
    with pytest.raises(ValueError, match="personalization"):
        pagerank(links, personalization=pd.Series({"b": 0, "a": 1}))
    with pytest.raises(ValueError, match="entry 1 is nan"):
        pagerank(links, personalization=np.ma.masked_equal([1, 9], 9))
