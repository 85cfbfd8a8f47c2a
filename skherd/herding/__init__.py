"""Estimators that replace many rows by a few weighted ones."""

from skherd.herding._coreset import CoresetClassifier, CoresetRegressor
from skherd.herding._sampler import KernelHerdingSampler

__all__ = ["CoresetClassifier", "CoresetRegressor", "KernelHerdingSampler"]
