"""Rank a million pages, overall and for the readers of one page."""

import numpy as np
from scipy import sparse

from skherd.games import pagerank

# Links favour low-numbered pages, and the last tenth of the pages link nowhere.
n_pages, n_links = 1_000_000, 5_000_000
rng = np.random.default_rng(0)
sources = rng.integers(900_000, size=n_links)
targets = (n_pages * rng.random(n_links) ** 2).astype(int)
web = sparse.csr_array((np.ones(n_links), (sources, targets)), (n_pages, n_pages))

for title, start in ("Overall", None), ("From page 777", np.arange(n_pages) == 777):
    result = pagerank(web, personalization=start)
    print(f"{title}: {result.nit} iterations, L1 error under {result.error_bound:.0e}")
    for page in np.argsort(-result.x)[:3]:
        print(f"  page {page:7}  rank {result.x[page]:.5f}")
