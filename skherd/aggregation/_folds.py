"""Out-of-fold forecasts, and the members refitted on all rows, in one batch of jobs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from skherd._validation import Floats, Indices
from skherd.aggregation._labels import encode
from skherd.aggregation._members import (
    Params,
    consult,
    fitted,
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

    def forecasts(self, opinions: Floats) -> Floats:
        """Return what the rule scores, from opinions of shape (n_rows, ..., width)."""
        if self.classes is None:
            return opinions[..., 0]
        columns = encode(self.y, self.classes, self.sample_weight)
        true_class = opinions[np.arange(len(columns)), ..., columns]
        return np.maximum(true_class, _LEAST_PROBABILITY)


def cross_fit(
    members: list[tuple[str, Any]],
    X: Any,
    targets: Targets,
    splits: list[tuple[Indices, Indices]],
    params: dict[str, Params],
    n_jobs: int | None,
    verbose: bool,
) -> tuple[list[Any], Indices, Floats]:
    """Return the refitted members, the rows that were tested, and their forecasts.

    A row that several folds test gets the mean of their forecasts.
    """
    n_rows = len(targets.y)
    times_tested = np.bincount(np.concatenate([t for _, t in splits]), minlength=n_rows)
    tested, everything = (
        np.flatnonzero(times_tested),
        targets.counted(np.arange(n_rows)),
    )
    trained = [(name, member) for name, member in members if not is_frozen(member)]
    jobs = []
    for name, member in trained:
        jobs.append(
            delayed(fitted)(name, member, X, targets.y, params[name], everything)
        )
        jobs += [
            delayed(_test_fold)(name, member, X, targets, params[name], train, test)
            for train, test in splits
        ]
    run = Parallel(n_jobs, return_as="generator" if verbose else "list")
    progress = tqdm(run(jobs), "Members and folds", len(jobs), disable=not verbose)
    results = iter(list(progress))

    estimators, sums = [], np.zeros((n_rows, len(members)))
    for column, (name, member) in enumerate(members):
        if is_frozen(member):
            estimators.append(member)
            forecasts = _test(name, member, X, targets, tested)
            sums[tested, column] = forecasts * times_tested[tested]
        else:
            estimators.append(next(results))
            for _, test in splits:
                np.add.at(sums[:, column], test, next(results))
    return estimators, tested, sums[tested] / times_tested[tested, None]


def _test_fold(
    name: str,
    member: Any,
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
    model = fitted(name, member, X, targets.y, params, train)
    return _test(name, model, X, targets, test)


def _test(name: str, model: Any, X: Any, targets: Targets, rows: Indices) -> Floats:
    opinions = consult(name, model, subset(X, rows), targets.classes)
    return targets.take(rows).forecasts(opinions)
