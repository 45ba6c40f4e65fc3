"""What a column is. Each kind turns raw values into ids twice: with pandas, and with TensorFlow for the export."""

from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.cross import Cross
from keras_ctr.fields.hashed import Hashed
from keras_ctr.fields.lists import MultiValued, Sequence
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.text import Text
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.fields.vector import Vector

__all__ = ["Categorical", "Cross", "Hashed", "MultiValued", "Numeric", "Sequence", "Text", "Timestamp", "Vector"]
