"""Several models on one split, or period by period."""

from keras_ctr.comparison.backtesting import backtest
from keras_ctr.comparison.table import compare

__all__ = ["backtest", "compare"]
