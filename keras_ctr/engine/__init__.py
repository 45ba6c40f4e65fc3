"""What trains and scores a model: the trainer, the model's parts, its batches and its scorer."""
