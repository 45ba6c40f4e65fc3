"""What is predicted. A task owns all that depends on the kind of label."""

from keras_ctr.tasks.base import Task as Task
from keras_ctr.tasks.binary import Binary as Binary
from keras_ctr.tasks.funnel import Funnel as Funnel
from keras_ctr.tasks.kinds import by_kind as by_kind
from keras_ctr.tasks.multi import MultiTask as MultiTask
from keras_ctr.tasks.rate import Rate as Rate
from keras_ctr.tasks.regression import Regression as Regression
