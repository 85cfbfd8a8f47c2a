"""What keeps pickles loadable in later releases."""

from typing import Any

FORMAT = 1


class Stored:
    """Pickles under its public name, with a format number.

    A subclass must be exported by the nearest public package, and must hold only
    plain values, arrays and public classes. Its own file is then free to move.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("skherd."):
            cls.__module__ = cls.__module__.partition("._")[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        stored_format = state.pop("_format")
        if stored_format > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored_format}, "
                f"but this release of skherd reads formats up to {FORMAT}. "
                "Upgrade skherd to load it."
            )
        vars(self).update(state)
