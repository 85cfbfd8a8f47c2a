"""Stored bandits, tickets, and the results of games and PageRank."""

from dataclasses import astuple
from functools import partial

import numpy as np

from skherd.bandit import Bandit
from skherd.games import pagerank, solve_game

REWARDS = {"a": -1.0, "b": 3.0, "c": 0.5}
MATRIX = [[0, 3, 1], [2, 0, 2], [1, 1, 0]]


def play(bandit):
    for _ in range(60):
        ticket = bandit.choose()
        bandit.update(ticket, REWARDS[ticket.arm])


def make_service(policy):
    """Return a bandit with open tickets, one of which has an absent arm."""
    bandit = Bandit(list(REWARDS), policy=policy, reward_range=(-2, 4), random_state=0)
    play(bandit)
    return bandit, [bandit.choose(), bandit.choose(["a", "c"])]


def resume_service(service):
    bandit, tickets = service
    for ticket in reversed(tickets):
        bandit.update(ticket, REWARDS[ticket.arm])
    play(bandit)
    return bandit.probabilities


def fields(result):
    return np.hstack(astuple(result), dtype=float)


CASES = {
    "bandit_tsallis": (partial(make_service, "tsallis"), resume_service),
    "bandit_exponential": (partial(make_service, "exponential"), resume_service),
    "ticket": (
        lambda: make_service("tsallis")[1][1],
        lambda ticket: np.array([REWARDS[ticket.arm], ticket.probability]),
    ),
    "game_result": (partial(solve_game, MATRIX), fields),
    "pagerank_result": (partial(pagerank, MATRIX), fields),
}
