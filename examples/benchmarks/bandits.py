"""Regret and time per decision of Bandit, beside river's policies."""

import math
import time

import numpy as np
from harness import TINY, print_table, run
from river import bandit, proba

from skherd.bandit import Bandit

ARMS = list(range(10))
ROUNDS, SEEDS = (300, 2) if TINY else (10_000, 20)
# The exploration that Exp3's analysis recommends for a known number of rounds.
GAMMA = math.sqrt(len(ARMS) * math.log(len(ARMS)) / ((math.e - 1) * ROUNDS))


def ours(policy, seed):
    model = Bandit(ARMS, policy=policy, random_state=seed)
    return model.choose, model.update, lambda ticket: ticket.arm


def peer(model):
    return lambda: model.pull(ARMS), model.update, lambda arm: arm


POLICIES = {
    "skherd, Tsallis-INF": lambda seed: ours("tsallis", seed),
    "skherd, exponential": lambda seed: ours("exponential", seed),
    "river, Thompson": lambda seed: peer(
        bandit.ThompsonSampling(proba.Beta(), seed=seed)
    ),
    "river, UCB1": lambda seed: peer(bandit.UCB(delta=1, seed=seed)),
    # The best of delta = 0.1, 0.25, 0.35, 0.5 and 1 on these very problems.
    "river, UCB, tuned": lambda seed: peer(bandit.UCB(delta=0.35, seed=seed)),
    "river, Exp3": lambda seed: peer(bandit.Exp3(GAMMA, seed=seed)),
    "river, epsilon-greedy": lambda seed: peer(bandit.EpsilonGreedy(0.1, seed=seed)),
}

# The mean reward of the worse arms in each round, and how many decisions are made
# before their rewards come. The best arm is always 0.1 better.
STEADY = np.full(ROUNDS, 0.45)
PHASES = np.log(np.arange(1, ROUNDS + 1)) // math.log(1.6)
SETTINGS = {
    "Stationary": (STEADY, 1),
    "Stationary, in batches of 100": (STEADY, 100),
    "Switching": (0.9 * (PHASES % 2), 1),
}


def trial(make, means, batch, seed):
    """Return the pseudo-regret, and the microseconds per decision and update."""
    rng = np.random.default_rng(seed)
    edge = 0.1 * (np.array(ARMS) == rng.choice(ARMS))
    rewards = (rng.random((ROUNDS, len(ARMS))) < means[:, None] + edge).tolist()
    (choose, update, arm_of), played = make(seed), []
    start = time.perf_counter()
    for first in range(0, ROUNDS, batch):
        for row, decision in [
            (row, choose()) for row in rewards[first : first + batch]
        ]:
            played.append(arm_of(decision))
            update(decision, row[played[-1]])
    seconds = time.perf_counter() - start
    return np.sum(0.1 - edge[played]), 1e6 * seconds / ROUNDS


def main():
    rows = []
    for name, make in POLICIES.items():
        trials = np.array(
            [
                [trial(make, *s, seed) for seed in range(SEEDS)]
                for s in SETTINGS.values()
            ]
        )
        regrets = [
            f"{regret.mean():.0f} ± {regret.std(ddof=1) / math.sqrt(SEEDS):.0f}"
            for regret in trials[:, :, 0]
        ]
        rows.append([name, *regrets, trials[0, :, 1].min()])
    print_table(
        f"Pseudo-regret over {ROUNDS:,} rounds of {len(ARMS)} arms: "
        f"mean and standard error of {SEEDS} runs",
        ["Policy", *SETTINGS, "µs per round"],
        rows,
    )


if __name__ == "__main__":
    run(main)
