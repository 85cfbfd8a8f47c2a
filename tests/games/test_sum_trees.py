import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from skherd.games._sum_trees import add, add_row, as_rows, draw, make_tree, rescale

pytestmark = pytest.mark.compiled


def law(tree, n_points=1000):
    """Return the share of an even grid of uniforms that falls on each action."""
    drawn = [draw(tree, (point + 0.5) / n_points) for point in range(n_points)]
    return np.bincount(drawn, minlength=len(tree) // 3) / n_points


@pytest.mark.parametrize("size", [1, 2, 7, 64, 100])
@pytest.mark.parametrize("density", [0.03, 1.0])
def test_draws_follow_the_softmax_of_the_scores(size, density):
    rng = np.random.default_rng(size)
    changes = rng.normal(size=(10, size)) * (rng.random((10, size)) < density)
    rows, tree = as_rows(sparse.csr_array(changes), 0.5), make_tree(np.ones(size))
    for row in range(10):
        add_row(tree, rows, row)
    assert_allclose(law(tree), softmax(changes.sum(axis=0) / 2), atol=1e-3)


@pytest.mark.parametrize("amount", [100.0, -100.0])
def test_weights_come_back_from_overflow_and_underflow(amount):
    weights = np.array([0.5, 0, 0.2, 0.3])
    tree = make_tree(weights)
    for action in range(4):
        for _ in range(50):
            add(tree, action, amount)
            rescale(tree)
    assert_allclose(law(tree), weights, atol=1e-3)


def test_an_action_of_weight_zero_is_never_drawn():
    tree = make_tree(np.array([0, 0.1, 0.2, 0, 0, 0.3, 0, 0]))
    assert [draw(tree, uniform) for uniform in (0.0, 1.0)] == [1, 5]


def test_an_empty_tree_is_left_alone():
    tree = make_tree(np.zeros(3))
    rescale(tree)
    assert_array_equal(tree, make_tree(np.zeros(3)))
