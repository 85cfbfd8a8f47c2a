"""Time, peak memory and MMD on up to ten million rows, beside Compress++."""

import tempfile
import tracemalloc
from functools import partial

import _goodpoints
import harness
import matplotlib.pyplot as plt
import numpy as np
from _point_sets import CLOUD_GAMMA, quick_objective
from sklearn.gaussian_process.kernels import RBF, Matern

from skherd import KernelHerdingSampler

SIZES = [4**5] if harness.TINY else [4**6, 4**7, 4**8, 4**9, 4**10, 10**7]
N_NODES, REFERENCE_NODES, WIDTH = (16, 64, 70) if harness.TINY else (256, 4096, 768)
MOST_ROWS_AT_G4, MOST_ROWS_SCORED = 4**8, 4**10  # beyond these, a run takes minutes


def fit(X, n_nodes=N_NODES, sample_weight=None, **options):
    options = options if "kernel" in options else {"gamma": CLOUD_GAMMA} | options
    sampler = KernelHerdingSampler(n_nodes, random_state=0, **options)
    sampler.fit(X, sample_weight=sample_weight)
    return sampler.nodes_, sampler.weights_


def stream(X):
    sampler = KernelHerdingSampler(N_NODES, gamma=CLOUD_GAMMA, random_state=0)
    for batch in np.array_split(X, 4):
        sampler.partial_fit(batch)
    return sampler.nodes_, sampler.weights_


def profile(job):
    """Return the result, the seconds, and the peak MB allocated in another run."""
    tracemalloc.start()
    _, seconds = harness.timed(job, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return *harness.timed(job, 5 if seconds < 1 else 1), peak / 1e6


def compare(X):
    # All pairs of rows would take hours. Far more nodes have an error that is nothing
    # beside these, so they give the term that every MMD shares.
    scored = len(X) <= MOST_ROWS_SCORED
    shared = scored and -quick_objective(*fit(X, REFERENCE_NODES, refine=0), X)
    methods = {"skherd": partial(fit, X)}
    for g in (0, 4) if len(X) <= MOST_ROWS_AT_G4 else (0,):
        methods[f"Compress++, g = {g}"] = partial(
            _goodpoints.compresspp, X, CLOUD_GAMMA, g
        )
    for name, method in methods.items():
        rule, *cost = profile(method)
        error = np.sqrt(max(quick_objective(*rule, X) + shared, 0)) if scored else ""
        yield name, len(rule[0]), error, *cost


def draw(rows):
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
    for name in dict.fromkeys(row[1] for row in rows):
        style = "o-" if name == "skherd" else "s--"
        for ax, column in zip(axes, (4, 3, 5), strict=True):
            points = [
                (row[0], row[column]) for row in rows if row[1] == name and row[column]
            ]
            label = name if ax is axes[0] else None
            ax.loglog(*zip(*points, strict=True), style, markersize=4, label=label)
    for ax, label in zip(axes, ["Seconds", "MMD", "Peak MB"], strict=True):
        ax.set(xlabel="Rows", ylabel=label)
    figure.legend(loc="outside right upper")
    harness.save(figure, "compression_scale")


def compare_settings(X):
    scale, rng = (2 * CLOUD_GAMMA) ** -0.5, np.random.default_rng(1)
    jobs = {
        "Default": partial(fit, X),
        "`n_jobs=2`": partial(fit, X, n_jobs=2),
        "`sample_weight`": partial(fit, X, sample_weight=rng.lognormal(size=len(X))),
        "Matern 3/2": partial(fit, X, kernel=Matern(scale)),
        "RBF plus Matern 1/2": partial(
            fit, X, kernel=RBF(scale) + 0.02 * Matern(scale, nu=0.5)
        ),
        "Two columns, so double precision": partial(fit, X[:, :2].copy(), gamma=0.2),
        "`equal_weights=True`": partial(fit, X, equal_weights=True),
        '`solver="corrective"`': partial(fit, X, solver="corrective"),
        "`partial_fit`, four batches": partial(stream, X),
    }
    harness.print_table(
        f"{N_NODES} nodes from {len(X):,} rows",
        ["Setting", "Seconds"],
        [[name, harness.timed(job, 2)[1]] for name, job in jobs.items()],
    )


def compare_on_wide_rows(n_rows):
    X, gamma = np.random.default_rng(0).standard_normal((n_rows, WIDTH)), 0.25 / WIDTH
    ours = KernelHerdingSampler(N_NODES, gamma=gamma, random_state=0)
    _, our_seconds = harness.timed(partial(ours.fit, X), 2)
    peer, seconds = harness.timed(partial(_goodpoints.compresspp, X, gamma, 0), 2)
    shared = ours.mmd_**2 - quick_objective(ours.nodes_, ours.weights_, X, gamma)
    error = np.sqrt(quick_objective(*peer, X, gamma) + shared)
    harness.print_table(
        f"{n_rows:,} rows of {WIDTH} columns",
        ["Method", "Nodes", "MMD", "Seconds"],
        [
            ["skherd", len(ours.weights_), ours.mmd_, our_seconds],
            ["Compress++, g = 0", len(peer[1]), error, seconds],
        ],
    )


def main():
    with tempfile.TemporaryFile() as file:
        cloud = np.memmap(file, np.float64, "w+", shape=(SIZES[-1], 10))
        np.random.default_rng(0).standard_normal(out=cloud)
        fit(cloud[: 4**8])  # compile first
        rows = [(size, *row) for size in SIZES for row in compare(cloud[:size])]
        draw(rows)
        harness.print_table(
            "A normal cloud in a memory map",
            ["Rows", "Method", "Nodes", "MMD", "Seconds", "Peak MB"],
            [(f"{size:,}", *row) for size, *row in rows],
        )
        compare_settings(cloud[: 4**10])
    compare_on_wide_rows(min(SIZES[-1], 4**8))


harness.run(main)
