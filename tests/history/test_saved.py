"""The files that `saved/write_history.py` wrote in the first format of a history. They go on where they were."""

import gzip
import pickle

import numpy as np
from numpy.testing import assert_allclose
from saved.write_history import LATER, PAST, log
from support import ROOT

import keras_ctr as kc

FOLDER = ROOT / "tests" / "saved" / "history_1"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))


def test_the_file_knows_the_rows_that_it_has_and_takes_in_more():
    history, (X, y) = kc.History.from_bytes((FOLDER / "history.zip").read_bytes()), log()
    history.update(X[PAST].tail(20)).update(X[LATER], y[LATER])
    assert_allclose(history.transform(X[LATER])[history.columns_], EXPECTED["columns"], atol=1e-9)


def test_a_pickled_classifier_with_pending_labels_scores_as_it_did():
    classifier, (X, y) = pickle.loads(gzip.decompress((FOLDER / "classifier.pickle.gz").read_bytes())), log()
    assert_allclose(classifier.observe(X[LATER], y[LATER]).predict_proba(X[LATER]), EXPECTED["scores"], atol=1e-5)
