import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skherd import KernelHerdingSampler
from skherd.plot import plot_convergence, plot_nodes
from skherd.quadrature import UniformBox, herd

X = np.random.default_rng(0).normal(size=(80, 3))


@pytest.fixture
def ax():
    return Figure().subplots()


def test_convergence_draws_each_history_under_its_name(ax):
    sampler = KernelHerdingSampler(8, solver="fw").fit(X)
    rule = herd(UniformBox(0, 1), 5, refine=2)
    assert plot_convergence(sampler, rule, ax=ax) is ax
    plot_convergence(rule, labels=["mine"], ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert_array_equal(
        ax.lines[0].get_data(), [sampler.history_.n_nodes, sampler.history_.mmd]
    )
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "fw",
        "auto, refine=2",
        "mine",
    ]


@pytest.mark.parametrize(
    "rows", [pd.DataFrame(X, columns=list("abc")), sparse.csr_array(X)]
)
def test_node_areas_are_proportional_to_weights(rows, ax):
    sampler = KernelHerdingSampler(8).fit(rows)
    background, nodes = plot_nodes(sampler, rows, ax=ax).collections
    assert_array_equal(background.get_offsets(), X[:, :2])
    assert_array_equal(nodes.get_offsets(), X[sampler.node_indices_, :2])
    assert_allclose(nodes.get_sizes() / nodes.get_sizes().sum(), sampler.weights_)
    assert ax.get_ylabel() == ("x1" if sparse.issparse(rows) else "b")


def test_one_feature_is_drawn_against_weight(ax):
    rule = herd(UniformBox(0, 1), 4)
    assert_array_equal(
        plot_nodes(rule, ax=ax).collections[0].get_offsets()[:, 1], rule.weights
    )


def test_bad_input_is_named():
    rule = herd(UniformBox(0, 1), 4)
    for call, culprit in [
        (plot_convergence, "at least one"),
        (lambda: plot_convergence(rule, labels=["a", "b"]), "labels"),
        (lambda: plot_convergence([rule]), "list"),
        (lambda: plot_nodes(KernelHerdingSampler()), "not fitted"),
        (lambda: plot_nodes(rule, X), "3 features"),
    ]:
        with pytest.raises(ValueError, match=culprit):
            call()


def test_rows_with_other_columns_are_refused(ax):
    frame = pd.DataFrame(X, columns=[*"abc"])
    with pytest.raises(ValueError, match="X must have the columns"):
        plot_nodes(KernelHerdingSampler(3).fit(frame), frame[[*"cba"]], ax=ax)
