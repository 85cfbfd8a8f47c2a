"""The online rules: parameter objects, each in charge of one recurrence."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from skherd._storage import Stored
from skherd._validation import Floats, check_count, check_number
from skherd.mirror import _recurrences
from skherd.mirror._recurrences import Loss, Rows

State: TypeAlias = dict[str, Floats]
# The predictions, and a function that returns the weights, which few callers need.
Played: TypeAlias = tuple[Floats, Callable[[], Floats]]


class Game(NamedTuple):
    """Rows for a rule to play, with a positive prior that sums to 1.

    Under late feedback a row comes twice: with weight 0 when its forecast is issued,
    and again when its outcome is known. `as_issued` maps a table with a row per visit
    to what it held at the first visit.
    """

    rows: Rows
    loss: Loss
    prior: Floats
    as_issued: Callable[[Floats], Floats]

    @property
    def radius(self) -> float:
        """The largest ln(1 / prior), which is ln n for a uniform prior."""
        return -math.log(self.prior[self.prior.argmin()])

    def run(self, recurrence: Callable, *settings: Any, **state: Floats) -> Played:
        """Call a compiled recurrence, which updates `state` in place."""
        shape = self.rows[0].shape
        weights, predictions = np.empty(shape), np.empty(shape[0])
        recurrence(
            self.rows, self.loss, self.prior, weights, predictions, *settings, **state
        )
        return predictions, lambda: _normalised(weights)


class Rule(BaseEstimator):
    """A way to turn regrets into weights. It holds parameters, never state."""

    def _start(self, n_experts: int) -> State:
        """Check the parameters, and return the state before the first row."""
        raise NotImplementedError

    def _play(self, game: Game, state: State) -> Played:
        """Forecast and learn each row in turn, updating `state` in place."""
        raise NotImplementedError


class DualAveraging(Stored, Rule):
    """Adaptive mirror descent: exponential weights at a rising temperature.

    After k rows the weights are softmax(R / beta), where R sums the regrets and
    beta = M sqrt((k + 1) / ln n). If M bounds half the range of every gradient, the
    mean regret after N rows is at most 2 M sqrt(ln n / N), against any adversary.

    Parameters
    ----------
    gradient_bound : float, default=None
        M. `None` takes the largest half range so far, so that units do not matter.
    horizon : int, default=None
        N, if it is known. The temperature is then M sqrt(N / (2 ln n)) throughout,
        and the bound at N improves by a factor of sqrt(2).

    References
    ----------
    Juditsky, Nazin, Tsybakov and Vayatis (2005). Recursive aggregation of estimators
    by the mirror descent algorithm with averaging.

    Examples
    --------
    >>> from skherd.mirror import DualAveraging, ExpertWeights
    >>> experts = ExpertWeights(2, rule=DualAveraging(gradient_bound=0.5))
    >>> experts.update([0.0, 1.0]).weights.round(2)
    array([0.76, 0.24])
    """

    def __init__(
        self, gradient_bound: float | None = None, horizon: int | None = None
    ) -> None:
        self.gradient_bound = gradient_bound
        self.horizon = horizon

    def _start(self, n_experts: int) -> State:
        state = {"regret": np.zeros(n_experts), **_zeros(1, "bound", "n_steps")}
        if self.horizon is not None:
            check_count("horizon", self.horizon)
        if self.gradient_bound is not None:
            state["bound"] += check_number(
                "gradient_bound", self.gradient_bound, 0, closed="neither"
            )
        return state

    def _play(self, game: Game, state: State) -> Played:
        settings = game.radius, int(self.horizon or 0), self.gradient_bound is None
        return game.run(_recurrences.play_dual_averaging, *settings, **state)


class AdaHedge(Stored, Rule):
    """Exponential weights whose temperature follows the data.

    The weights are softmax(R / beta) with beta = Delta / ln n. Delta sums the
    mixability gaps, beta ln sum_i w_i exp(r_i / beta), and twice Delta bounds the
    total regret. On easy data it stops growing, and the rule follows the leader.

    References
    ----------
    de Rooij, van Erven, Grunwald and Koolen (2014). Follow the leader if you can,
    hedge if you must.

    Examples
    --------
    >>> from skherd.mirror import AdaHedge, ExpertWeights
    >>> ExpertWeights(2, rule=AdaHedge()).update([0.0, 1.0]).weights.round(2)
    array([0.8, 0.2])
    """

    def _start(self, n_experts: int) -> State:
        return {"regret": np.zeros(n_experts), "gap": np.zeros(1)}

    def _play(self, game: Game, state: State) -> Played:
        return game.run(_recurrences.play_adahedge, game.radius, **state)


class Multiscale(Stored, Rule):
    """Mirror descent at several memories at once; the default on a stream.

    Each memory H has a member that discounts its sums of regrets R and of squared
    regrets V by 1 - 1/H a row, and plays softmax(3 R / s - ln s). Here s^2 is V plus
    a hundredth of the like sum for an expert that knows the outcome. One more member
    is `AdaHedge`, which never forgets, and `AdaHedge` on top mixes the members'
    forecasts. The members that forget are a heuristic; the two others keep the worst
    case near that of `AdaHedge`.

    Parameters
    ----------
    memories : sequence of float, default=(3, 10, 30, 100, 300, 1000)
        How many rows each member remembers; each is at least 1.

    Examples
    --------
    >>> from skherd import ForecastAggregator
    >>> from skherd.mirror import Multiscale
    >>> forecasts, y = [[0.0, 1.0]] * 220, [0.0] * 200 + [1.0] * 20
    >>> model = ForecastAggregator(rule=Multiscale(memories=[5, 50]))
    >>> model.fit(forecasts, y).weights_.round(1)
    array([0., 1.])
    """

    def __init__(self, memories: Sequence[float] = (3, 10, 30, 100, 300, 1000)) -> None:
        self.memories = memories

    def _start(self, n_experts: int) -> State:
        if np.ndim(self.memories) != 1 or not len(self.memories):
            raise ValueError(
                f"memories must be a sequence of numbers; got {self.memories!r}."
            )
        memories = np.array([check_number("memories", m, 1) for m in self.memories])
        return {
            "decay": 1 - 1 / memories,
            **_zeros((len(memories), n_experts), "regret", "variance", "floor"),
            "lasting_regret": np.zeros(n_experts),
            "top_prior": np.full(len(memories) + 1, 1 / (len(memories) + 1)),
            "top_regret": np.zeros(len(memories) + 1),
            **_zeros(1, "lasting_gap", "top_gap"),
        }

    def _play(self, game: Game, state: State) -> Played:
        n_rows, n_forgetting = len(game.rows[0]), len(state["decay"])
        weights = np.empty((n_rows, *state["regret"].shape))
        forecasts = np.empty((n_rows, n_forgetting + 1))
        _recurrences.play_forgetting(
            game.rows, game.loss, game.prior, weights, forecasts,
            state["decay"], state["regret"], state["variance"], state["floor"],
        )  # fmt: skip
        forecasts[:, -1], lasting_weights = game.run(
            _recurrences.play_adahedge,
            game.radius,
            regret=state["lasting_regret"],
            gap=state["lasting_gap"],
        )
        # Scored on fresh forecasts that nobody could issue, short memories would win.
        issued = game.as_issued(forecasts), *game.rows[1:]
        top = Game(issued, game.loss, state["top_prior"], game.as_issued)
        predictions, top_weights = top.run(
            _recurrences.play_adahedge,
            top.radius,
            regret=state["top_regret"],
            gap=state["top_gap"],
        )

        def expert_weights() -> Floats:
            trust = top_weights()
            mixed = np.einsum("tk,tki->ti", trust[:, :-1], _normalised(weights))
            return mixed + trust[:, -1:] * lasting_weights()

        return predictions, expert_weights


class MLPol(Stored, Rule):
    """Polynomial weights with a rate per expert, as in R's opera.

    The weights are in proportion to max(R, 0) / (V + B), where R sums an expert's
    regrets, V their squares, and B is the largest square of any expert. Experts that
    trail the mixture get weight 0.

    References
    ----------
    Gaillard, Stoltz and van Erven (2014). A second-order bound with excess losses.

    Examples
    --------
    >>> from skherd.mirror import ExpertWeights, MLPol
    >>> ExpertWeights(3, rule=MLPol()).update([0.0, 0.0, 1.0]).weights
    array([0.5, 0.5, 0. ])
    """

    def _start(self, n_experts: int) -> State:
        return {**_zeros(n_experts, "regret", "variance"), "largest": np.zeros(1)}

    def _play(self, game: Game, state: State) -> Played:
        return game.run(_recurrences.play_mlpol, **state)


class BOA(Stored, Rule):
    """Bernstein online aggregation, as in R's opera.

    The weights are softmax(R / sqrt(V) - ln(V) / 2), where V sums 2.2 r^2 and R sums
    r - r^2 / sqrt(V) over an expert's regrets r. An expert with no regret yet keeps
    its prior.

    References
    ----------
    Wintenberger (2017). Optimal learning with Bernstein online aggregation.

    Examples
    --------
    >>> from skherd.mirror import BOA, ExpertWeights
    >>> ExpertWeights(2, rule=BOA()).update([0.0, 1.0]).weights.round(2)
    array([0.79, 0.21])
    """

    def _start(self, n_experts: int) -> State:
        return _zeros(n_experts, "regret", "variance")

    def _play(self, game: Game, state: State) -> Played:
        return game.run(_recurrences.play_boa, **state)


class FixedShare(Stored, Rule):
    """Exponential weights at a fixed rate, with a share handed back to the prior.

    Each row, w becomes share * prior + (1 - share) * softmax(ln w + rate * r).

    Parameters
    ----------
    learning_rate : float
        The rate, in units of 1 / loss. It must be tuned to the data's scale.
    share : float, default=0.0
        About how often per row the best expert changes, from 0 to 1. At 0 the rule
        is plain exponential weighting.

    References
    ----------
    Herbster and Warmuth (1998). Tracking the best expert.

    Examples
    --------
    >>> from skherd.mirror import ExpertWeights, FixedShare
    >>> experts = ExpertWeights(2, rule=FixedShare(learning_rate=50.0, share=0.1))
    >>> experts.update([0.0, 1.0]).weights.round(2)
    array([0.95, 0.05])
    """

    def __init__(self, learning_rate: float, share: float = 0.0) -> None:
        self.learning_rate = learning_rate
        self.share = share

    def _start(self, n_experts: int) -> State:
        check_number("learning_rate", self.learning_rate, 0, closed="neither")
        check_number("share", self.share, 0, 1)
        return _zeros(n_experts, "scores")

    def _play(self, game: Game, state: State) -> Played:
        settings = float(self.learning_rate), float(self.share)
        return game.run(_recurrences.play_fixed_share, *settings, **state)


NAMED_RULES: dict[str, type[Rule]] = {
    "multiscale": Multiscale,
    "dual_averaging": DualAveraging,
    "adahedge": AdaHedge,
    "mlpol": MLPol,
    "boa": BOA,
}


def _zeros(shape: int | tuple[int, int], *names: str) -> State:
    return {name: np.zeros(shape) for name in names}


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
