import io
import json
from pathlib import Path

import pandas as pd
import pytest

import keras_ctr as kc
from keras_ctr_cli import main

FIT = "recommend events.csv --user who --item what --time day --weight n --ranker none"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("events.csv").write_text("who,what,day,n\n007,tea,1,1\n007,=cup,2,1\n7,tea,1,2\n7,pot,2,0\nNA,tea,5,1\n")
    Path("later.csv").write_text("who,what,day,n\nNA,=cup,6,1\n")


def lists_of(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_it_writes_ids_as_they_were_read_and_no_formula(capsys):
    assert main([*FIT.split(), "-k", "1"]) == 0
    assert lists_of(capsys.readouterr().out).iloc[:, :3].to_numpy().tolist() == [
        ["007", "pot", "1"],
        ["7", "'=cup", "1"],
        ["NA", "'=cup", "1"],
    ]


def test_it_evaluates_saves_and_takes_in_new_events(capsys):
    assert main(f"{FIT} --test later.csv --save model".split()) == 0
    assert json.loads(capsys.readouterr().out)["ndcg"] == {"value": 1.0, "low": None, "high": None}
    for _ in range(2):
        assert main(["recommend", "later.csv", "--load", "model", "--only", "later.csv", "--out", "top.csv"]) == 0
    assert lists_of(Path("top.csv").read_text())["what"].tolist() == ["pot"]
    assert len(kc.Recommender.load("model").recommend("NA")) == 2
    assert main(["recommend", "--load", "model", "--allowed", "later.csv"]) == 0
    assert lists_of(capsys.readouterr().out)["who"].tolist() == ["7", "NA"]


@pytest.mark.parametrize(
    "command, message",
    [
        (f"{FIT} --out events.csv", "is one of the input files"),
        (f"{FIT} --out later.csv", "is no file of recommendations"),
        (f"{FIT} --save .", "is no saved recommender"),
        (f"{FIT} --load model", "cannot be chosen as well"),
        ("recommend events.csv", "has no column 'user', 'item'"),
        ("recommend", "Name the files"),
    ],
)
def test_a_mistake_gets_one_line_and_destroys_nothing(command, message, capsys):
    before = {file: file.read_text() for file in Path().iterdir()}
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err and {file: file.read_text() for file in Path().iterdir()} == before
