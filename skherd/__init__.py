"""Sparse, convex weights for scikit-learn: mirror descent and kernel herding."""

from skherd.aggregation import (
    ForecastAggregator,
    MirrorDescentAggregator,
    MirrorDescentClassifier,
)
from skherd.herding import CoresetClassifier, CoresetRegressor, KernelHerdingSampler

__all__ = [
    "CoresetClassifier",
    "CoresetRegressor",
    "ForecastAggregator",
    "KernelHerdingSampler",
    "MirrorDescentAggregator",
    "MirrorDescentClassifier",
]

__version__ = "1.0.0"
