"""What the regressor and the classifier share: members trained and weighed."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from skherd._batch import descend, is_smooth, solve_exactly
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
from skherd.aggregation._checks import by_name, check_forecasts, check_sample_weight
from skherd.aggregation._feedback import start_clock
from skherd.aggregation._folds import Targets, cross_fit
from skherd.aggregation._members import (
    Params,
    blaming,
    consult,
    fitted,
    is_frozen,
    keeps_learning,
    last_step,
    n_rows_of,
    subset,
    take_params,
    updated,
)
from skherd.aggregation._roster import Members, Roster
from skherd.aggregation._stream import learn, newest_weights, skip
from skherd.mirror._play import check_prior
from skherd.mirror._recurrences import Loss, Rows

MAX_ITER, TOL = 1000, 1e-6


class Ensemble(Roster, Aggregator):
    """An aggregator that trains its own members.

    Members give opinions: a forecast per row, or a probability per row and class.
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

    def _reset(self, X: Any) -> Members:
        """Check the parameters, open a stream, and return the members."""
        members = self._check_members()
        names, listed = [name for name, _ in members], self._listed()
        prior = by_name(self.prior, names, [name for name, _ in listed])
        if prior is not None and np.shape(prior) == (len(listed),):
            prior = np.asarray(prior)[[name in names for name, _ in listed]]
        self._open(names, self._loss(), check_prior(prior, len(names)), start_clock())
        self._check_solver()
        self._check_batch_size()
        check_flag("verbose", self.verbose)
        self.__dict__.pop("n_features_in_", None)  # text has none to replace it
        validate_data(self, X, skip_check_array=True)
        self.estimators_ = [clone(member) for _, member in members]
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
            members = self._reset(X)
            weight = check_sample_weight(sample_weight, n_rows, allow_all_zero=False)
            targets = self._check_targets(y, weight, False, None)
            trained = [pair for pair in members if not is_frozen(pair[1])]
            given = None if sample_weight is None else weight
            routed = self._route("fit", trained, given, params)
            cv = check_cv(self.cv, targets.y, classifier=is_classifier(self))
            splits = [(np.arange(0), np.arange(n_rows))]
            if trained:
                splits = _check_splits(cv.split(X, targets.y, **routed["cv"]), n_rows)
            self.estimators_, tested, forecasts = cross_fit(
                members, X, targets, splits, routed, self.n_jobs, self.verbose
            )
            check_forecasts(forecasts, self._stream["prior"], self._names, tested)
            rows = forecasts, targets.outcomes()[tested], weight[tested]
            # After a batch fit too, this pass lets partial_fit carry on from here.
            self._stream, _ = learn(self._stream, rows)
            if self._check_solver() == "batch":
                self._stream["fixed"], self.n_iter_ = self._solve(rows)
            self._trained, self.n_samples_seen_ = True, n_rows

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
        """Learn from more rows, and return the mixed opinions issued for them."""
        with unchanged_on_error(self):
            X, n_rows = _sliceable(X)
            if self.__sklearn_is_fitted__():
                self._check_settings_kept()
                validate_data(self, X, skip_check_array=True, reset=False)
            else:
                _warn_of_lost_fits(self._reset(X))
            weight = check_sample_weight(sample_weight, n_rows, allow_all_zero=True)
            targets = self._check_targets(y, weight, True, classes)
            pupils = [
                (name, member)
                for name, member in self.named_estimators_.items()
                if keeps_learning(member) or not (self._trained or is_frozen(member))
            ]
            given = None if sample_weight is None else weight
            routed = self._route("partial_fit", pupils, given, params)
            size, issued = self._check_batch_size() or n_rows, []
            for first in range(0, n_rows, size):
                rows = np.arange(first, min(first + size, n_rows))
                issued.append(self._weigh(subset(X, rows), targets.take(rows), rows))
                if len(counted := targets.counted(rows)):
                    self._teach(X, targets, routed, counted)
            self.n_samples_seen_ += n_rows
        return np.concatenate(issued)

    def _weigh(self, X: Any, targets: Targets, rows: Indices) -> Floats:
        """Let the members forecast and the weights learn; return the mixed opinions."""
        opinions, outcomes = self._opinions(X), targets.outcomes()
        if not self._can_forecast():
            self._stream = skip(self._stream, outcomes)
            return np.full(opinions[:, 0].shape, np.nan)
        forecasts = targets.forecasts(opinions)
        check_forecasts(forecasts, self._stream["prior"], self._names, rows)
        _warn_of_divergence(forecasts, outcomes, self._stream["prior"], self._names)
        weights = np.empty(forecasts.shape)
        self._stream, _ = learn(
            self._stream, (forecasts, outcomes, targets.sample_weight), weights=weights
        )
        return _mixed(weights, opinions)

    def _teach(
        self, X: Any, targets: Targets, routed: dict[str, Params], rows: Indices
    ) -> None:
        """Replace the members by ones that have also learned these rows."""
        members, n_rows = [], len(targets.y)
        for name, member in self.named_estimators_.items():
            params = routed.get(f"{name}__stream", {})
            if keeps_learning(member):
                params, setup = take_params(params, rows, n_rows), None
                if not self._trained:
                    setup = take_params(routed.get(f"{name}__head", {}), rows, n_rows)
                    if targets.classes is not None:
                        params["classes"] = targets.classes
                with blaming(name, "learn from the stream"):
                    member = updated(
                        member, subset(X, rows), targets.y[rows], params, setup
                    )
            elif not (self._trained or is_frozen(member)):
                warnings.warn(
                    f"Member {name!r} has no partial_fit: it is fitted on the first "
                    f"{len(rows)} rows, and then stays as it is. Call fit first, or "
                    "bring a fitted model in a FrozenEstimator.",
                    stacklevel=4,
                )
                member = fitted(name, member, X, targets.y, params, rows)
            members.append(member)
        self.estimators_, self._trained = members, True

    def _can_forecast(self) -> bool:
        frozen = [is_frozen(member) for member in self.estimators_]
        return self._trained or bool(self._stream["prior"][frozen].any())

    def _opinions(self, X: Any) -> Floats:
        """Return shape (n_rows, n_members, width), with NaN for a member asleep."""
        classes = getattr(self, "classes_", None)
        asleep = np.full((n_rows_of(X), 1 if classes is None else len(classes)), np.nan)
        opinions = np.stack(
            [
                consult(name, member, X, classes)
                if self._trained or is_frozen(member)
                else asleep
                for name, member in self.named_estimators_.items()
            ],
            axis=1,
        )
        opinions[np.isnan(opinions).any(axis=2)] = np.nan
        return opinions

    def _predict(self, X: Any) -> Floats:
        """Return the members' opinions, mixed with the newest weights."""
        stream = self._fitted_stream()
        if not self._can_forecast():
            raise NotFittedError("No member is fitted: every row so far had weight 0.")
        # The members judge X first: they know best what is wrong with it.
        X, _ = _sliceable(X)
        opinions = self._opinions(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        totals = opinions.sum(axis=2)
        check_forecasts(totals, stream["prior"], self._names)
        return _mixed(newest_weights(stream, totals), opinions)


def _mixed(weights: Floats, opinions: Floats) -> Floats:
    return np.einsum("ti,tik->tk", weights, np.nan_to_num(opinions))


def _sliceable(X: Any) -> tuple[Any, int]:
    """Return X in a form whose rows can be taken, and their number."""
    (rows,) = indexable(X)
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
