"""The sparse step, the scorer, batches and the cluster, on TensorFlow."""
