"""How the estimators train: a plan, then an FM and a network that starts from it, as trials that can be resumed."""
