"""Writes the tiny recommender that pins a format version, and its lists beside it: write_recommender.py FOLDER"""

import sys
from pathlib import Path

import simulated

import keras_ctr as kc

if __name__ == "__main__":
    folder, (events, items) = Path(sys.argv[1]), simulated.purchases(users=300, items=40, shelf_size=10)
    ranker = kc.CTRClassifier(model_params={"embedding_dim": 2, "hidden_units": (4,)}, max_epochs=8)
    recommender = kc.Recommender(time="time", ranker=ranker, random_state=0).fit(events, items=items)
    assert recommender.ranked_by_ == "ranker"
    recommender.save(folder)
    recommender.recommend(["user_1", "user_2", "visitor"], k=3).to_json(folder.with_suffix(".json"), orient="records")
