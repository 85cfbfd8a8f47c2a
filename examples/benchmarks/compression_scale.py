"""Time, peak memory and MMD on up to ten million rows, beside Compress++."""

import tempfile
import tracemalloc
from functools import partial

import _goodpoints
import harness
import matplotlib.pyplot as plt
import numpy as np
from _point_sets import objective

from skherd import KernelHerdingSampler

SIZES = [4**5] if harness.TINY else [4**7, 4**8, 4**9, 4**10, 10**7]
GAMMA = 0.0267  # the median rule, for a normal cloud in ten dimensions
QUICK = {"n_nodes": 224, "max_candidates": 288, "refine": 0}
MOST_ROWS_AT_G4, MOST_ROWS_SCORED = 4**9, 4**10  # beyond these, a run takes minutes


def fit(X, **options):
    return KernelHerdingSampler(gamma=GAMMA, random_state=0, **options).fit(X)


def profile(job):
    """Return the result, the seconds, and the peak MB allocated in a second run."""
    result, seconds = harness.timed(job, 1)
    if seconds < 2:
        seconds = harness.timed(job, 3)[1]
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, seconds, peak / 1e6


def compare(X):
    default, *cost = profile(partial(fit, X, n_nodes=256))
    yield "skherd, n_nodes=256", len(default.nodes_), default.mmd_, *cost
    # All pairs would take hours. The default's own estimate fixes the term that every
    # MMD shares, to a few percent of the smallest squared MMD here.
    scored = len(X) <= MOST_ROWS_SCORED
    shared = scored and default.mmd_**2 - objective(
        default.nodes_, default.weights_, X, GAMMA
    )

    def row(name, rule, *cost):
        error = np.sqrt(objective(*rule, X, GAMMA) + shared) if scored else ""
        return name, len(rule[0]), error, *cost

    quick, *cost = profile(partial(fit, X, **QUICK))
    yield row("skherd, quick", (quick.nodes_, quick.weights_), *cost)
    for g in (0, 4) if len(X) <= MOST_ROWS_AT_G4 else (0,):
        yield row(
            f"Compress++, g = {g}",
            *profile(partial(_goodpoints.compresspp, X, GAMMA, g)),
        )


def draw(rows):
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
    for name in dict.fromkeys(row[1] for row in rows):
        sizes, _, _, _, seconds, peaks = zip(
            *(row for row in rows if row[1] == name), strict=True
        )
        style = "o-" if name.startswith("skherd") else "s--"
        axes[0].loglog(sizes, seconds, style, markersize=4, label=name)
        axes[1].loglog(sizes, peaks, style, markersize=4)
    axes[0].set(xlabel="Rows", ylabel="Seconds")
    axes[1].set(xlabel="Rows", ylabel="Peak MB")
    figure.legend(loc="outside right upper")
    harness.save(figure, "compression_scale")


def main():
    with tempfile.TemporaryFile() as file:
        cloud = np.memmap(file, np.float64, "w+", shape=(SIZES[-1], 10))
        np.random.default_rng(0).standard_normal(out=cloud)
        fit(cloud[:100], n_nodes=5)  # compile first
        rows = [(size, *row) for size in SIZES for row in compare(cloud[:size])]
        draw(rows)
        harness.print_table(
            f"A normal cloud in a memory map. Quick is {QUICK}",
            ["Rows", "Method", "Nodes", "MMD", "Seconds", "Peak MB"],
            [(f"{size:,}", *row) for size, *row in rows],
        )
        X = cloud[: 4**9]
        one, two = (
            harness.timed(partial(fit, X, n_nodes=64, n_jobs=n))[1] for n in (1, 2)
        )
        harness.print_table(
            f"Seconds for 64 nodes from {len(X):,} rows",
            ["n_jobs=1", "n_jobs=2", "Speed-up"],
            [[one, two, one / two]],
        )


harness.run(main)
