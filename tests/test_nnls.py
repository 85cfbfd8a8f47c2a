import numpy as np
import pytest

from skherd._nnls import nnls
from skherd.metrics import hindsight


@pytest.mark.parametrize("shape", [(4, 4), (6, 12), (9, 8)])
def test_the_optimality_conditions_hold_whatever_the_shape(shape):
    rng = np.random.default_rng(0)
    target = np.eye(shape[0])[-1]
    for _ in range(400):
        system = rng.normal(size=shape)
        system /= np.linalg.norm(system[:-1], axis=0)
        system[-1] = 1
        x = nnls(system, target)
        gradient = system.T @ (system @ x - target)
        assert x.min() >= 0
        assert gradient.min() > -1e-9
        assert abs(gradient @ x) < 1e-9


def test_hindsight_with_more_experts_than_rows():
    best = hindsight([0, 0], [[-3, -2, 3, 1], [2, 0, -2, -1]])
    assert best.best_convex_loss == pytest.approx(0, abs=1e-20)
