"""Where a picture is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: Axes | None) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "skherd.plot needs matplotlib: install the 'plot' extra, skherd[plot]."
        ) from error
    return pyplot.subplots(layout="constrained")[1]
