"""Sparse, convex weights for scikit-learn: mirror descent and kernel herding."""

from skherd.aggregation import (
    ForecastAggregator,
    MirrorDescentAggregator,
    MirrorDescentClassifier,
)

__all__ = [
    "ForecastAggregator",
    "MirrorDescentAggregator",
    "MirrorDescentClassifier",
]

__version__ = "1.0.0"
