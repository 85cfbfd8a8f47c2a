"""Pickling under public names, with a format number for each class."""

import pkgutil
from collections.abc import Callable
from typing import Any, ClassVar, Self, SupportsIndex, TypeAlias

# Takes an object's attributes from one format to the next.
Migration: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]


class Stored:
    """Pickles under its public name, with a format number.

    A subclass must be exported by its top-level package, and must hold only plain
    values, arrays and public classes. Its own file is then free to move.

    To change what a class stores, append a function to its `_migrations`. Its format
    is one more than their number, and an older pickle passes through those it lacks.
    """

    _migrations: ClassVar[tuple[Migration, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": 1 + len(self._migrations)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        stored_format, newest = state.pop("_format"), 1 + len(self._migrations)
        if stored_format > newest:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored_format}, "
                f"but this release of skherd reads its formats up to {newest}. "
                "Upgrade skherd to load it."
            )
        for migrate in self._migrations[stored_format - 1 :]:
            state = migrate(state)
        vars(self).update(state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        kind = type(self)
        if not kind.__module__.startswith("skherd."):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return object.__new__, (_PublicName(kind),), self.__getstate__()

    def __copy__(self) -> Self:
        # copy.copy would hand the arguments above to object.__new__ unresolved.
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin


class _PublicName:
    """Unpickles as a class, which pickle itself would name by its private file."""

    def __init__(self, kind: type) -> None:
        self.name = f"skherd.{kind.__module__.split('.')[1]}:{kind.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.name,)


def with_defaults(**attributes: Any) -> Migration:
    """Return a migration that adds attributes, at values that keep the old results."""
    return lambda state: attributes | state
