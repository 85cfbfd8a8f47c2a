"""The aggregators that train their own members, and their default members."""

from skherd.aggregation._ensemble._classifier import MirrorDescentClassifier
from skherd.aggregation._ensemble._moments import RunningDiscriminant, RunningRidge
from skherd.aggregation._ensemble._regressor import MirrorDescentAggregator

__all__ = [
    "MirrorDescentAggregator",
    "MirrorDescentClassifier",
    "RunningDiscriminant",
    "RunningRidge",
]
