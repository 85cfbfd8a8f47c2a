"""Exponential weighting, and the temperature at which to apply it."""

import math

import numpy as np

from skherd._validation import Floats


def exponential_weights(scores: Floats, temperature: float = 1.0) -> Floats:
    """Return weights that sum to 1, in proportion to exp(scores / temperature).

    A score of -inf gets weight 0; at least one score must be finite. At temperature
    0 the leaders share the weight.
    """
    lags = scores - scores.max()
    weights = np.exp(lags / temperature) if temperature > 0 else 1.0 * (lags == 0)
    return weights / weights.sum()


def anytime_temperature(step: int, radius: float, gradient_bound: float) -> float:
    """Return M sqrt(t / D), the temperature of step t = 1, 2, ... of an endless run.

    `radius` is D = ln n. With one choice it is 0, and any temperature will do.
    """
    return gradient_bound * math.sqrt(step / radius) if radius > 0 else math.inf


def horizon_temperature(n_steps: int, radius: float, gradient_bound: float) -> float:
    """Return M sqrt(N / (2 D)), the best constant temperature for N steps."""
    return anytime_temperature(n_steps, 2 * radius, gradient_bound)
