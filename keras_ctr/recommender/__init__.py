"""From a log of events to recommendations, and the parts for those who train a model of their own."""

from keras_ctr.recommender.labelled import labelled_table
from keras_ctr.recommender.metrics import ranking_metrics
from keras_ctr.recommender.recommender import Recommender

__all__ = ["Recommender", "labelled_table", "ranking_metrics"]
