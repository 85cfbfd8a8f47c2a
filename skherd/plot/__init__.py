"""Pictures of aggregators and quadrature rules. They need the ``plot`` extra."""

from skherd.plot._aggregation import plot_losses, plot_weights

__all__ = ["plot_losses", "plot_weights"]
