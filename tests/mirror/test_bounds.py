"""The regret bounds of exponential weighting, as inequalities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import logsumexp

from skherd.mirror import DualAveraging, ExpertWeights, mirror_descent, regret_bound

ADVERSARIES = {
    "punish_the_leader": lambda w, t: np.where(np.arange(len(w)) == w.argmax(), 1, -1),
    "punish_the_heavy_half": lambda w, t: np.where(w >= np.median(w), 1, -1),
    "spare_the_last": lambda w, t: np.where(np.arange(len(w)) == w.argmin(), -1, 1),
    # This one gives the proximal form, with a rising temperature, linear regret.
    "switch": lambda w, t: np.resize([-1, 1] if t < 100 else [1, -1], len(w)),
}
against_adversaries = pytest.mark.parametrize("adversary", ADVERSARIES)
priors = pytest.mark.parametrize("prior", [[0.5, 0.5], [0.6, 0.2, 0.1, 0.05, 0.05]])
ROUNDS = np.arange(1, 301)


def total_regrets(rule, prior, adversary, scales=1.0):
    """Return the regret after each round, counted from the weights alone."""
    experts, regrets = ExpertWeights(len(prior), rule=rule, prior=prior), []
    for t, scale in enumerate(np.broadcast_to(scales, len(ROUNDS))):
        losses = scale * ADVERSARIES[adversary](experts.weights, t) + 5.0
        regrets.append(experts.weights @ losses - losses)
        experts.update(losses)
    totals = np.cumsum(regrets, axis=0).max(axis=1)
    assert experts.regret == pytest.approx(totals[-1] / len(ROUNDS))
    return totals


@priors
@against_adversaries
def test_known_gradient_bound_at_every_round(adversary, prior):
    bound = np.sqrt(-np.log(min(prior))) * (2 * np.sqrt(ROUNDS) - 0.5)
    assert (total_regrets(DualAveraging(1.0), prior, adversary) <= bound).all()


@priors
@against_adversaries
def test_known_horizon(adversary, prior):
    regret = total_regrets(DualAveraging(1.0, horizon=300), prior, adversary)[-1]
    assert regret <= np.sqrt(2 * 300 * -np.log(min(prior)))


@priors
@against_adversaries
def test_unknown_gradient_bound_as_the_scale_jumps(adversary, prior):
    scales = 10.0 ** (ROUNDS // 70)
    bound = 2 * scales * (np.sqrt(ROUNDS * -np.log(min(prior))) + 1)
    assert (total_regrets(DualAveraging(), prior, adversary, scales) <= bound).all()


@given(
    losses=arrays(float, (25, 4), elements=st.integers(-100, 100)),
    claimed=st.sampled_from([0.1, 10.0, 1000.0]),
)
def test_key_inequality_on_every_path_even_with_a_wrong_bound(losses, claimed):
    experts = ExpertWeights(4, rule=DualAveraging(claimed))
    totals, gaps, slack = np.zeros(4), 0.0, 1e-9 * 25 * 100
    for k, loss in enumerate(losses):
        beta = claimed * np.sqrt((k + 1) / np.log(4))
        drop = logsumexp(-(totals + loss) / beta) - logsumexp(-totals / beta)
        gap, half_range = experts.weights @ loss + beta * drop, np.ptp(loss) / 2
        assert -slack <= gap <= min(2 * half_range, half_range**2 / 2 / beta) + slack
        totals, gaps = totals + loss, gaps + gap
        assert experts.update(loss).regret * (k + 1) <= beta * np.log(4) + gaps + slack


@given(losses=arrays(float, (40, 3), elements=st.integers(-100, 100)))
def test_adahedge_meets_its_worst_case_bound(losses):
    ranges = np.ptp(losses, axis=1)
    bound = np.sqrt((ranges**2).sum() * np.log(3))
    bound += ranges.max() * (4 / 3 * np.log(3) + 2)
    assert 40 * ExpertWeights(3, rule="adahedge").update(losses).regret <= bound + 1e-9


@pytest.mark.parametrize(
    ("noise", "gradient_bound", "options"),
    [
        # |g| <= 0.2 + the largest of three noises, whose mean square is under 0.75.
        (lambda rng, size: rng.standard_t(3, size) / np.sqrt(12), 1.1, {}),
        (lambda rng, size: rng.choice([-0.8, 0.8], size), 1.0, {"confidence": 0.9}),
        (
            lambda rng, size: rng.normal(0, 0.3, size),
            1.0,
            {"confidence": 0.9, "light_tails": True},
        ),
    ],
    ids=["expectation", "bounded", "light_tails"],
)
def test_stochastic_bounds(noise, gradient_bound, options):
    rng, means, errors = np.random.default_rng(0), np.array([0.2, 0.2, -0.2]), []
    for _ in range(20):
        result = mirror_descent(
            lambda x: means + noise(rng, 3),
            3,
            n_steps=200,
            rule=DualAveraging(gradient_bound),
        )
        errors.append(result.x @ means - means.min())
    bound = regret_bound(3, 200, gradient_bound, **options)
    assert (np.quantile(errors, 0.9) if options else np.mean(errors)) <= bound


@pytest.mark.parametrize("light_tails", [False, True])
def test_high_probability_bounds_on_a_run_long_enough_to_bite(light_tails):
    rng, means = np.random.default_rng(0), np.array([0.2, 0.2, -0.2])
    bound = regret_bound(3, 20_000, 1.0, confidence=0.99, light_tails=light_tails)
    assert bound < (means.mean() - means.min()) / 2  # standing still would break it
    for _ in range(10):
        losses = means + rng.uniform(-0.8, 0.8, (20_000, 3))
        experts = ExpertWeights(3, rule=DualAveraging(1.0)).update(losses)
        assert experts.regret <= bound


def test_convex_setting():
    rng, experts = np.random.default_rng(0), ExpertWeights(5, rule=DualAveraging(0.5))
    paid, totals = 0.0, np.zeros(5)
    for advice in rng.random((400, 5)) ** np.arange(1, 6):
        prediction = experts.weights @ advice
        outcome = float(prediction < 0.5)
        paid, totals = paid + abs(prediction - outcome), totals + abs(advice - outcome)
        experts.update(abs(advice - outcome))
    assert (
        paid - totals.min() <= 400 * experts.regret + 1e-9 <= np.sqrt(400 * np.log(5))
    )


def test_randomised_setting_against_an_adversary_who_sees_the_weights():
    experts = ExpertWeights(2, rule=DualAveraging(0.5), random_state=0)
    paid, totals = 0.0, np.zeros(2)
    for _ in range(1000):
        losses = np.eye(2)[experts.weights.argmax()]
        paid, totals = paid + losses[experts.choose()], totals + losses
        experts.update(losses)
    bound = np.sqrt(1000 * np.log(2)) + np.sqrt(1000 * np.log(100) / 2)
    assert paid - totals.min() <= bound


def test_the_bounds_values():
    n, confidence = 55, 1 - np.exp(-2)
    root, v = np.sqrt(np.log(n)), 2 + np.log(2)
    assert regret_bound(n, 100, 3) == pytest.approx(0.6 * root)
    assert regret_bound(n, 100, 3, confidence=confidence) == pytest.approx(
        0.6 * (root + 2)
    )
    assert regret_bound(
        n, 100, 3, confidence=confidence, light_tails=True
    ) == pytest.approx(0.6 * root + 1.5 * np.sqrt(v) + 0.015 * v * root)
    assert regret_bound(1, 100, 3) == regret_bound(1, 100, 3, confidence=0.9) == 0


@pytest.mark.parametrize(
    "bad",
    [
        {"n": 0},
        {"n_steps": 0.5},
        {"gradient_bound": -1},
        {"confidence": 1},
        {"light_tails": True},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        regret_bound(**{"n": 2, "n_steps": 5, "gradient_bound": 1, **bad})
