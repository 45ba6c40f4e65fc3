"""The warnings that keras_ctr gives, as classes for `warnings.filterwarnings(…, category=…)`."""

__all__ = ["BetterModelWarning", "DataWarning", "LeakWarning", "ModelWarning", "RepeatWarning", "StaleHistoryWarning"]


class DataWarning(UserWarning):
    """A table, a file or a label was read in a way that may not be what was meant."""


class LeakWarning(DataWarning):
    """One column gives the label away."""


class RepeatWarning(DataWarning):
    """Rows are no independent draws: they are copies, counted, grouped, or were taken in before."""


class StaleHistoryWarning(DataWarning):
    """Rows are scored long after the last that a history has taken in."""


class ModelWarning(UserWarning):
    """A model is not set up or trained as was asked, or cannot do what it is meant for."""


class BetterModelWarning(ModelWarning):
    """A simpler model validated better than the one that was asked for."""
