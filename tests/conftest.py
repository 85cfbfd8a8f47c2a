import os

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "Agg"

# No deadline: the first call of a compiled function pays for its compilation.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The matrices here are small, and the tests share the cores among themselves."""
    with threadpool_limits(1):
        yield
