"""Sparse, convex weights for scikit-learn: mirror descent and kernel herding."""

__version__ = "1.0.0"
