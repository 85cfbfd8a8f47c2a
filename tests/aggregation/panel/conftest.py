import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_panel():
    """Make overlapping windows of three experts, on series of very different sizes."""

    def make(n_series=4, n_cutoffs=8, horizon=3, seed=0):
        rng = np.random.default_rng(seed)
        series, cutoff, lead = np.indices((n_series, n_cutoffs, horizon)).reshape(3, -1)
        time, size = cutoff + lead + 1, 10.0 ** (series % 4)
        y = (10 + rng.normal(size=(n_series, n_cutoffs + horizon + 1)))[series, time]
        noise = rng.normal(size=(len(y), 3)) * [0.3, 0.6, 1.2] + [0, 0.2, -0.5]
        frame = pd.DataFrame((y[:, None] + noise) * size[:, None], columns=list("abc"))
        ids = [f"site {number}" for number in series]
        return frame.assign(unique_id=ids, cutoff=cutoff, ds=time, y=y * size)

    return make
