"""States and streams as format 1 stored them: one lane, and only the rule's stage."""

from typing import Any

import numpy as np

from skherd._losses import LogLoss, restore_loss
from skherd._online._clock import Clock
from skherd._online._engine import Engine
from skherd._online._recurrences import start_sums
from skherd._online._scores import COUNT, LOSS, MASS, PLAYED, REGRET, start_scores
from skherd._online._state import Arrays, State, in_lanes
from skherd._online._stream import Stream


def upgrade_state(old: Arrays) -> State:
    """Return the state of a rule, which its arrays' names tell from the others."""
    if "decay" in old:
        parts = {
            "rule.forgetting": _sums(
                old["regret"], old["variance"], old["floor"][:, 0]
            ),
            "rule.lasting": _sums(old["lasting_regret"], 0, old["lasting_gap"]),
            "rule.top": _sums(old["top_regret"], 0, old["top_gap"]),
        }
    else:
        totals = [old[k] for k in ("bound", "n_steps", "gap", "largest") if k in old]
        regret = old["scores"] if "scores" in old else old["regret"]
        parts = {"rule": _sums(regret, old.get("variance", 0), *totals)}
    return in_lanes(parts, 1)


def upgrade_stream(old: dict[str, Any]) -> dict[str, Any]:
    """Return a stored stream that carries on as the old one would, with no screen."""
    loss, prior = restore_loss(*old["loss"]), np.array(old["prior"])
    engine = Engine(old["rule"], loss, prior, calibrates=not isinstance(loss, LogLoss))
    clock = Clock(**old["clock"], longest=old["clock"]["block_size"])
    state = engine.start(1, clock.period) | upgrade_state(old["state"])

    waiting = dict(old["queue"]) if len(old["queue"].get("outcomes", ())) else {}
    if waiting:
        waiting["lead"] = np.zeros(len(waiting["outcomes"]), dtype=np.intp)
    if "issued" in waiting:
        members = np.hsplit(waiting.pop("issued"), [-1])
        waiting["rule.forgetting"], waiting["rule.lasting"] = members

    scores, known = start_scores(len(prior)), [*range(len(prior)), -1]
    scores[np.ix_([MASS, LOSS, REGRET], known)] = old["sums"]
    scores[COUNT] = scores[MASS]  # rows were not counted, but most weigh 1
    if old["played"] is not None:
        scores[PLAYED, :-2] = old["played"]
    averages = old["played"] is not None
    return Stream(engine, clock, state, waiting, scores, averages).stored()


def _sums(regret: Any, variance: Any, *totals: Any) -> Arrays:
    sums = start_sums(*np.atleast_2d(regret).shape[::-1])
    sums["regret"][:], sums["variance"][:] = regret, variance
    for place, total in enumerate(totals):
        sums["totals"][:, place] = total
    return sums
