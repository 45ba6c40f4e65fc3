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
from keras_ctr._system.version import VERSION as _VERSION
from keras_ctr.calibration import calibrate
from keras_ctr.comparison import backtest, compare
from keras_ctr.encoder import FieldEncoder
from keras_ctr.estimator import CTRClassifier, CTRRegressor, MultiTaskEstimator
from keras_ctr.history.transformer import History
from keras_ctr.io import read
from keras_ctr.io.one_hot import from_one_hot
from keras_ctr.loading import load, load_model
from keras_ctr.monitoring.shifts import drift
from keras_ctr.recommender import Recommender
from keras_ctr.reporting import report
from keras_ctr.serving.gate.decision import gate

_formats.register_modules()

__version__ = _VERSION

__all__ = [
    "CTRClassifier",
    "CTRRegressor",
    "FieldEncoder",
    "History",
    "MultiTaskEstimator",
    "Recommender",
    "backtest",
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
    "gate",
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
