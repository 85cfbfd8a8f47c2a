"""What keeps pickles loadable in later releases."""

from typing import Any

import numpy as np

from skherd._validation import Seed, make_rng

FORMAT = 1


class Stored:
    """Pickles under its public name, with a format number.

    A subclass must be exported by the nearest public package, and must hold only
    plain values, arrays and public classes. Its own file is then free to move.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("skherd."):
            cls.__module__ = cls.__module__.partition("._")[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        stored_format = state.pop("_format")
        if stored_format > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored_format}, "
                f"but this release of skherd reads formats up to {FORMAT}. "
                "Upgrade skherd to load it."
            )
        vars(self).update(state)


def own_rng(random_state: Seed) -> np.random.Generator:
    """Return an unshared generator, to be stored as its `bit_generator.state`."""
    return np.random.Generator(np.random.PCG64(make_rng(random_state).integers(2**63)))


def resumed_rng(state: dict[str, Any]) -> np.random.Generator:
    """Return a generator that continues from the stored state of an `own_rng`."""
    bits = np.random.PCG64()
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)
