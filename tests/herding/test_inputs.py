"""Frames, labels and masks, wherever herding takes rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skherd import KernelHerdingSampler
from skherd.frank_wolfe import ConvexHull, Simplex, minimize
from skherd.plot import plot_convergence, plot_nodes
from skherd.quadrature import Empirical, NormalMixture, Stein, UniformBox, herd, mmd

X = np.random.default_rng(0).normal(size=(40, 2))
MASKED = np.ma.masked_equal(np.where(np.arange(40)[:, None] == 3, -9999, X), -9999)
NUMBERED = pd.DataFrame(X, columns=[407, 512])
SWAPPED = NUMBERED[[512, 407]]


def fitted(rows=NUMBERED, **options):
    return KernelHerdingSampler(5, solver="corrective").fit(rows, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fitted().transform(SWAPPED),
        lambda: fitted().partial_fit(SWAPPED),
        lambda: plot_nodes(fitted(), SWAPPED),
        lambda: herd(Empirical(NUMBERED), 5, candidates=SWAPPED),
        lambda: herd(
            UniformBox(NUMBERED.min(), NUMBERED.max()), 50, fixed_nodes=SWAPPED
        ),
        lambda: mmd(NormalMixture(NUMBERED.mean(), NUMBERED.cov()), SWAPPED),
        lambda: Stein(NUMBERED, -SWAPPED),
        lambda: UniformBox(NUMBERED.min(), SWAPPED.max()),
        lambda: NormalMixture(NUMBERED.mean(), SWAPPED.cov()),
        lambda: NormalMixture(NUMBERED[:2], [NUMBERED.cov(), SWAPPED.cov()]),
    ],
)
def test_numbered_columns_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="in that order"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda weights: fitted(sample_weight=weights),
        lambda weights: Empirical(NUMBERED, weights),
        lambda weights: mmd(Empirical(X), NUMBERED, weights),
        lambda weights: NormalMixture(NUMBERED, np.eye(2), weights),
        lambda weights: Stein(NUMBERED, -NUMBERED.set_axis(weights.index)),
    ],
)
def test_the_same_index_in_another_order_gets_a_warning(call):
    with pytest.warns(UserWarning, match="same index"):
        call(pd.Series(np.arange(1.0, 41))[::-1])


@pytest.mark.parametrize(
    "call",
    [
        lambda: fitted(MASKED),
        lambda: fitted(X).partial_fit(MASKED),
        lambda: fitted(X).transform(MASKED),
        lambda: fitted(X, sample_weight=abs(MASKED[:, 0])),
        lambda: fitted(X).integrate(MASKED[:5]),
        lambda: fitted(X).integrate(lambda nodes: pd.Series([1, 2, 3, pd.NA, 5])),
        lambda: fitted(NUMBERED.astype(object).mask(MASKED.mask, pd.NA)),
        lambda: mmd(Empirical(X), MASKED),
        lambda: Stein(X, -MASKED),
    ],
)
def test_a_masked_cell_is_missing_and_its_row_is_named(call):
    with pytest.raises(ValueError, match=r"(row|entry|node) 3"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: UniformBox(MASKED[3], 1),
        lambda: NormalMixture(MASKED, np.eye(2)),
        lambda: ConvexHull(MASKED),
        lambda: minimize(np.sum, Simplex(2), jac=lambda x: MASKED[3]),
        lambda: minimize(lambda x: np.ma.masked, Simplex(2), jac=np.ones_like),
        lambda: herd(
            Empirical(X), 3, kernel=lambda A, B: np.ma.masked_less(A @ B.T, 0)
        ),
    ],
)
def test_a_masked_cell_is_no_number(call):
    with pytest.raises(ValueError, match=r"finite|NaN"):
        call()


@pytest.mark.parametrize("take", [fitted, Empirical, ConvexHull])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_times_is_named(take, library):
    days = np.arange(40).astype("datetime64[D]")
    with pytest.raises(ValueError, match="stamp"):
        take(library({"load": X[:, 0], "stamp": days}))


def test_decimals_and_complex_values_are_numbers():
    rows = X.round(2)
    sampler = fitted(pl.DataFrame(rows).cast(pl.Decimal(9, 2)))
    assert_array_equal(sampler.node_indices_, fitted(rows).node_indices_)
    assert_allclose(sampler.integrate(pd.Series([2j] * 5)), 2j)


def test_dollars_in_a_name_are_no_formula():
    sampler = fitted(pd.DataFrame(X, columns=["price_$_in_$", "b"]))
    for ax in plot_nodes(sampler), plot_convergence(sampler, labels=["price_$_in_$"]):
        ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text() == "price_$_in_$"
