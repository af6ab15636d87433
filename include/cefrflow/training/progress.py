"""How long work tells of its progress."""

from collections.abc import Callable

Advance = Callable[[int], object]
Progress = Callable[[str, int], Advance]  # starts a stage of so many texts


def silently(_stage: str, _total: int) -> Advance:
    return lambda _count: None
