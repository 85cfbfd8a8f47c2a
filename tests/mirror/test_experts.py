import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skherd._weighting import exponential_weights
from skherd.mirror import ExpertWeights, FixedShare, Multiscale, mirror_descent

RULES = ["dual_averaging", "adahedge", "mlpol", "boa", FixedShare(0.5, 0.01)]
LOSSES = np.random.default_rng(0).integers(0, 9, (30, 4)).astype(float)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_rounds_one_by_one_and_across_pickles(rule):
    whole, experts = (ExpertWeights(4, rule=rule, random_state=0) for _ in range(2))
    whole.update(LOSSES)
    paid = 0.0
    for losses in LOSSES:
        paid += experts.weights @ losses
        experts = pickle.loads(pickle.dumps(experts.update(losses)))
    assert_array_equal(experts.weights, whole.weights)
    assert whole.regret == pytest.approx((paid - LOSSES.sum(axis=0).min()) / 30)
    assert experts.n_rounds == 30
    assert [experts.choose() for _ in range(20)] == [whole.choose() for _ in range(20)]


@pytest.mark.parametrize("rule", RULES[:4])
def test_scale_and_shift_change_nothing(rule):
    plain, moved = (
        ExpertWeights(4, rule=rule).update(losses).weights
        for losses in (LOSSES, 1e-7 * (LOSSES - 100))
    )
    assert_allclose(moved, plain, atol=1e-9)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_a_lone_expert_and_one_of_prior_zero(rule):
    lone = ExpertWeights(1, rule=rule).update([[3.0], [-2.0]])
    assert (lone.weights, lone.regret, lone.choose()) == ([1], 0, 0)
    experts = ExpertWeights(5, rule=rule, prior=[0, 1, 1, 1, 1], random_state=0)
    experts.update(np.c_[np.full(30, -50), LOSSES])
    without = ExpertWeights(4, rule=rule).update(LOSSES)
    assert_allclose(experts.weights, [0, *without.weights])
    assert experts.regret == pytest.approx(without.regret)
    assert 0 not in {experts.choose() for _ in range(200)}


def test_the_perturbed_leader_has_the_law_of_the_weights():
    experts = ExpertWeights(4, prior=[4, 3, 2, 1], random_state=0).update(LOSSES)
    drawn = np.bincount([experts.choose() for _ in range(10_000)], minlength=4)
    assert_allclose(drawn / 10_000, experts.weights, atol=0.02)


def test_the_numpy_weighting_agrees_with_the_rules():
    weights = ExpertWeights(4, rule=FixedShare(0.1)).update(LOSSES).weights
    assert_allclose(exponential_weights(1e6 - LOSSES.sum(axis=0), 10), weights)
    assert_array_equal(exponential_weights(np.array([1, 1, -np.inf]), 0), [0.5, 0.5, 0])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.float32,
        np.int8,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_containers(convert):
    expected = ExpertWeights(4).update(LOSSES).weights
    assert_array_equal(ExpertWeights(4).update(convert(LOSSES)).weights, expected)


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ([1, 2], "shape"),
        (np.zeros((0, 4)), "shape"),
        ([[0, 0, 0, 0], [0, 0, np.nan, 0]], "expert 2 in row 1"),
        ([np.inf, 0, 0, 0], "finite"),
        ([1e200, 0, 0, 0], "overflow"),
    ],
)
def test_bad_losses_change_nothing(losses, message):
    experts = ExpertWeights(4, rule="mlpol").update(LOSSES)
    before = pickle.dumps(experts)
    with pytest.raises(ValueError, match=message):
        experts.update(losses)
    experts.weights[:] = 0
    assert pickle.dumps(experts) == before


@pytest.mark.parametrize("rule", ["multiscale", Multiscale()], ids=str)
def test_multiscale_is_refused(rule):
    with pytest.raises(ValueError, match="needs forecasts"):
        ExpertWeights(2, rule=rule)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_descent_averages_its_iterates_and_certifies_its_error(rule):
    target, seen = np.array([0.6, 0.4, 0.0, 0.0]), []

    def subgradient(x):
        seen.append(x.copy())
        x -= target  # the point is the callee's to spoil
        return np.sign(x)

    result = mirror_descent(subgradient, 4, n_steps=500, rule=rule)
    assert_allclose(result.x, np.mean(seen, axis=0))
    assert result.nit == len(seen) == 500
    assert np.abs(result.x - target).sum() <= result.certificate < 0.4


@pytest.mark.parametrize(
    "gradient", [[1.0, np.nan], [1.0], [[1, 2], [3, 4]], 1.0, None]
)
def test_a_bad_gradient_is_named(gradient):
    with pytest.raises(ValueError, match=r"grad must return 2 .* step 0"):
        mirror_descent(lambda x: gradient, 2, n_steps=3)


def test_a_masked_loss_or_gradient_is_missing():
    losses = np.ma.masked_equal([1.0, -9999.0], -9999)
    with pytest.raises(ValueError, match="expert 1"):
        ExpertWeights(2).update(losses)
    with pytest.raises(ValueError, match="grad must return"):
        mirror_descent(lambda x: losses, 2, n_steps=3)


@pytest.mark.parametrize("labels", [["a", "b"], [407, 512]])
def test_labelled_losses_must_keep_their_order(labels):
    table = pd.DataFrame([[0.0, 1.0]], columns=labels)
    first = ExpertWeights(2).update(table)
    by_prior = ExpertWeights(2, prior=table.iloc[0] + 1)
    for experts in first, by_prior:
        for swapped in table[labels[::-1]], table.iloc[0][labels[::-1]]:
            with pytest.raises(ValueError, match="in that order"):
                experts.update(swapped)
