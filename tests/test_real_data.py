"""Floors of accuracy on real data."""

import keras
import pytest
import tasks
from sklearn.metrics import roc_auc_score
from support import predict

import keras_ctr as kc

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("data")]


def auc(model, X, y):
    return roc_auc_score(y, predict(model, X))


@pytest.mark.filterwarnings("error:.*An exact copy")
def test_fm_and_both_forms_of_fnn_on_ml_100k():
    task = tasks.ml_100k()
    encoder = kc.FieldEncoder().fit(task.train[0])

    def fit(model, *callbacks, epochs=20):
        stop = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
        return model.fit(*task.train, 1024, epochs, 0, [stop, *callbacks], validation_data=task.validation).history

    fm = kc.models.FM(encoder, 20)
    fit(fm)
    assert auc(fm, *task.test) >= 0.780
    for form in ({}, {"activation": "relu", "field_bias": False}):
        started, random = (kc.models.FNN(encoder, 20, (32, 48, 32), **form) for _ in range(2))
        assert fit(started, kc.callbacks.FMWeightTransfer(fm))["val_auc"][0] > fit(random, epochs=1)["val_auc"][0]
        assert auc(started, *task.test) >= 0.780


def test_an_exact_copy_is_doubted_on_the_criteo_sample():
    X, y = tasks.criteo().train
    fm = kc.models.FM(kc.FieldEncoder().fit(X))
    fm.fit(X, y, verbose=0)
    with pytest.warns(kc.exceptions.ModelWarning, match="an id for every two rows.*scale=0.1"):
        kc.models.FNN(fm.encoder).fit(X, y, epochs=0, callbacks=[kc.callbacks.FMWeightTransfer(fm)])


def test_the_default_classifier_on_the_criteo_sample():
    task = tasks.criteo()
    classifier = kc.CTRClassifier(random_state=0, max_epochs=6).fit(*task.train, validation_data=task.validation)
    p = classifier.predict_proba(task.test[0])
    assert roc_auc_score(task.test[1], p[:, 1]) > 0.76
    assert p[:, 1].mean() == pytest.approx(task.test[1].mean(), rel=0.06)


@pytest.mark.parametrize("name, floor", [("employee", 0.88), ("reviews", 0.94)])
def test_the_default_classifier_on_rare_ids_and_on_text(name, floor):
    task = tasks.TASKS[name]()
    classifier = kc.CTRClassifier(random_state=0, max_epochs=6).fit(*task.train, validation_data=task.validation)
    assert roc_auc_score(task.test[1], classifier.predict_proba(task.test[0])[:, 1]) > floor


@pytest.mark.parametrize(
    "path, options, fields, held_out_floor",
    [
        (
            "criteo-sample/train.tsv.gz",
            {"label": "y", "names": ["y", *tasks.CRITEO_COUNTS, *tasks.CRITEO_CATEGORIES]},
            39,
            0.72,
        ),
        ("frappe/test.libfm.gz", {}, 10, 0.88),
        # Only 55 clicks are held out, so chance gives 0.5 ± 0.04. Logistic regression gives 0.63 to 0.65.
        ("ipinyou-sample/train.fm.txt.gz", {"field_map": tasks.DATA / "ipinyou-sample/featindex.fm.txt.gz"}, 16, 0.6),
    ],
    ids=["criteo", "frappe", "ipinyou"],
)
def test_files_train_as_they_are(data, path, options, fields, held_out_floor):
    files = kc.read(data / path, **options)
    model = kc.models.FM(kc.FieldEncoder().fit(files), 4)
    assert len(model.encoder.fields_) == fields
    floor = 0.65 if path.startswith("ipinyou") else 0.7  # that sample has few clicks to learn from
    history = model.fit(files, epochs=3, validation_split=0.2, verbose=0).history
    assert history["auc"][-1] > floor
    assert history["val_auc"][-1] > held_out_floor


def test_ml_1m_trains_with_its_genres():
    task = tasks.ml_1m()
    X, y = (part[:200_000] for part in task.train)
    model = kc.models.FNN(kc.FieldEncoder().fit(X), 4, (16,))
    model.fit(X, y, epochs=2, verbose=0)
    assert len(kc.embeddings.get(model, "genres")) == 18 and auc(model, *task.validation) > 0.76


def test_the_amazon_histories_train():
    task = tasks.amazon()
    model = kc.models.DIN(kc.FieldEncoder(tasks.AMAZON_FIELDS).fit(task.train[0]), 4, (16,), learning_rate=0.01)
    model.fit(*task.train, verbose=0)
    assert auc(model, *task.test) > 0.62
