"""A backend's threads do not survive a fork, and a child that needs them would wait for ever."""

import os

_first_user: int | None = None


def require_unforked() -> None:
    """Call it before using the backend. It raises in a process that was forked after such a call."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had already used a model, and the backend would hang in it. "
            'Load the model after the fork, or start processes with multiprocessing.get_context("spawn").'
        )
