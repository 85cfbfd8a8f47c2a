"""Out-of-fold forecasts, and the members refitted on all rows, in one batch of jobs."""

from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from skherd._progress import ProgressBar
from skherd._validation import Floats, Indices
from skherd.aggregation._ensemble._labels import encode
from skherd.aggregation._ensemble._members import (
    Member,
    Params,
    is_frozen,
    subset,
)

# The floor of sklearn.metrics.log_loss, which keeps the loss and its slope finite.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


class Targets(NamedTuple):
    """Checked targets and sample weights. A regression has no classes."""

    y: NDArray
    sample_weight: Floats
    classes: NDArray | None = None

    def take(self, rows: Indices) -> "Targets":
        """Return the targets of some rows."""
        return Targets(self.y[rows], self.sample_weight[rows], self.classes)

    def counted(self, rows: Indices) -> Indices:
        """Return those of the rows that have a positive weight."""
        return rows[self.sample_weight[rows] > 0]

    def outcomes(self) -> Floats:
        """Return what the rule aims at: y, or probability 1 for the true class."""
        return self.y if self.classes is None else np.ones(len(self.y))

    def forecasts(self, predictions: Floats) -> Floats:
        """Return what the rule scores, from an array of shape (n_rows, ..., width)."""
        if self.classes is None:
            return predictions[..., 0]
        columns = encode(self.y, self.classes, self.sample_weight)
        true_class = predictions[np.arange(len(columns)), ..., columns]
        return np.maximum(true_class, _LEAST_PROBABILITY)


def cross_fit(
    members: list[Member],
    X: Any,
    targets: Targets,
    splits: list[tuple[Indices, Indices]],
    params: dict[str, Params],
    n_jobs: int | None,
    verbose: bool,
) -> tuple[list[Member], Indices, Floats]:
    """Return the refitted members, the rows that were tested, and their forecasts.

    A row that several folds test gets the mean of their forecasts.
    """
    n_rows = len(targets.y)
    times_tested = np.bincount(np.concatenate([t for _, t in splits]), minlength=n_rows)
    tested, counted = np.flatnonzero(times_tested), targets.counted(np.arange(n_rows))
    jobs = []
    for member in members:
        if not is_frozen(member.estimator):
            own = params[member.name]
            jobs.append(delayed(member.fit)(X, targets.y, own, counted))
            jobs += [delayed(_test_fold)(member, X, targets, own, *s) for s in splits]
    results = iter(_run(jobs, n_jobs, verbose))

    refitted, sums = [], np.zeros((n_rows, len(members)))
    for column, member in enumerate(members):
        if is_frozen(member.estimator):
            refitted.append(member)
            forecasts = _test(member, X, targets, tested)
            sums[tested, column] = forecasts * times_tested[tested]
        else:
            refitted.append(next(results))
            for _, test in splits:
                np.add.at(sums[:, column], test, next(results))
    return refitted, tested, sums[tested] / times_tested[tested, None]


def _run(jobs: list[Any], n_jobs: int | None, verbose: bool) -> list[Any]:
    # Some of joblib's backends hand over their results only at the end.
    as_they_come = verbose and get_active_backend()[0].supports_return_generator
    results = Parallel(n_jobs, return_as="generator" if as_they_come else "list")(jobs)
    return list(
        ProgressBar(results, "Members and folds", len(jobs), disable=not verbose)
    )


def _test_fold(
    member: Member,
    X: Any,
    targets: Targets,
    params: Params,
    train: Indices,
    test: Indices,
) -> Floats:
    train = targets.counted(train)
    if targets.classes is not None and len(np.unique(targets.y[train])) == 1:
        # Many classifiers refuse a single class, and the rest can only name it.
        certain = 1.0 * (targets.classes == targets.y[train[0]])
        return targets.take(test).forecasts(np.tile(certain, (len(test), 1)))
    return _test(member.fit(X, targets.y, params, train), X, targets, test)


def _test(member: Member, X: Any, targets: Targets, rows: Indices) -> Floats:
    predictions = member.predict(subset(X, rows), targets.classes)
    return targets.take(rows).forecasts(predictions)
