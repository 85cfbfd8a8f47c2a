"""Kernel features and the error of a ridge on them, beside Nystroem and RBFSampler."""

from functools import partial

import harness
import numpy as np
from _point_sets import TABLES, load
from scipy.stats import gmean
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import rbf_kernel

from skherd import KernelHerdingSampler

N_TRAIN, N_TEST, SIZES, N_SEEDS = (
    (200, 50, [8], 1) if harness.TINY else (4096, 1500, [32, 128], 5)
)
METHODS = {
    "skherd": lambda size, **options: KernelHerdingSampler(size, **options),
    "Nystroem": lambda size, **options: Nystroem(n_components=size, **options),
    "RBFSampler": lambda size, **options: RBFSampler(n_components=size, **options),
}


def trial(make, size, table, seed):
    X, y, gamma = table
    transformer = make(size, gamma=gamma, random_state=seed)
    train, seconds = harness.timed(partial(transformer.fit_transform, X[:N_TRAIN]), 1)
    test, exact = (
        transformer.transform(X[N_TRAIN:]),
        rbf_kernel(X[N_TRAIN:], gamma=gamma),
    )
    ridge = RidgeCV(np.logspace(-4, 2, 7)).fit(train, y[:N_TRAIN])
    return (
        np.linalg.norm(test @ test.T - exact) / np.linalg.norm(exact),
        root_mean_squared_error(y[N_TRAIN:], ridge.predict(test)),
        seconds,
    )


def main():
    tables = {name: load(name, N_TRAIN + N_TEST) for name in TABLES}
    rows = []
    for size in SIZES:
        for name, make in METHODS.items():
            trials = [
                [trial(make, size, table, seed) for seed in range(N_SEEDS)]
                for table in tables.values()
            ]
            kernel_errors, errors, seconds = np.median(trials, axis=1).T
            rows.append([size, name, gmean(kernel_errors), *errors, gmean(seconds)])
    harness.print_table(
        f"Relative error of the kernel matrix, and RMSE of the standardised target, on "
        f"{N_TEST:,} held-out rows: medians of {N_SEEDS} seeds",
        ["Features", "Method", "Kernel error", *tables, "Seconds"],
        rows,
    )


harness.run(main)
