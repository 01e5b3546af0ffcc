"""Keeps a released name working after it has been renamed."""

from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type[Any])


def aliases(**current_names: str) -> Callable[[Class], Class]:
    """`@aliases(old="new")` makes `old` read the attribute `new`, and set it in the constructor."""

    def decorate(cls: Class) -> Class:
        construct = cls.__init__

        @wraps(construct)
        def renaming(self: Any, *arguments: Any, **keywords: Any) -> None:
            given = {new: keywords.pop(old) for old, new in current_names.items() if old in keywords}
            construct(self, *arguments, **keywords | given)

        cls.__init__ = renaming
        for old, new in current_names.items():
            setattr(cls, old, property(attrgetter(new)))
        return cls

    return decorate
