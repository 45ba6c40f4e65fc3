"""What is predicted. A task owns all that depends on the kind of label."""

from keras_ctr.tasks.base import Task as Task
from keras_ctr.tasks.binary import Binary as Binary
