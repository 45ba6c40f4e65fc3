"""A Keras 3 model zoo for click-through-rate prediction, from a raw table to a SavedModel that takes raw values."""

from keras_ctr import (
    callbacks,
    datasets,
    embeddings,
    exceptions,
    explain,
    fields,
    layers,
    metrics,
    models,
    optimizers,
    recommender,
    refresh,
    serving,
    spark,
)
from keras_ctr._legacy import formats as _formats
from keras_ctr.calibration import calibrate
from keras_ctr.comparison import compare
from keras_ctr.encoder import FieldEncoder
from keras_ctr.estimator import CTRClassifier, CTRRegressor, MultiTaskEstimator
from keras_ctr.history.transformer import History
from keras_ctr.io import read
from keras_ctr.io.one_hot import from_one_hot
from keras_ctr.loading import load, load_model
from keras_ctr.monitoring.shifts import drift
from keras_ctr.recommender import Recommender
from keras_ctr.reporting import report

_formats.register_modules()

__version__ = "0.3.0"

__all__ = [
    "CTRClassifier",
    "CTRRegressor",
    "FieldEncoder",
    "History",
    "MultiTaskEstimator",
    "Recommender",
    "calibrate",
    "callbacks",
    "compare",
    "datasets",
    "drift",
    "embeddings",
    "exceptions",
    "explain",
    "fields",
    "from_one_hot",
    "layers",
    "load",
    "load_model",
    "metrics",
    "models",
    "optimizers",
    "read",
    "recommender",
    "refresh",
    "report",
    "serving",
    "spark",
]
