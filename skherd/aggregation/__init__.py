"""Estimators that combine predictors with convex weights."""

from skherd.aggregation._ensemble import (
    MirrorDescentAggregator,
    MirrorDescentClassifier,
    RunningDiscriminant,
    RunningRidge,
)
from skherd.aggregation._forecast import ForecastAggregator
from skherd.aggregation._history import History

__all__ = [
    "ForecastAggregator",
    "History",
    "MirrorDescentAggregator",
    "MirrorDescentClassifier",
    "RunningDiscriminant",
    "RunningRidge",
]
