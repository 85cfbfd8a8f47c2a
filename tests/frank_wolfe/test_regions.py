from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skherd.frank_wolfe import Birkhoff, ConvexHull, L1Ball, Simplex

POINTS = np.random.default_rng(0).normal(size=(9, 4))


@pytest.mark.parametrize(
    ("region", "vertices"),
    [
        (Simplex(5), np.eye(5)),
        (L1Ball(5, 2.5), 2.5 * np.vstack([np.eye(5), -np.eye(5)])),
        (Birkhoff(4), np.eye(4)[list(permutations(range(4)))]),
        (ConvexHull(POINTS), POINTS),
    ],
)
@given(seed=st.integers(0, 2**32))
def test_oracle_matches_enumeration(region, vertices, seed):
    direction = np.random.default_rng(seed).normal(size=region.shape)
    best = min(vertices, key=lambda vertex: np.sum(vertex * direction))
    np.testing.assert_array_equal(region.argmin(direction), best)


def test_l1_ball_answers_a_zero_direction_with_a_vertex():
    assert np.abs(L1Ball(3, 2).argmin(np.zeros(3))).sum() == 2


@pytest.mark.parametrize(
    ("make", "culprit"),
    [
        (lambda: Simplex(0), "n must"),
        (lambda: Birkhoff(2.5), "n must"),
        (lambda: L1Ball(3, 0), "radius"),
        (lambda: L1Ball(3, np.inf), "radius"),
        (lambda: ConvexHull([[0, np.nan]]), "points"),
    ],
)
def test_bad_region_is_named(make, culprit):
    with pytest.raises(ValueError, match=culprit):
        make()
