"""The bandit in a service: names, tickets, bad input, pickles and threads."""

import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skherd.bandit import Bandit

each_policy = pytest.mark.parametrize("policy", ["tsallis", "exponential"])


def play(bandit, rounds=60):
    """Return the positions of the arms chosen, when later arms earn more."""
    low, high = bandit.reward_range
    chosen = []
    for _ in range(rounds):
        ticket = bandit.choose()
        chosen.append(bandit.arms.index(ticket.arm))
        bandit.update(ticket, low + (high - low) * chosen[-1] / len(bandit.arms))
    return chosen


def assert_refused(bandit, call, message, error=ValueError):
    before = pickle.dumps(bandit)
    with pytest.raises(error, match=message):
        call()
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize("container", [list, iter, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("names", [["z", "y", "x"], [2, 1, 0]])
def test_names_are_only_labels(container, names):
    bandit = Bandit(container(names), random_state=0)
    assert play(bandit) == play(Bandit(np.int64(3), random_state=0))
    ticket = bandit.choose(container(names[:1]))
    assert (ticket.arm, ticket.probability) == (names[0], 1)
    assert type(ticket.arm) is type(names[0])


@pytest.mark.parametrize("name", [None, ("size", 2), True, 0.5])
def test_any_hashable_is_a_name(name):
    bandit = Bandit([name, "other"])
    ticket = bandit.choose({name})
    bandit.update(ticket, 1)
    assert ticket.arm == name


def test_the_order_and_repeats_of_available_arms_change_nothing():
    first, second = Bandit(4, random_state=0), Bandit(4, random_state=0)
    for _ in range(20):
        assert first.choose([1, 3]).arm == second.choose([3, 1, 3]).arm


@each_policy
def test_one_arm(policy):
    bandit = Bandit(1, policy=policy)
    assert play(bandit, 30) == [0] * 30
    assert bandit.probabilities.tolist() == [1]


@each_policy
@given(low=st.floats(-1e3, 1e3), width=st.floats(1e-2, 1e100))
def test_the_units_of_rewards_change_nothing(policy, low, width):
    plain = Bandit(3, policy=policy, random_state=0)
    scaled = Bandit(3, policy=policy, reward_range=(low, low + width), random_state=0)
    assert play(plain) == play(scaled)
    assert_allclose(plain.probabilities, scaled.probabilities)


@each_policy
@given(order=st.permutations(range(12)))
def test_the_order_in_which_rewards_arrive_changes_nothing(policy, order):
    bandit = Bandit(3, policy=policy, random_state=0)
    play(bandit)
    tickets = [bandit.choose() for _ in order]
    twin = copy.copy(bandit)
    for position, shuffled in enumerate(order):
        bandit.update(tickets[position], position / 12)
        twin.update(tickets[shuffled], shuffled / 12)
    assert_allclose(bandit.probabilities, twin.probabilities)


@pytest.mark.parametrize("one", [1, True, np.True_, np.float32(1), Fraction(1)])
def test_a_reward_is_any_real_number(one):
    bandit = Bandit(2, reward_range=np.array([0, 3]), random_state=0)
    ticket, twin = bandit.choose(), copy.copy(bandit)
    bandit.update(ticket, one)
    twin.update(ticket, 1.0)
    assert_array_equal(bandit.probabilities, twin.probabilities)


def test_the_policy_and_the_seed_change_the_choices():
    chosen = play(Bandit(5, random_state=0))
    assert chosen != play(Bandit(5, random_state=1))
    assert chosen != play(Bandit(5, policy="exponential", random_state=0))
    for make in np.random.default_rng, np.random.RandomState:
        first, second = (Bandit(5, random_state=make(0)) for _ in range(2))
        assert play(first) == play(second)


@pytest.mark.parametrize(
    ("argument", "bad_values"),
    [
        ("arms", [0, -1, 2.5, True, None, "abc", [], {"a", "b"}, {"a": 1}]),
        ("arms", [["a", "a"], [1, 1.0], [[1], [2]], np.eye(2), [1, np.nan]]),
        ("policy", ["ucb", None]),
        ("reward_range", [1, (0,), (0, 1, 2), (1, 1), (1, 0), "01", (0, None)]),
        ("reward_range", [(0, np.inf), (np.nan, 1), (-1e308, 1e308)]),
        ("max_open_tickets", [0, 1.5, None]),
        ("random_state", [-1, "seed"]),
    ],
)
def test_a_bad_parameter_is_named(argument, bad_values):
    for value in bad_values:
        with pytest.raises(ValueError, match=argument):
            Bandit(**{"arms": 3, argument: value})


@pytest.mark.parametrize(
    "available",
    [[], [0, 7], 1, "0", [[0]], {0: False}, [True, False, True], np.ones(3, bool)],
    ids=repr,
)
def test_bad_available_arms_change_nothing(available):
    bandit = Bandit(3)
    assert_refused(bandit, lambda: bandit.choose(available), "available")


@pytest.mark.parametrize("reward", [-0.1, 1.1, np.nan, np.inf, None, pd.NA, "1", [1]])
def test_a_bad_reward_leaves_its_ticket_open(reward):
    bandit = Bandit(3)
    ticket = bandit.choose()
    assert_refused(bandit, lambda: bandit.update(ticket, reward), "reward must")
    bandit.update(ticket, 0)
    assert bandit.probabilities.argmin() == ticket.arm


def test_a_bad_ticket_changes_nothing():
    bandit = Bandit(3, random_state=0)
    ticket, foreign = bandit.choose(), Bandit(3, random_state=0).choose()
    assert_refused(bandit, lambda: bandit.update(foreign, 1), "another bandit")
    assert_refused(bandit, lambda: bandit.update(ticket.arm, 1), "Ticket", TypeError)
    bandit.update(ticket, 1)
    assert_refused(bandit, lambda: bandit.update(ticket, 1), "was already used")


def test_a_restored_bandit_refuses_tickets_issued_after_it_was_saved():
    lost = Bandit(3, random_state=0)
    restored = pickle.loads(pickle.dumps(lost))
    orphan = lost.choose([0, 1])
    assert_refused(restored, lambda: restored.update(orphan, 1), "another copy")
    own = restored.choose()
    assert_refused(restored, lambda: restored.update(orphan, 1), "another copy")
    restored.update(own, 1)


def test_only_the_oldest_open_tickets_expire():
    bandit = Bandit(3, max_open_tickets=3)
    tickets = [bandit.choose(), bandit.choose()]
    play(bandit)  # closed tickets take no room
    bandit = pickle.loads(pickle.dumps(bandit))
    tickets += [bandit.choose(), bandit.choose()]
    assert_refused(bandit, lambda: bandit.update(tickets[0], 1), "expired")
    for ticket in tickets[1:]:
        bandit.update(ticket, 1)
    assert repr(bandit) == (
        "<Bandit: 3 arms, tsallis policy, 64 decisions, 0 open tickets>"
    )


def test_lost_tickets_do_not_fill_the_memory():
    bandit, sizes = Bandit(3, max_open_tickets=100), []
    for _ in range(2):
        for _ in range(2000):
            bandit.choose()
        sizes.append(len(pickle.dumps(bandit)))
    assert sizes[1] < sizes[0] + 10


def test_a_ticket_is_a_frozen_value():
    bandit = Bandit(1)
    ticket = bandit.choose()
    assert {ticket: "order"}[pickle.loads(pickle.dumps(ticket))] == "order"
    assert ticket != bandit.choose()
    with pytest.raises(dataclasses.FrozenInstanceError):
        ticket.arm = 1


@each_policy
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_stored_bandit_goes_on_as_the_original(policy, mmap_mode, tmp_path):
    bandit = Bandit(list("abc"), policy=policy, random_state=0)
    play(bandit)
    ticket = bandit.choose(["a", "c"])
    joblib.dump(bandit, tmp_path / "bandit")
    joblib.dump(ticket, tmp_path / "ticket")
    loaded = joblib.load(tmp_path / "bandit", mmap_mode)
    loaded.update(joblib.load(tmp_path / "ticket", mmap_mode), 0.3)
    bandit.update(ticket, 0.3)
    assert play(loaded) == play(bandit)
    assert_array_equal(loaded.probabilities, bandit.probabilities)


def test_threads_racing_for_a_ticket_count_it_once():
    bandit = Bandit(50, random_state=0)
    with ThreadPoolExecutor(4) as pool:
        tickets = list(pool.map(lambda _: bandit.choose(), range(1000)))
        serial = copy.copy(bandit)
        updates = [pool.submit(bandit.update, t, 0) for t in tickets for _ in range(2)]
    assert sum(update.exception() is None for update in updates) == len(tickets)
    for ticket in tickets:
        serial.update(ticket, 0)
    assert_allclose(bandit.probabilities, serial.probabilities)


def test_a_mask_of_integers_is_not_taken_for_arms_0_and_1():
    with pytest.raises(ValueError, match="mask"):
        Bandit(3).choose(np.array([1, 0, 1]))
    assert Bandit(3).choose([1, 0]).probability == pytest.approx(0.5)
    assert Bandit(2).choose([1, 0]).probability == pytest.approx(0.5)


def test_names_may_come_in_an_arrow_column_and_rewards_as_decimals():
    bandit = Bandit(pa.chunked_array([["red", "green"]]), random_state=0)
    assert bandit.arms == ("red", "green")
    assert bandit.choose(pa.chunked_array([["green"]])).arm == "green"
    ticket = bandit.choose()
    with pytest.raises(ValueError, match="reward"):
        bandit.update(ticket, np.ma.masked)
    bandit.update(ticket, Decimal("0"))
    assert bandit.probabilities[bandit.arms.index(ticket.arm)] < 0.5
    with pytest.raises(ValueError, match="available"):
        bandit.choose(np.ma.array(["red", "green"], mask=[False, True]))
