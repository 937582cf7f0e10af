"""A property that is worked out once."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class once(Generic[T]):
    """A cached property that has a lock for each instance.

    Before Python 3.12, `functools.cached_property` has one lock for all instances, so threads would take turns.
    """

    def __init__(self, work_out: Callable[[Any], T]) -> None:
        self._work_out = work_out

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        known = vars(instance)
        name = self._work_out.__name__
        with known.setdefault(f"{name} lock", threading.Lock()):
            if name not in known:
                known[name] = self._work_out(instance)
        return cast(T, known[name])
