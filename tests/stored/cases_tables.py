"""What compress returns, and how it carries on."""

import numpy as np

from skherd import compress

TABLE = np.c_[np.sin(np.arange(40)), np.arange(40) % 3]


def resume_sample(sample):
    return np.r_[
        sample.rows.ravel(),
        sample.indices,
        sample.weights,
        sample.mmd,
        sample.counts(100),
        sample.assign(TABLE),
        sample.report()["error"],
    ]


CASES = {
    "Sample": (lambda: compress(TABLE, 6, sample_weight=np.arange(40)), resume_sample),
}
