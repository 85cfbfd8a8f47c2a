"""The parameters that an engine is built from, and that cannot change under it."""

from numbers import Real
from typing import Any

import numpy as np

from skherd._validation import check_flag
from skherd.mirror import Rule

_SETTINGS = (
    "rule", "loss", "quantile", "prior", "average", "delay", "block_size", "screen",
    "correct", "store_history", "id_col", "quantile_col", "max_wait",
)  # fmt: skip
_SCALARS = (str, int, float, type(None), Real)


def read_settings(model: Any) -> dict[str, Any]:
    """Return a copy of a model's settings, in a form that == can compare."""
    given = vars(model)
    return {
        name: given[name] if isinstance(given[name], _SCALARS) else _plain(given[name])
        for name in _SETTINGS
        if name in given
    }


def check_settings_kept(model: Any, before: dict[str, Any]) -> None:
    """Refuse to go on under settings that the stream would ignore."""
    given = vars(model)
    changed = [
        name
        for name, old in before.items()
        if given[name] is not old and _plain(given[name]) != old
    ]
    if changed:
        raise ValueError(
            f"{', '.join(changed)} changed in mid-stream. Set it back, or start "
            "afresh with fit or with a clone."
        )


def is_auto(value: Any) -> bool:
    """Tell whether a parameter, of whatever type, is left to us."""
    return isinstance(value, str) and value == "auto"


def check_screen(screen: Any, rule: Any) -> bool:
    """Tell whether to screen. "auto" leaves a named rule its own results."""
    if is_auto(screen):
        return is_auto(rule)
    return check_flag("screen, unless it is 'auto',", screen)


def _plain(value: Any) -> Any:
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Rule):
        return [type(value).__name__, *map(_plain, vars(value).values())]
    return dict(value) if hasattr(value, "keys") else np.asarray(value).tolist()
