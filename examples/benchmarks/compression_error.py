"""MMD against nodes and against time on real tables, for each solver and each peer."""

from functools import partial

import _goodpoints
import harness
import matplotlib.pyplot as plt
import numpy as np
from _point_sets import TABLES, equally_weighted, kernel_means, load, objective
from scipy.stats import gmean
from sklearn.cluster import KMeans

from skherd import KernelHerdingSampler

N_ROWS, SIZES = (256, [16]) if harness.TINY else (4096, [32, 64, 128, 256])
NAMES = list(TABLES)[:1] if harness.TINY else list(TABLES)


def ours(X, n_nodes, gamma, **options):
    sampler = KernelHerdingSampler(n_nodes, gamma=gamma, **options).fit(X)
    return sampler.nodes_, sampler.weights_


def k_means(X, n_nodes, gamma):
    clusters = KMeans(n_nodes, random_state=0).fit(X)
    return clusters.cluster_centers_, np.bincount(clusters.labels_) / len(X)


def random_rows(X, n_nodes, gamma):
    return equally_weighted(np.random.default_rng(0).choice(X, n_nodes, replace=False))


def compresspp(X, n_nodes, gamma, oversampling):
    return _goodpoints.compresspp(X, gamma, oversampling)


METHODS = {
    "skherd, default": ours,
    "skherd, refine=1": partial(ours, refine=1),
    **{
        f"skherd, {name}": partial(ours, solver=name)
        for name in ("corrective", "bpcg", "boosted", "fw")
    },
    "skherd, equal weights": partial(ours, equal_weights=True),
    "goodpoints, recomb_thin": _goodpoints.recombination,
    "goodpoints, kernel thinning": _goodpoints.kernel_thinning,
    "Compress++, g = 4": partial(compresspp, oversampling=4),
    "Compress++, g = 0": partial(compresspp, oversampling=0),
    "k-means": k_means,
    "Random rows": random_rows,
}


def measure(method, n_nodes, tables):
    """Return the MMD and the seconds on each table."""
    for X, gamma, squared_norm in tables:
        rule, seconds = harness.timed(partial(method, X, n_nodes, gamma), 2)
        yield np.sqrt(objective(*rule, X, gamma) + squared_norm), seconds


def main():
    loaded = [load(name, N_ROWS) for name in NAMES]
    tables = [(X, gamma, kernel_means(X, X, gamma).mean()) for X, _, gamma in loaded]
    figure, axes = plt.subplots(
        1, 2, figsize=(11, 4.5), sharey=True, layout="constrained"
    )
    rows, details = [], []
    # The default cycle has ten colours, which is too few.
    colours = [*plt.colormaps["tab10"].colors, "black", "gold", "navy"]
    for (name, method), colour in zip(METHODS.items(), colours, strict=True):
        # Compress++ always returns the square root of the number of rows.
        sizes = [int(N_ROWS**0.5)] if name.startswith("Compress") else SIZES
        results = np.array([list(measure(method, size, tables)) for size in sizes])
        errors, seconds = gmean(results, axis=1).T
        cells = {
            size: f"{1000 * error:.3g} ({1000 * time:,.0f} ms)"
            for size, error, time in zip(sizes, errors, seconds, strict=True)
        }
        rows.append([name, *(cells.get(size, "") for size in SIZES)])
        if name in ("skherd, default", "goodpoints, recomb_thin", "k-means"):
            details.append([name, *1000 * results[-1, :, 0]])
        style = "o-" if name.startswith("skherd") else "s--"
        axes[0].loglog(sizes, errors, style, color=colour, markersize=4, label=name)
        axes[1].loglog(seconds, errors, style, color=colour, markersize=4)
    harness.print_table(
        f"1,000 x MMD, and time: geometric means over tables of {N_ROWS:,} rows",
        ["Method", *(f"{size} nodes" for size in SIZES)],
        rows,
    )
    harness.print_table(
        f"1,000 x MMD at {SIZES[-1]} nodes", ["Method", *NAMES], details
    )
    axes[0].set(xlabel="Nodes", ylabel="MMD")
    axes[0].set_xticks(SIZES, map(str, SIZES))
    axes[0].set_xticks([], minor=True)
    axes[1].set(xlabel="Seconds", xlim=(1e-3, None))  # random rows take microseconds
    figure.legend(loc="outside right upper")
    harness.save(figure, "compression_error")


harness.run(main)
