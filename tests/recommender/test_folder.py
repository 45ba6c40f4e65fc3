import json
import pickle
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import ROOT

import keras_ctr as kc
from keras_ctr.recommender import folder

SAVED = ROOT / "tests" / "saved" / "recommender_1"
EVENTS = {"user": list("aabbc"), "item": [1, 2, 1, 2, 1]}


@pytest.fixture
def small():
    return kc.Recommender(ranker=None).fit(EVENTS)


@pytest.mark.slow
def test_it_recommends_the_same_after_loading_and_goes_on_taking_events(fitted, shop, tmp_path):
    fitted.save(tmp_path / "saved")
    loaded = kc.Recommender.load(tmp_path / "saved")
    assert_frame_equal(loaded.recommend(), fitted.recommend())
    assert_frame_equal(loaded.validation_, fitted.validation_)
    assert loaded.get_params() == fitted.get_params()
    assert loaded.update(shop[1]).recommend().merge(shop[1]).empty


def test_a_pickle_opens_with_the_earlier_name_of_its_ids(small):
    earlier = pickle.dumps(small, protocol=2).replace(b"\nIdIndex\n", b"\nIds\n")
    assert b"recommender.ids\nIds\n" in earlier
    assert_frame_equal(pickle.loads(earlier).recommend(), small.recommend())


@pytest.mark.parametrize("saved", [SAVED, SAVED.with_name("recommender_2")], ids=["1", "2"])
def test_what_each_format_saved_recommends_as_it_did(saved):
    expected = pd.read_json(saved.with_suffix(".json"))
    lists = kc.Recommender.load(saved).recommend(expected["user"], k=3)
    assert_frame_equal(lists, expected, check_dtype=False, atol=1e-3)


def test_it_replaces_only_a_recommender_and_leaves_nothing_of_it(small, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="is no saved recommender"):
            small.save(path)
    small.save(shutil.copytree(SAVED, tmp_path / "saved"))
    listed = json.loads((tmp_path / "saved" / "recommender.json").read_text())["files"]
    assert {file.name for file in (tmp_path / "saved").iterdir()} == {"recommender.json", *listed}
    assert kc.Recommender.load(tmp_path / "saved").model_ is None and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_earlier_one(small, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    small.save(tmp_path)
    monkeypatch.setattr(folder, "_write_entities", full_disk)
    with pytest.raises(OSError, match="No space"):
        small.update({"user": ["c"], "item": [2]}).save(tmp_path)
    assert kc.Recommender.load(tmp_path).recommend("c")["item"].tolist() == [2]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("events.parquet", "PAR1", "events.parquet is missing or damaged"),
        ("recommender.json", '{"format_version": 1, "col', "recommender.json is cut off"),
        ("recommender.json", '{"format_version": 99}', "version 99, by a newer keras_ctr"),
    ],
)
def test_a_damaged_or_newer_folder_is_named(small, tmp_path, name, text, message):
    small.save(tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        kc.Recommender.load(tmp_path)
