"""Pictures of an aggregator's history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from skherd._validation import Floats, Indices
from skherd.aggregation import History
from skherd.aggregation._base import Aggregator
from skherd.mirror._losses import weighted_losses
from skherd.plot._axes import get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More bins than pixels only blur, and more colours than these cannot be told apart.
_MOST_BINS = 250
_COLOURS = (
    "tab:blue", "tab:orange", "tab:green", "tab:red", "tab:purple", "tab:brown",
    "tab:pink", "tab:olive", "tab:cyan", "navy", "gold", "lightgreen", "darkslategray",
    "lightskyblue",
)  # fmt: skip
_GREY = "0.8"


def plot_weights(aggregator: Aggregator, ax: Axes | None = None) -> Axes:
    """Stack the experts' weights along the stream.

    A long stream is averaged into 250 bins. Past 14 experts, those of least mean
    weight share one grey band.

    Parameters
    ----------
    aggregator : aggregator
        One that was fitted with ``store_history=True``.
    ax : matplotlib Axes, default=None
        Where to draw; by default, a new figure. The legend stands beside the axes, so
        make your own figure with ``layout="constrained"``.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> from skherd.plot import plot_weights
    >>> model = ForecastAggregator(store_history=True).fit([[1, 3], [2, 4]], [1, 2])
    >>> plot_weights(model).get_legend_handles_labels()[1]
    ['x0', 'x1']
    """
    history, ax = _history(aggregator), get_axes(ax)
    edges = _bin_edges(history)
    weights = _bin_sums(history.weights, edges) / np.diff(edges)[:, None]
    named, others = _rank(history)
    bands, labels = weights[:, named], [aggregator._names[i] for i in named]
    colours = list(_COLOURS[: len(named)])
    if len(others):
        bands = np.c_[bands, weights[:, others].sum(axis=1)]
        labels, colours = [*labels, f"{len(others)} others"], [*colours, _GREY]
    handles = ax.stackplot(
        edges, np.r_[bands, bands[-1:]].T, labels=labels, colors=colours,
        step="post", linewidth=0,
    )  # fmt: skip
    ax.set(xlim=(0, edges[-1]), ylim=(0, 1), xlabel="Row", ylabel="Weight")
    return _with_legend(ax, handles[::-1])


def plot_losses(aggregator: Aggregator, ax: Axes | None = None) -> Axes:
    """Draw each expert's cumulative loss above the mixture's, along the stream.

    A line rises while its expert does worse than the mixture, and is flat while it
    sleeps. An expert far worse than most runs off the top, so that it does not flatten
    the rest. Experts have the colours that `plot_weights` gives them.

    Parameters
    ----------
    aggregator : aggregator
        One that was fitted with ``store_history=True``.
    ax : matplotlib Axes, default=None
        Where to draw; by default, a new figure. The legend stands beside the axes, so
        make your own figure with ``layout="constrained"``.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> from skherd.plot import plot_losses
    >>> model = ForecastAggregator(store_history=True).fit([[1, 3], [2, 4]], [1, 2])
    >>> plot_losses(model).get_legend_handles_labels()[1]
    ['x0', 'x1', 'mixture']
    """
    history, ax = _history(aggregator), get_axes(ax)
    rows = (
        np.c_[history.forecasts, history.predictions],
        history.y,
        history.sample_weight,
    )
    losses = weighted_losses(rows, aggregator._stream["loss"])
    edges = _bin_edges(history)
    excess = _bin_sums(losses[:, :-1] - losses[:, -1:], edges).cumsum(axis=0)
    excess = np.r_[np.zeros_like(excess[:1]), excess]
    named, others = _rank(history)
    handles = [
        ax.plot(edges, excess[:, i], color=colour, label=aggregator._names[i])[0]
        for i, colour in zip(named, _COLOURS, strict=False)
    ]
    if len(others):
        lines = ax.plot(edges, excess[:, others], color=_GREY, linewidth=0.7, zorder=1)
        lines[0].set_label(f"{len(others)} others")
        handles.append(lines[0])
    handles.append(ax.axhline(0, color="black", linestyle="--", label="mixture"))
    ceiling = 4 * np.quantile(np.abs(excess[:, named]).max(axis=0), 0.5, method="lower")
    if 0 < ceiling < excess.max():
        ax.set_ylim(excess.min() - 0.05 * ceiling, ceiling)
    ax.set(
        xlim=(0, edges[-1]), xlabel="Row", ylabel="Cumulative loss above the mixture's"
    )
    return _with_legend(ax, handles)


def _history(aggregator: Aggregator) -> History:
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"aggregator must be one of skherd's; got {aggregator!r}.")
    if aggregator._fitted_stream()["history"] is None:
        raise ValueError("The aggregator must be fitted with store_history=True.")
    return aggregator.history_


def _bin_edges(history: History) -> Indices:
    n_rows = len(history.y)
    return np.linspace(0, n_rows, min(n_rows, _MOST_BINS) + 1).round().astype(np.intp)


def _bin_sums(table: Floats, edges: Indices) -> Floats:
    return np.add.reduceat(np.nan_to_num(table), edges[:-1])


def _rank(history: History) -> tuple[Indices, Indices]:
    """Return the experts that get a colour, in column order, and the rest."""
    order = np.argsort(-np.nansum(history.weights, axis=0), kind="stable")
    return np.sort(order[: len(_COLOURS)]), order[len(_COLOURS) :]


def _with_legend(ax: Axes, handles: list[Any]) -> Axes:
    ax.legend(
        handles=handles, loc="center left", bbox_to_anchor=(1, 0.5),
        fontsize="small", frameon=False,
    )  # fmt: skip
    return ax
