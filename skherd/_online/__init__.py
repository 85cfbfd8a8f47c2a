"""The online engine: it issues forecasts and learns outcomes, in many lanes."""

from skherd._online._engine import NO_LEVELS, Engine, Issued, over_awake
from skherd._online._events import Events, Sizes, chunks, make_events, prompt_events
from skherd._online._format_1 import upgrade_state, upgrade_stream
from skherd._online._layers import compose, shortlist, shortlist_width, start_shortlist
from skherd._online._least_squares import TOP_BANK, Bank, follow_leaders
from skherd._online._panel import Panel
from skherd._online._pooled import Pooled
from skherd._online._recurrences import Recurrence, radius, run_recurrence, start_sums
from skherd._online._scores import mean_losses, regret_bound, start_scores, summarise
from skherd._online._screen import n_clipped, without_wild
from skherd._online._state import (
    Arrays,
    State,
    all_finite,
    copied,
    grown,
    put_lanes,
    take_lanes,
)
from skherd._online._stream import Stream
from skherd._online._table import Batch, Table, column, joined, take, widened
from skherd._online._windows import run_starts

__all__ = [
    "NO_LEVELS",
    "TOP_BANK",
    "Arrays",
    "Bank",
    "Batch",
    "Engine",
    "Events",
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
    "grown",
    "joined",
    "make_events",
    "mean_losses",
    "n_clipped",
    "over_awake",
    "prompt_events",
    "put_lanes",
    "radius",
    "regret_bound",
    "run_recurrence",
    "run_starts",
    "shortlist",
    "shortlist_width",
    "start_scores",
    "start_shortlist",
    "start_sums",
    "summarise",
    "take",
    "take_lanes",
    "upgrade_state",
    "upgrade_stream",
    "widened",
    "without_wild",
]
