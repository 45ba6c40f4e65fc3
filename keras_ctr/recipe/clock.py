"""The time that a fit has, and one bar for its progress."""

import contextlib
import math
import time
from collections.abc import Iterator

from threadpoolctl import threadpool_limits
from tqdm import tqdm


class Clock:
    """Starts when it is made. The bar counts rounds, whose number is not known ahead."""

    def __init__(self, limit: float | None, shown: bool) -> None:
        self.started, self.limit = time.perf_counter(), math.inf if limit is None else limit
        self.bar = tqdm(desc="Reading", disable=not shown, bar_format="{desc}: {n} rounds in {elapsed}{postfix}")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around a fit. Its products in NumPy are small, and after each the other threads of BLAS would spin."""
        with self.bar, threadpool_limits(1, "blas"):
            yield

    @property
    def left(self) -> float:
        return self.started + self.limit - time.perf_counter()

    def deadline(self, share: float) -> float:
        """The moment at which this share of the time that is left will be over."""
        return time.perf_counter() + share * self.left

    def show(self, trial: str, score_name: str, best_score: float) -> None:
        self.bar.set_description_str(trial, refresh=False)
        if not math.isnan(best_score):
            self.bar.set_postfix_str(f"validation {score_name.upper()} {best_score:.4f}", refresh=False)
        self.bar.update()
