"""What trains and scores a model: the trainer, its step, its batches, and their distribution."""
