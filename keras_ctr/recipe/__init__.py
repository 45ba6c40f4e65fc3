"""What `CTRClassifier` does: the FM stage and the network stage, as a series of trials that can each be resumed."""
