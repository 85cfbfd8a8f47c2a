"""Training any estimator on a few weighted rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    clone,
)
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_array, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
    validate_data,
)

from skherd._data import take_rows
from skherd._kernels import Rows, check_finite, check_rows, load
from skherd._storage import Stored
from skherd._validation import (
    Floats,
    Indices,
    Seed,
    check_count,
    check_masses,
    unchanged_on_error,
)
from skherd.herding._sampler import KernelHerdingSampler

# Rows to herd together: their positions, their coordinates and their share of nodes.
Group = tuple[Indices, Rows, int]


class Coreset(Stored, MetaEstimatorMixin, BaseEstimator):
    """What the regressor and the classifier share."""

    _default_estimator: type

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_nodes: int = 100,
        preprocessor: Any = None,
        sampler: KernelHerdingSampler | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_nodes = n_nodes
        self.preprocessor = preprocessor
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Choose weighted rows, and fit the estimator on them.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. The estimator gets the chosen ones untouched.
        y : array-like of shape (n_samples,)
            The targets. The regressor also takes (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A row of weight 0 is never chosen.

        Returns
        -------
        self
        """
        with unchanged_on_error(self):
            self._check_params()
            validate_data(self, X, y, skip_check_array=True)
            X, y = indexable(X, self._check_targets(y))
            weights = np.ones(len(y)) if sample_weight is None else sample_weight
            weights = check_masses("sample_weight", weights, len(y))
            estimator = clone(self._template())
            sampler = self._make_sampler(equal_weights=not _weight_parameter(estimator))

            indices, masses = [], []
            coordinates = self._coordinates(X, y, weights)
            for rows, points, n_nodes in self._groups(coordinates, y, weights):
                picks, shares = _choose(sampler, points, weights[rows], n_nodes)
                indices.append(rows[picks])
                masses.append(shares * weights[rows].sum())
            order = np.concatenate(indices).argsort()
            self.node_indices_ = chosen = np.concatenate(indices)[order]
            self.sample_weight_ = np.concatenate(masses)[order]
            _call(
                estimator, "fit", take_rows(X, chosen), y[chosen], self.sample_weight_
            )
            self.estimator_ = estimator
        return self

    def predict(self, X: Any, **params: Any) -> Any:
        """Return the fitted estimator's predictions, of shape (n_samples, ...).

        It also gets `params`, such as a Gaussian process's ``return_std=True``.
        """
        return self._ask("predict", X, **params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._inner())
        tags.input_tags.sparse = inner.input_tags.sparse
        return tags

    def _check_targets(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _groups(self, points: Rows, y: np.ndarray, weights: Floats) -> Iterator[Group]:
        raise NotImplementedError

    def _template(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _inner(self) -> Any:
        return getattr(self, "estimator_", self._template())

    def _ask(self, method: str, X: Any, **params: Any) -> Any:
        check_is_fitted(self)
        if self.preprocessor is None:
            check_rows(X, estimator=self, lazy=True)
        validate_data(self, X, reset=False, skip_check_array=True)
        return getattr(self.estimator_, method)(X, **params)

    def _check_params(self) -> None:
        check_count("n_nodes", self.n_nodes)
        for name, method in [("estimator", "fit"), ("preprocessor", "fit_transform")]:
            part = getattr(self, name)
            if part is not None and not hasattr(part, method):
                raise ValueError(
                    f"{name} must have {method}, or be None; got {part!r}."
                )
        if not isinstance(self.sampler, KernelHerdingSampler | None):
            raise ValueError(
                f"sampler must be a KernelHerdingSampler or None; got {self.sampler!r}."
            )

    def _make_sampler(self, equal_weights: bool) -> KernelHerdingSampler:
        sampler = (
            KernelHerdingSampler() if self.sampler is None else clone(self.sampler)
        )
        if equal_weights or sampler.equal_weights:
            sampler.set_params(
                equal_weights=True, solver="auto", tol=0.0, max_iter=None
            )
        return sampler.set_params(random_state=self.random_state)

    def _coordinates(self, X: Any, y: np.ndarray, weights: Floats) -> Rows:
        """Return the rows in the space where distances are taken."""
        if self.preprocessor is not None:
            X = _call(clone(self.preprocessor), "fit_transform", X, y, weights)
        name = "X" if self.preprocessor is None else "The preprocessor's output"
        try:
            points = load(check_rows(X, name, estimator=self))
            check_finite(points, name)
        except ValueError as error:
            raise ValueError(
                f"{error}\nHerding needs a finite table: a preprocessor can make one."
            ) from error
        return _standardise(points, weights) if self.preprocessor is None else points


class CoresetRegressor(RegressorMixin, Coreset):
    """Train a costly regressor on a few weighted rows that stand for all of them.

    The rows are herded on X and y together, both standardised. So a kernel with a
    length scale per feature needs one more for each target.

    Parameters
    ----------
    estimator : regressor, default=None
        The model to train; None is ``Ridge()``. The weights reach it, or the last
        step of a pipeline. If it takes none, the rows are herded with equal weights.
    n_nodes : int, default=100
        The most rows to train on.
    preprocessor : transformer, default=None
        Maps X to the space where distances are taken, for herding alone. None
        standardises. With one, X may hold strings and missing values.
    sampler : KernelHerdingSampler, default=None
        A template for the kernel and the solver. Its `n_nodes` and `random_state`
        are overridden, and for equal weights its `solver`, `tol` and `max_iter`.
    random_state : int, RandomState or Generator, default=None
        Seeds the draw of candidates from many rows.

    Attributes
    ----------
    estimator_ : regressor
        The fitted clone of `estimator`.
    node_indices_ : ndarray of shape (n_chosen,)
        The chosen rows' positions in X, in ascending order.
    sample_weight_ : ndarray of shape (n_chosen,)
        Their weights. They sum to the original total, so that a penalty keeps its
        strength.
    n_features_in_ : int
        The width of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skherd import CoresetRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CoresetRegressor(n_nodes=60).fit(X, y)
    >>> len(model.node_indices_), round(model.sample_weight_.sum())
    (60, 442)
    >>> model.score(X, y) > 0.43  # 0.45 from all rows
    True
    """

    _default_estimator = Ridge

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._inner())
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags

    def _check_targets(self, y: Any) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        check_finite(y.reshape(len(y), -1), "y")
        return y if y.size > len(y) else column_or_1d(y, warn=True)

    def _groups(self, points: Rows, y: np.ndarray, weights: Floats) -> Iterator[Group]:
        columns = [points, _standardise(y.reshape(len(y), -1), weights)]
        joint = (
            sparse.hstack(columns, "csr")
            if sparse.issparse(points)
            else np.hstack(columns)
        )
        rows = np.flatnonzero(weights)
        yield rows, joint[rows], self.n_nodes


def _estimator_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self._inner(), method))


class CoresetClassifier(ClassifierMixin, Coreset):
    """Train a costly classifier on a few weighted rows that stand for all of them.

    Each class is herded by itself, with its own bandwidth.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to train; None is ``LogisticRegression()``. The weights reach it, or
        the last step of a pipeline. If it takes none, the rows are herded with equal
        weights.
    n_nodes : int, default=100
        The most rows to train on, split by the classes' weights. Each class gets at
        least one, even if that exceeds `n_nodes`.
    preprocessor : transformer, default=None
        Maps X to the space where distances are taken, for herding alone. None
        standardises. With one, X may hold strings and missing values.
    sampler : KernelHerdingSampler, default=None
        A template for the kernel and the solver. Its `n_nodes` and `random_state`
        are overridden, and for equal weights its `solver`, `tol` and `max_iter`.
    random_state : int, RandomState or Generator, default=None
        Seeds the draw of candidates from many rows.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of `estimator`.
    classes_ : ndarray of shape (n_classes,)
        The labels that had weight.
    node_indices_ : ndarray of shape (n_chosen,)
        The chosen rows' positions in X, in ascending order.
    sample_weight_ : ndarray of shape (n_chosen,)
        Their weights. In each class they sum to the original total.
    n_features_in_ : int
        The width of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had them.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.svm import SVC
    >>> from skherd import CoresetClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = CoresetClassifier(SVC(), n_nodes=200).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    _default_estimator = LogisticRegression

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.estimator_.classes_

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """Return the estimator's probabilities, of shape (n_samples, n_classes)."""
        return self._ask("predict_proba", X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Floats:
        """Return their logarithms, of shape (n_samples, n_classes)."""
        return self._ask("predict_log_proba", X)

    @_estimator_has("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """Return the estimator's scores, of shape (n_samples, ...)."""
        return self._ask("decision_function", X)

    def _check_targets(self, y: Any) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        return column_or_1d(y, warn=True)

    def _groups(self, points: Rows, y: np.ndarray, weights: Floats) -> Iterator[Group]:
        weighted = np.flatnonzero(weights)
        labels = np.unique(y[weighted], return_inverse=True)[1]
        budgets = _split(self.n_nodes, np.bincount(labels, weights[weighted]))
        for label, budget in enumerate(budgets):
            rows = weighted[labels == label]
            yield rows, points[rows], int(budget)


def _choose(
    sampler: KernelHerdingSampler, points: Rows, weights: Floats, n_nodes: int
) -> tuple[Indices, Floats]:
    """Return the positions of the chosen points, and their shares."""
    size = len(weights)
    sampler.set_params(n_nodes=min(n_nodes, size))
    if sampler.equal_weights and n_nodes >= size and not np.ptp(weights):
        sampler._check_params()
        return np.arange(size), np.full(size, 1 / size)  # herding would repeat some
    sampler.fit(points, sample_weight=weights)
    return sampler.node_indices_, sampler.weights_


def _split(total: int, masses: np.ndarray) -> Indices:
    """Share out `total` by mass, at least one each, by the largest remainders."""
    if total <= len(masses):
        return np.ones(len(masses), dtype=np.intp)
    claims = np.maximum(total * masses / masses.sum() - 1, 0)
    quotas = (1 + (total - len(masses)) * claims / claims.sum()).round(9)
    counts = quotas.astype(np.intp)
    counts[np.argsort(counts - quotas, kind="stable")[: total - counts.sum()]] += 1
    return counts


def _standardise(X: Rows, weights: Floats) -> Rows:
    # Distances ignore the mean, and leaving it keeps sparse rows sparse.
    scaler = StandardScaler(with_mean=False).set_output(transform="default")
    return scaler.fit_transform(X, sample_weight=weights)


def _weight_parameter(estimator: Any) -> str | None:
    """Return the argument of `fit` by which weights reach the final model, if any."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{name}__{inner}"
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _weight_parameter(estimator.estimator)
    if isinstance(estimator, TransformedTargetRegressor):
        inner = estimator.regressor
        return "sample_weight" if inner is None else _weight_parameter(inner)
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _call(estimator: Any, method: str, X: Any, y: np.ndarray, weights: Floats) -> Any:
    """Call a fitting method, with the weights if it takes them."""
    name = _weight_parameter(estimator)
    # These weights are ours to give, so no step should have to request them.
    with config_context(enable_metadata_routing=False):
        return getattr(estimator, method)(X, y, **({name: weights} if name else {}))
