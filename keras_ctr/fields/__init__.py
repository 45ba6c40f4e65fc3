"""What a column is. Each kind has one `encode`, which serves training, scoring and both exports."""

from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.cross import Cross
from keras_ctr.fields.hashed import Hashed
from keras_ctr.fields.lists import MultiValued, Sequence
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.text import Text
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.fields.vector import Vector

__all__ = ["Categorical", "Cross", "Hashed", "MultiValued", "Numeric", "Sequence", "Text", "Timestamp", "Vector"]
