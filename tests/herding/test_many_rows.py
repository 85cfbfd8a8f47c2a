import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel

from skherd import KernelHerdingSampler
from skherd.quadrature import Empirical, herd, mmd

# Rows drawn from a short table have an exact MMD that is cheap to compute.
generator = np.random.default_rng(0)
TABLE, DRAWS = generator.normal(size=(1500, 5)), generator.integers(1500, size=20_000)
X, KERNEL = TABLE[DRAWS], RBF(2.5)


def true_mmd(nodes, weights, row_weights=None):
    table = Empirical(TABLE, np.bincount(DRAWS, row_weights))
    return mmd(table, nodes, weights, kernel=KERNEL)


def peak_bytes(job):
    job()  # compilation is not the fit's memory
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options", [{"refine": 1}, {"solver": "fw"}, {"equal_weights": True}], ids=str
)
@pytest.mark.parametrize(
    "row_weights", [None, np.maximum(X[:, 0], 0)], ids=["plain", "weighted"]
)
def test_estimated_mmd_errs_by_its_standard_error(options, row_weights):
    scores = []
    for seed in range(8):
        sampler = KernelHerdingSampler(
            30, kernel=KERNEL, max_candidates=300, random_state=seed, **options
        ).fit(X, sample_weight=row_weights)
        assert_array_equal(sampler.nodes_, X[sampler.node_indices_])
        assert row_weights is None or row_weights[sampler.node_indices_].min() > 0
        error = true_mmd(sampler.nodes_, sampler.weights_, row_weights)
        assert 0 < sampler.mmd_std_ < 0.25 * error
        scores.append((sampler.mmd_ - error) / sampler.mmd_std_)
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 2


def test_every_row_as_a_candidate_makes_the_mmd_exact():
    sampler = KernelHerdingSampler(
        30, kernel=KERNEL, max_candidates=None, refine=0
    ).fit(X)
    assert sampler.mmd_ == pytest.approx(true_mmd(sampler.nodes_, sampler.weights_))
    assert sampler.mmd_std_ == 0


def test_tol_and_moved_nodes_work_from_an_estimate():
    options = {"kernel": KERNEL, "candidates": 600, "refine": 0, "random_state": 0}
    rule = herd(Empirical(X), 200, tol=0.01, **options)
    assert (rule.stop_reason, rule.mmd <= 0.01) == ("tol", True)
    assert true_mmd(rule.nodes, rule.weights) == pytest.approx(0.01, rel=0.1)
    still, moved = (
        herd(Empirical(X), 8, move_nodes=flag, **options) for flag in (False, True)
    )
    error = true_mmd(moved.nodes, moved.weights)
    assert error < 0.8 * true_mmd(still.nodes, still.weights)
    assert abs(moved.mmd - error) < 4 * moved.mmd_std


def test_threads_do_not_change_a_bit():
    one, two = (
        KernelHerdingSampler(20, random_state=0, refine=1, n_jobs=n).fit(X)
        for n in (1, 2)
    )
    assert_array_equal(one.weights_, two.weights_)
    assert one.mmd_ == two.mmd_


def test_memory_map_is_not_loaded(tmp_path):
    def peak(n_rows):
        rows = np.memmap(tmp_path / str(n_rows), np.float32, "w+", shape=(n_rows, 5))
        rows.reshape(-1, *X.shape)[:] = X
        sampler = KernelHerdingSampler(5, max_candidates=32, refine=0, gamma=0.1)
        return peak_bytes(lambda: sampler.fit(rows))

    assert peak(1_000_000) < peak(200_000) + 500_000


def test_wide_sparse_rows_stay_sparse(plain_mmd):
    rows = sparse.random_array((600, 500_000), density=2e-5, format="csr", rng=0)
    sampler = KernelHerdingSampler(10, refine=1)
    assert peak_bytes(lambda: sampler.fit(rows).transform(rows)) < 60e6
    assert sparse.issparse(sampler.nodes_)
    expected = plain_mmd(
        lambda A, B: rbf_kernel(A, B, sampler.gamma_),
        rows,
        sampler.nodes_,
        sampler.weights_,
    )
    assert sampler.mmd_ == pytest.approx(expected)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_million_nodes_are_refused_with_their_size(method):
    rows = np.broadcast_to(X[:1], (2_000_000, 5))
    with pytest.raises(ValueError, match=r"n_nodes=1,000,000.*GB.*Lower n_nodes"):
        getattr(KernelHerdingSampler(1_000_000), method)(rows)


def test_features_that_cannot_fit_are_refused():
    sampler = KernelHerdingSampler(20, refine=0).fit(TABLE)
    with pytest.raises(ValueError, match="in batches"):
        sampler.transform(np.broadcast_to(X[:1], (10**12, 5)))


@pytest.mark.parametrize("seed", range(3))
def test_rare_rows_are_within_the_standard_error(seed):
    rows = np.random.default_rng(seed).poisson(1.0, size=(20_000, 2))
    sampler = KernelHerdingSampler(refine=0, random_state=seed).fit(rows)
    table = Empirical(*np.unique(rows, axis=0, return_counts=True))
    error = mmd(table, sampler.nodes_, sampler.weights_, kernel=sampler.kernel_)
    assert 1e-5 < error < sampler.mmd_ + 2 * sampler.mmd_std_
