"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a task's name, the steps done, and the total if it is known."""


def silent(task: str, done: int, total: int | None) -> None:
    """Report progress to nobody."""
