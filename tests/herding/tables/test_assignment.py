import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

from skherd.herding._tables._assignment import assign


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.integers(0, 15), min_size=1, max_size=8),
    ties=st.booleans(),
)
def test_the_assignment_costs_what_scipys_does(seed, sizes, ties):
    costs = 3 * np.random.default_rng(seed).random((sum(sizes), len(sizes)))
    costs = costs.round() if ties else costs
    owners = assign(costs, np.array(sizes))
    assert_array_equal(np.bincount(owners, minlength=len(sizes)), sizes)
    seats = np.repeat(costs, sizes, axis=1)
    least = seats[linear_sum_assignment(seats)].sum()
    assert costs[np.arange(len(costs)), owners].sum() == pytest.approx(least)
