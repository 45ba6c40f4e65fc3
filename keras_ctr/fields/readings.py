from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Readings:
    """Raw columns that keep what has been read from them, since a field and its statistics read the same."""

    def __init__(self) -> None:
        self._readings: dict[tuple[Any, ...], Any] = {}

    def once(self, key: tuple[Any, ...], read: Callable[[], T]) -> T:
        """What `read` returns. It is called only the first time for each `key`."""
        if key not in self._readings:
            self._readings[key] = read()
        return self._readings[key]
