"""Minimise on the simplex when each gradient sees one random sample.

A signal blends 3 of 200 known sources. Each step reads one noisy sample of it, and the
absolute error, which is not smooth, is minimised with no step size to choose.
"""

import numpy as np

from skherd.mirror import mirror_descent

N_SOURCES = 200
rng = np.random.default_rng(0)
blend = np.zeros(N_SOURCES)
blend[[5, 70, 140]] = 0.5, 0.3, 0.2


def subgradient(x):
    sources = rng.uniform(-1, 1, N_SOURCES)
    signal = sources @ blend + rng.normal(scale=0.05)
    return np.sign(sources @ x - signal) * sources


for n_steps in (200, 2000, 20_000):
    result = mirror_descent(subgradient, N_SOURCES, n_steps=n_steps)
    found = {int(i): round(float(result.x[i]), 2) for i in np.argsort(-result.x)[:3]}
    print(f"{n_steps:6} steps: certificate {result.certificate:.3f}, largest {found}")
