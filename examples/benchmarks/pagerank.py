"""Time and error of pagerank, beside networkx, and the sampled method beside power."""

import warnings
from functools import partial

import networkx as nx
import numpy as np
from harness import TINY, print_table, run, timed
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skherd.games import pagerank

TOL, DAMPING = 1e-8, 0.85


def web(n_nodes):
    """Return five edges per node, with hubs, and a tenth of the nodes dangling."""
    rng = np.random.default_rng(0)
    sources = rng.integers(n_nodes * 9 // 10, size=5 * n_nodes)
    targets = (n_nodes * rng.random(5 * n_nodes) ** 2).astype(int)
    edges = np.ones(5 * n_nodes), (sources, targets)
    return sparse.csr_array(edges, shape=(n_nodes, n_nodes))


def compare(n_nodes):
    adjacency, repeats = web(n_nodes), 3 if n_nodes < 100_000 else 1
    graph = nx.from_scipy_sparse_array(adjacency, create_using=nx.DiGraph)
    # networkx stops once a step changes the ranks by less than n tol in all.
    same_tol = TOL * (1 - DAMPING) / n_nodes
    ranks, peer = timed(partial(nx.pagerank, graph, DAMPING, tol=same_tol), repeats)
    conversion = "not timed"  # it is most of networkx's time, and long to repeat
    if n_nodes < 1_000_000:
        _, conversion = timed(partial(nx.to_scipy_sparse_array, graph), repeats)
    power, ours = timed(partial(pagerank, adjacency, damping=DAMPING, tol=TOL))
    difference = np.abs(power.x - [ranks[node] for node in range(n_nodes)]).sum()

    sample = partial(pagerank, adjacency, method="sampled", random_state=0)
    sample(max_iter=1)
    sampled, seconds = timed(partial(sample, max_iter=10_000 if TINY else None), 1)
    errors = [np.abs(x - power.x).sum() for x in (sampled.x, 1 / n_nodes)]
    return (
        [f"{n_nodes:,}", peer, ours, f"{peer / ours:.0f}x", conversion, difference],
        [f"{n_nodes:,}", seconds, *errors, ours, power.error_bound],
    )


def main():
    warnings.filterwarnings("ignore", ".*method='power'", ConvergenceWarning)
    rows = [compare(n) for n in ([300] if TINY else [1000, 100_000, 1_000_000])]
    print_table(
        "Seconds to an L1 error of 1e-8, each library from its own kind of graph",
        ["Nodes", "networkx", "skherd", "Speed-up", "Graph to matrix", "L1 difference"],
        [row[0] for row in rows],
    )
    print_table(
        "The sampled method at its default steps, beside power iteration",
        [
            "Nodes",
            "Sampled, s",
            "Its error",
            "Uniform's error",
            "Power, s",
            "Its bound",
        ],
        [row[1] for row in rows],
    )


if __name__ == "__main__":
    run(main)
