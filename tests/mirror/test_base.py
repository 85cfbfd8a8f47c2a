"""A user's own rule."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skherd import ForecastAggregator, PanelAggregator
from skherd.mirror import ExpertWeights, FixedShare, Rule

rng = np.random.default_rng(0)
Y = rng.normal(size=60)
F = Y[:, None] + rng.normal(size=(60, 3)) * [0.3, 0.6, 1]
F[20:30, 1] = np.nan


class Hedge(Rule):
    def __init__(self, rate=0.3):
        self.rate = rate

    def _start(self, n_experts):
        return {"regret": np.zeros(n_experts), "n_rows": 0}

    def _weigh(self, state, awake):
        return np.exp(self.rate * state["regret"])

    def _update(self, state, regrets):
        state["regret"] = state["regret"] + regrets
        state["n_rows"] += 1


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": [3, 1, 0], "block_size": 4, "delay": 2},
        {"loss": "quantile", "quantile": 0.8, "screen": True, "correct": True},
    ],
    ids=str,
)
def test_it_gives_what_the_compiled_rule_gives_across_a_pickle(settings):
    results = []
    for rule in Hedge(), FixedShare(0.3):
        model = ForecastAggregator(rule=rule, **settings).fit(F[:25], Y[:25])
        model = pickle.loads(pickle.dumps(model))
        results.append(np.r_[model.partial_fit_predict(F[25:], Y[25:]), model.weights_])
    assert_allclose(*results, rtol=1e-9)


def test_it_serves_expert_weights_and_a_panel_that_an_expert_joins():
    rows = np.arange(60)
    frame = pd.DataFrame(F).assign(
        unique_id=rows % 2, cutoff=rows // 2, ds=rows // 2 + 1, y=Y
    )
    results = []
    for rule in Hedge(), FixedShare(0.3):
        panel = PanelAggregator(rule=rule).fit(frame[:10].drop(columns=2))
        experts = ExpertWeights(3, rule=rule).update(F[:20])
        results.append(np.r_[panel.partial_fit_predict(frame[10:]), experts.weights])
    assert_allclose(*results, rtol=1e-9)


@pytest.mark.parametrize(
    "weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]], ids=str
)
def test_bad_weights_are_named(weights):
    class Faulty(Hedge):
        def _weigh(self, state, awake):
            return weights

    with pytest.raises(ValueError, match=r"Faulty\._weigh must return 3"):
        ForecastAggregator(rule=Faulty()).fit(F, Y)
