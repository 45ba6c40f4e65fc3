"""The scikit-learn face. Pickles of format version 1 look for their class here."""

from keras_ctr.estimator.classifier import CTRClassifier
from keras_ctr.estimator.multi_task import MultiTaskEstimator
from keras_ctr.estimator.regressor import CTRRegressor

__all__ = ["CTRClassifier", "CTRRegressor", "MultiTaskEstimator"]
