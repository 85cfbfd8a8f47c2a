"""The aggregator for many series in a long frame."""

from skherd.aggregation._panel._aggregator import PanelAggregator

__all__ = ["PanelAggregator"]
