"""How the estimators train: an FM, then a network that starts from it, as trials that can each be resumed."""
