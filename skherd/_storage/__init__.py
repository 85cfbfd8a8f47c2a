"""What keeps pickles loadable in later releases."""

from skherd._storage._generators import own_rng, resumed_rng
from skherd._storage._stored import Migration, Stored, with_defaults

__all__ = ["Migration", "Stored", "own_rng", "resumed_rng", "with_defaults"]
