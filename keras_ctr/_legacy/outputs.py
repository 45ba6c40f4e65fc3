"""What format version 1 wrote otherwise, in metrics.json and in a report's page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

PAGE_TITLE = "Click model report"  # all that marks its page as ours
_METRICS = ("auc", "log_loss", "normalized_entropy", "calibration_ratio", "calibration_error")


def upgraded(facts: dict[str, Any]) -> dict[str, Any]:
    """It did not list which of its facts are metrics."""
    return {"metrics": _METRICS} | facts


def classes_beside(facts: Mapping[str, Any]) -> list[Any] | None:
    """It kept a classifier's classes only beside the model."""
    return facts.get("classes")
