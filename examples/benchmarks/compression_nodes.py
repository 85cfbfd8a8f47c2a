"""Time and MMD for up to 50,000 nodes, beside goodpoints' compress_kt."""

import tracemalloc
from functools import partial

import _goodpoints
import harness
import numpy as np
from _point_sets import CLOUD_GAMMA, quick_objective
from sklearn.gaussian_process.kernels import RBF

from skherd import KernelHerdingSampler
from skherd.quadrature import Empirical, mmd

N_ROWS = 4**5 if harness.TINY else 4**9
SIZES = [32] if harness.TINY else [1024, 2048, 4096, 16_384, 50_000]
OVERSAMPLING = [0] if harness.TINY else [1, 3]  # each step doubles the peer's nodes


def fit(X, n_nodes):
    sampler = KernelHerdingSampler(n_nodes, gamma=CLOUD_GAMMA, random_state=0).fit(X)
    return sampler.nodes_, sampler.weights_


def main():
    X = np.random.default_rng(0).standard_normal((N_ROWS, 10))
    fit(X[:20_000], SIZES[0] // 4)  # compile first
    runs = [("skherd", harness.timed(partial(fit, X, n), 1)) for n in SIZES[:-1]]
    tracemalloc.start()
    runs.append(("skherd", harness.timed(partial(fit, X, SIZES[-1]), 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for g in OVERSAMPLING:
        peer = partial(_goodpoints.compress_kt, X, CLOUD_GAMMA, g)
        runs.append((f"compress_kt, g = {g}", harness.timed(peer, 1)))
    # One exact MMD, over all pairs of rows, gives the term that all of them share.
    first, kernel = runs[0][1][0], RBF((2 * CLOUD_GAMMA) ** -0.5)
    shared = mmd(Empirical(X), *first, kernel=kernel) ** 2 - quick_objective(*first, X)
    harness.print_table(
        f"{N_ROWS:,} rows of a normal cloud; largest peak {peak / 1e6:.0f} MB",
        ["Method", "Nodes", "MMD", "Seconds"],
        [
            [
                name,
                f"{len(rule[1]):,}",
                np.sqrt(quick_objective(*rule, X) + shared),
                seconds,
            ]
            for name, (rule, seconds) in runs
        ],
    )


harness.run(main)
