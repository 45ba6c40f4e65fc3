from keras_ctr import callbacks, fields, layers, metrics, models, optimizers
from keras_ctr.encoder import FieldEncoder
