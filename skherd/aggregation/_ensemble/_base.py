"""What the regressor and the classifier share: members trained and weighed."""

import warnings
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit, check_cv
from sklearn.utils import Bunch, indexable
from sklearn.utils.validation import check_is_fitted

from skherd._batch import descend, is_smooth, solve_exactly
from skherd._data import by_label, check_columns, unmasked, warn_if_misaligned
from skherd._validation import (
    Floats,
    Indices,
    check_count,
    check_flag,
    check_number,
    check_option,
    unchanged_on_error,
)
from skherd.aggregation._base import Aggregator
from skherd.aggregation._checks import (
    check_forecasts,
    check_sample_weight,
    check_time_order,
)
from skherd.aggregation._ensemble._folds import Targets, cross_fit
from skherd.aggregation._ensemble._members import (
    Member,
    Params,
    is_frozen,
    keeps_learning,
    last_step,
    n_rows_of,
    subset,
    take_params,
)
from skherd.aggregation._ensemble._named_members import Members, NamedMembers
from skherd.aggregation._feedback import start_clock
from skherd.aggregation._stream import learn, newest_weights, skip
from skherd.mirror._play import check_prior
from skherd.mirror._recurrences import Loss, Rows

MAX_ITER, TOL = 1000, 1e-6


class Ensemble(NamedMembers, Aggregator):
    """An aggregator that trains its own members.

    A member predicts a forecast per row, or a probability per row and class.
    """

    solver: str
    batch_size: int | None
    max_iter: int
    tol: float
    n_jobs: int | None
    verbose: bool
    estimators_: list[Any]

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _check_targets(
        self, y: Any, sample_weight: Floats, streaming: bool, classes: Any
    ) -> Targets:
        raise NotImplementedError

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name."""
        check_is_fitted(self)
        return Bunch(**dict(zip(self._names, self.estimators_, strict=True)))

    def _members(self) -> list[Member]:
        adapted = vars(self).get("_adapted", {})
        pairs = zip(self._names, self.estimators_, strict=True)
        return [Member(name, model, *adapted.get(name, ())) for name, model in pairs]

    def _keep(self, members: list[Member]) -> None:
        """Store the members as plain values."""
        self.estimators_ = [member.estimator for member in members]
        self._adapted = {m.name: (m.labels, m.columns) for m in members}

    def _reset(self, X: Any) -> Members:
        """Check the parameters, open a stream, and return the members."""
        members = self._check_members()
        names, listed = [name for name, _ in members], self._listed()
        prior = by_label(self.prior, "prior", names, optional=[n for n, _ in listed])
        if prior is not None and np.shape(prior) == (len(listed),):
            prior = np.asarray(prior)[[name in names for name, _ in listed]]
        self._open(names, self._loss(), check_prior(prior, len(names)), start_clock())
        self._check_solver()
        self._check_batch_size()
        check_flag("verbose", self.verbose)
        self.__dict__.pop("n_features_in_", None)  # text has none to replace it
        self.__dict__.pop("_last_times", None)
        check_columns(self, X, reset=True)
        self._keep([Member(name, clone(member)) for name, member in members])
        self._trained, self.n_samples_seen_, self.n_iter_ = False, 0, 1
        return members

    def _check_solver(self) -> str:
        solver = check_option("solver", self.solver, ("auto", "batch", "online"))
        if solver == "auto":
            solver = "batch" if self.rule == "auto" and not self.average else "online"
        limits = (
            check_count("max_iter", self.max_iter),
            check_number("tol", self.tol, 0),
        )
        if limits != (MAX_ITER, TOL) and not (
            solver == "batch" and is_smooth(self._loss())
        ):
            raise ValueError(
                "max_iter and tol stop the batch solver under squared error or log "
                "loss. An online pass and the other losses have no use for them."
            )
        return solver

    def _check_batch_size(self) -> int | None:
        if self.batch_size is None:
            return None
        return check_count("batch_size", self.batch_size)

    def _fit(self, X: Any, y: Any, sample_weight: Any, params: Params) -> None:
        with unchanged_on_error(self):
            X, n_rows = _sliceable(X)
            if isinstance(self.cv, str) and self.cv == "prefit":
                raise ValueError(
                    "There is no cv='prefit'. Wrap each fitted member in "
                    "sklearn.frozen.FrozenEstimator, and leave cv as it is."
                )
            members = self._reset(X)
            weight = check_sample_weight(sample_weight, n_rows, allow_all_zero=False)
            targets = self._check_targets(y, weight, False, None)
            warn_if_misaligned(X, y=y, sample_weight=sample_weight, **params)
            if self._check_solver() == "online" or isinstance(self.cv, TimeSeriesSplit):
                check_time_order(self, X)
            trained = [pair for pair in members if not is_frozen(pair[1])]
            given = None if sample_weight is None else weight
            routed = self._route("fit", trained, given, params)
            cv = check_cv(self.cv, targets.y, classifier=is_classifier(self))
            splits = [(np.arange(0), np.arange(n_rows))]
            if trained:
                splits = _check_splits(cv.split(X, targets.y, **routed["cv"]), n_rows)
            refitted, tested, forecasts = cross_fit(
                self._members(), X, targets, splits, routed, self.n_jobs, self.verbose
            )
            self._keep(refitted)
            self._check_awake(forecasts)
            check_forecasts(forecasts, self._stream["prior"], self._names, tested)
            rows = forecasts, targets.outcomes()[tested], weight[tested]
            # After a batch fit too, this pass lets partial_fit carry on from here.
            self._stream, _ = learn(self._stream, rows)
            if self._check_solver() == "batch":
                self._stream["fixed"], self.n_iter_ = self._solve(rows)
            self._trained, self.n_samples_seen_ = True, n_rows

    def _check_awake(self, forecasts: Floats) -> None:
        """Refuse a member that predicts NaN on every out-of-fold row."""
        silent = np.isnan(forecasts).all(axis=0) & (self._stream["prior"] > 0)
        for member in compress(self._members(), silent):
            message = f"Member {member.name!r} predicts NaN on every row."
            # A frozen member may be waiting for rows of its own kind.
            if not is_frozen(member.estimator) or self._check_solver() == "batch":
                raise ValueError(f"{message} Mend it, or drop it.")
            warnings.warn(f"{message} It sleeps.", stacklevel=4)

    def _solve(self, rows: Rows) -> tuple[Floats, int]:
        """Return the best fixed weights on the rows where no member sleeps."""
        loss, prior = self._stream["loss"], self._stream["prior"]
        support = prior > 0
        forecasts, outcomes, sample_weight = rows[0][:, support], rows[1], rows[2]
        usable = (sample_weight > 0) & ~np.isnan(forecasts).any(axis=1)
        if not usable.any():
            raise ValueError(
                "The batch solver needs an out-of-fold row of positive weight on "
                "which no member predicts NaN. Change cv, or use solver='online'."
            )
        rows = forecasts[usable], outcomes[usable], sample_weight[usable]
        weights = np.zeros(len(prior))
        weights[support], n_iter = (
            descend(rows, loss, prior[support], self.max_iter, self.tol)
            if is_smooth(loss)
            else solve_exactly(rows, loss)
        )
        return weights, n_iter

    def _stream_rows(
        self, X: Any, y: Any, sample_weight: Any, params: Params, classes: Any = None
    ) -> Floats:
        """Learn from more rows, and return the mixed predictions issued for them."""
        with unchanged_on_error(self):
            X, n_rows = _sliceable(X)
            if self.__sklearn_is_fitted__():
                self._check_settings_kept()
                check_columns(self, X, reset=False)
            else:
                _warn_of_lost_fits(self._reset(X))
            weight = check_sample_weight(sample_weight, n_rows, allow_all_zero=True)
            targets = self._check_targets(y, weight, True, classes)
            warn_if_misaligned(X, y=y, sample_weight=sample_weight, **params)
            check_time_order(self, X)
            learning = [
                (name, member)
                for name, member in self.named_estimators_.items()
                if keeps_learning(member) or not (self._trained or is_frozen(member))
            ]
            given = None if sample_weight is None else weight
            routed = self._route("partial_fit", learning, given, params)
            size, issued = self._check_batch_size() or n_rows, []
            for first in range(0, n_rows, size):
                rows = np.arange(first, min(first + size, n_rows))
                issued.append(
                    self._update_weights(subset(X, rows), targets.take(rows), rows)
                )
                if len(counted := targets.counted(rows)):
                    self._update_members(X, targets, routed, counted)
            self.n_samples_seen_ += n_rows
        return np.concatenate(issued)

    def _update_weights(self, X: Any, targets: Targets, rows: Indices) -> Floats:
        """Let the members predict and the weights learn; return the mixture."""
        predictions, outcomes = self._member_predictions(X), targets.outcomes()
        if not self._can_forecast():
            self._stream = skip(self._stream, outcomes)
            return np.full(predictions[:, 0].shape, np.nan)
        forecasts = targets.forecasts(predictions)
        check_forecasts(forecasts, self._stream["prior"], self._names, rows)
        _warn_of_divergence(forecasts, outcomes, self._stream["prior"], self._names)
        weights = np.empty(forecasts.shape)
        self._stream, _ = learn(
            self._stream, (forecasts, outcomes, targets.sample_weight), weights=weights
        )
        self._warn_if_never_awake(forecasts)
        return _mixed(weights, predictions)

    def _warn_if_never_awake(self, forecasts: Floats) -> None:
        """Warn of a member that was trained here, and has only ever predicted NaN."""
        silent = np.isnan(forecasts).all(axis=0) & (self._stream["prior"] > 0)
        if self._trained and silent.any() and not np.isnan(self.loss_):
            never = silent & np.isnan(self.member_losses_)
            for member in compress(self._members(), never):
                if not is_frozen(member.estimator):
                    warnings.warn(
                        f"Member {member.name!r} has predicted NaN on every row so "
                        "far, and so has no weight.",
                        stacklevel=5,
                    )

    def _update_members(
        self, X: Any, targets: Targets, routed: dict[str, Params], rows: Indices
    ) -> None:
        """Replace the members by ones that have also learned these rows."""
        members, n_rows = [], len(targets.y)
        for member in self._members():
            name, params = member.name, routed.get(f"{member.name}__stream", {})
            if keeps_learning(member.estimator):
                params, setup = take_params(params, rows, n_rows), None
                if not self._trained:
                    setup = take_params(routed.get(f"{name}__head", {}), rows, n_rows)
                member = member.partial_fit(
                    subset(X, rows), targets.y[rows], params, setup, targets.classes
                )
            elif not (self._trained or is_frozen(member.estimator)):
                warnings.warn(
                    f"Member {name!r} has no partial_fit: it is fitted on the first "
                    f"{len(rows)} rows, and then stays as it is. Call fit first, or "
                    "bring a fitted model in a FrozenEstimator.",
                    stacklevel=4,
                )
                member = member.fit(X, targets.y, params, rows)
            members.append(member)
        self._keep(members)
        self._trained = True

    def _can_forecast(self) -> bool:
        frozen = [is_frozen(member) for member in self.estimators_]
        return self._trained or bool(self._stream["prior"][frozen].any())

    def _member_predictions(self, X: Any) -> Floats:
        """Return shape (n_rows, n_members, width), with NaN for a member asleep."""
        classes = getattr(self, "classes_", None)
        asleep = np.full((n_rows_of(X), 1 if classes is None else len(classes)), np.nan)
        return np.stack(
            [
                member.predict(X, classes)
                if self._trained or is_frozen(member.estimator)
                else asleep
                for member in self._members()
            ],
            axis=1,
        )

    def _predict(self, X: Any) -> Floats:
        """Return the members' predictions, mixed with the newest weights."""
        stream = self._fitted_stream()
        if not self._can_forecast():
            raise NotFittedError("No member is fitted: every row so far had weight 0.")
        # The members judge X first: they know best what is wrong with it.
        X, _ = _sliceable(X)
        predictions = self._member_predictions(X)
        check_columns(self, X, reset=False)
        totals = predictions.sum(axis=2)
        check_forecasts(totals, stream["prior"], self._names)
        return _mixed(newest_weights(stream, totals), predictions)


def _mixed(weights: Floats, predictions: Floats) -> Floats:
    return np.einsum("ti,tik->tk", weights, np.nan_to_num(predictions))


def _sliceable(X: Any) -> tuple[Any, int]:
    """Return X in a form whose rows can be taken, and their number."""
    (rows,) = indexable(unmasked(X))
    n_rows = n_rows_of(rows)
    if not n_rows:
        raise ValueError(f"X must be an array, a frame or a list with rows; got {X!r}.")
    return rows, n_rows


def _check_splits(splits: Any, n_rows: int) -> list[tuple[Indices, Indices]]:
    """Return the folds as positions, whether they came so or as masks."""
    rows = np.arange(n_rows)
    folds = [(rows[train], rows[test]) for train, test in splits if len(test)]
    if not folds:
        raise ValueError("cv must give at least one fold with test rows.")
    return folds


def _warn_of_lost_fits(members: Members) -> None:
    for name, member in members:
        try:
            check_is_fitted(member)
        except NotFittedError:
            continue
        if not is_frozen(last_step(member)):
            warnings.warn(
                f"Member {name!r} is fitted, but members are cloned, so it starts "
                "afresh. Wrap it in sklearn.frozen.FrozenEstimator to keep its fit.",
                stacklevel=4,
            )


def _warn_of_divergence(
    forecasts: Floats, outcomes: Floats, prior: Floats, names: list[str]
) -> None:
    peaks = np.fmax.reduce(np.abs(forecasts), axis=0)  # fmax skips NaN
    usual = np.fmax.reduce(np.abs(outcomes), initial=np.fmin.reduce(peaks))
    for member in np.flatnonzero((peaks > 1e6 * usual) & (prior > 0) & (usual > 0)):
        warnings.warn(
            f"Member {names[member]!r} has diverged: its forecasts are over a million "
            "times the outcomes, and spoil the mixture. Scale its input, or drop it.",
            stacklevel=5,
        )
