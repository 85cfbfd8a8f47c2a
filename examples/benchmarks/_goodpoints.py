"""The methods of goodpoints, each returning nodes and their weights."""

import os

import numpy as np
from _point_sets import equally_weighted, kernel_means
from goodpoints import compress, kt
from sklearn.metrics.pairwise import rbf_kernel

os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"


def compresspp(X, gamma, oversampling):
    """Return the square root of the largest power of 4 of the rows."""
    rows = compress.compresspp_kt(
        X, b"gaussian", np.array([1 / gamma]), g=oversampling, seed=0
    )
    return equally_weighted(X[rows])


def compress_kt(X, gamma, oversampling):
    """Return 4 * 2 ** oversampling times the square root of the rows."""
    rows = compress.compress_kt(
        X, b"gaussian", np.array([1 / gamma]), g=oversampling, num_bins=16, seed=0
    )
    return equally_weighted(X[rows])


def kernel_thinning(X, n_nodes, gamma):
    gram, n_halvings = rbf_kernel(X, gamma=gamma), int(np.log2(len(X) / n_nodes))
    return equally_weighted(X[kt.thin_K(gram, gram, n_halvings, seed=0)])


def centred_kernel(first, second):
    """Return the Gaussian kernel less its means, which recombination expects."""
    import jax.numpy as jnp

    squares = ((first.get("point") - second.get("point")) ** 2).sum(axis=-1)
    return jnp.exp(-squares) - first.get("shift") - second.get("shift")


def recombination(X, n_nodes, gamma):
    import jax.numpy as jnp
    from goodpoints.jax.recomb_thin import recomb_thin
    from goodpoints.jax.sliceable_points import SliceablePoints

    means = kernel_means(X, X, gamma)
    fields = {"point": X * np.sqrt(gamma), "shift": means - means.mean() / 2}
    points = SliceablePoints({name: jnp.array(value) for name, value in fields.items()})
    uniform, rng = np.full(len(X), 1 / len(X)), np.random.default_rng(0)
    weights, _ = recomb_thin(centred_kernel, points, uniform, rng, out_size=n_nodes)
    return X[weights > 0], weights[weights > 0]
