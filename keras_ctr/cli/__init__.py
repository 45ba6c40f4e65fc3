"""The commands of `keras-ctr`, one a file. Their arguments are in `keras_ctr_cli`."""
