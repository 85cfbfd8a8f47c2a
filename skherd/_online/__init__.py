"""The online engine: it issues forecasts and learns outcomes, in many lanes."""

from skherd._online._engine import LARGEST, NO_LEVELS, Engine, Issued, over_awake
from skherd._online._events import Sizes, chunks, make_events, prompt_events
from skherd._online._format_1 import upgrade_state, upgrade_stream
from skherd._online._layers import compose, shortlist, shortlist_width, start_shortlist
from skherd._online._least_squares import TOP_BANK, Bank, follow_leaders
from skherd._online._panel import Panel
from skherd._online._pooled import Pooled
from skherd._online._recurrences import Recurrence, radius, run_recurrence, start_sums
from skherd._online._scores import mean_losses, regret_bound, summarise
from skherd._online._screen import n_clipped, without_wild
from skherd._online._state import (
    State,
    all_finite,
    copied,
)
from skherd._online._stream import Stream
from skherd._online._table import Batch, Table, column, take
from skherd._online._windows import run_starts

__all__ = [
    "LARGEST",
    "NO_LEVELS",
    "TOP_BANK",
    "Bank",
    "Batch",
    "Engine",
    "Issued",
    "Panel",
    "Pooled",
    "Recurrence",
    "Sizes",
    "State",
    "Stream",
    "Table",
    "all_finite",
    "chunks",
    "column",
    "compose",
    "copied",
    "follow_leaders",
    "make_events",
    "mean_losses",
    "n_clipped",
    "over_awake",
    "prompt_events",
    "radius",
    "regret_bound",
    "run_recurrence",
    "run_starts",
    "shortlist",
    "shortlist_width",
    "start_shortlist",
    "start_sums",
    "summarise",
    "take",
    "upgrade_state",
    "upgrade_stream",
    "without_wild",
]
