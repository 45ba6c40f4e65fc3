"""What a model has learned: which columns matter, which pairs interact, and why one row got its prediction."""

from keras_ctr.explain.fm_terms import breakdown
from keras_ctr.explain.shapley import contributions, plot_contributions
from keras_ctr.explain.shuffled import importance, pairs, plot_pairs

__all__ = ["breakdown", "contributions", "importance", "pairs", "plot_contributions", "plot_pairs"]
