"""Solve Colonel Blotto's game: spread 12 troops over four fields, against 10."""

from itertools import product

import numpy as np

from skherd.games import solve_game


def allocations(troops):
    return np.array(
        [a for a in product(range(troops + 1), repeat=4) if sum(a) == troops]
    )


ours, theirs = allocations(12), allocations(10)
fields_ahead = np.sign(ours[:, None] - theirs).sum(axis=2)  # won, less lost
result = solve_game(fields_ahead, tol=1e-6)

print(f"{len(ours)} allocations against {len(theirs)}")
print(f"The best fixed one guarantees {fields_ahead.min(axis=1).max():+.3f} fields")
print(f"The best mixture guarantees {result.value:+.3f}, to within {result.gap:.0e}")
print("Troops on a field, and how often:")
for troops, share in enumerate(np.bincount(ours[:, 0], result.row_strategy)):
    if share > 0.001:
        print(f"{troops:4} {share:6.1%}")
