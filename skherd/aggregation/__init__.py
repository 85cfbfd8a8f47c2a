"""Estimators that combine predictors with convex weights."""

from skherd.aggregation._classifier import MirrorDescentClassifier
from skherd.aggregation._forecast import ForecastAggregator
from skherd.aggregation._history import History
from skherd.aggregation._moments import RunningDiscriminant, RunningRidge
from skherd.aggregation._regressor import MirrorDescentAggregator

__all__ = [
    "ForecastAggregator",
    "History",
    "MirrorDescentAggregator",
    "MirrorDescentClassifier",
    "RunningDiscriminant",
    "RunningRidge",
]
