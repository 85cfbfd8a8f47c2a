"""Random generators that are stored as plain values."""

from typing import Any

import numpy as np

from skherd._validation import Seed, make_rng


def own_rng(random_state: Seed) -> np.random.Generator:
    """Return an unshared generator, to be stored as its `bit_generator.state`."""
    return np.random.Generator(np.random.PCG64(make_rng(random_state).integers(2**63)))


def resumed_rng(state: dict[str, Any]) -> np.random.Generator:
    """Return a generator that continues from the stored state of an `own_rng`."""
    bits = np.random.PCG64()
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)
