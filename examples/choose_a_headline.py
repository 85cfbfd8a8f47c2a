"""Find the headline that earns most clicks, when reports come late or not at all."""

import pickle

import numpy as np

from skherd.bandit import Bandit

CLICK_RATES = {"plain": 0.10, "question": 0.13, "numbers": 0.20, "long": 0.07}
rng = np.random.default_rng(0)
bandit = Bandit(list(CLICK_RATES), random_state=0)

for hour in range(1, 49):
    # The long headline does not fit on a phone.
    on_phone = rng.random(500) < 0.6
    short = ["plain", "question", "numbers"]
    tickets = [bandit.choose(short if phone else None) for phone in on_phone]

    # The service restarts before the hour's reports arrive, and loses one in twenty.
    bandit, tickets = pickle.loads(pickle.dumps((bandit, tickets)))
    for position in rng.permutation(500)[:475]:
        ticket = tickets[position]
        bandit.update(ticket, rng.random() < CLICK_RATES[ticket.arm])

    if hour in (1, 4, 12, 48):
        shares = zip(bandit.arms, bandit.probabilities, strict=True)
        print(f"hour {hour:2}:", ", ".join(f"{arm} {p:.0%}" for arm, p in shares))
