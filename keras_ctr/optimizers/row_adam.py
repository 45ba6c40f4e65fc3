import dataclasses
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import optimizer, tensors
from keras_ctr.optimizers.table_state import INITIAL_SQUARE, TableState

_SETTLING = threading.Lock()


@dataclasses.dataclass
class _Trained:
    """A variable and the optimizer's state for it."""

    variable: keras.Variable
    slots: list[keras.Variable]


@keras.saving.register_keras_serializable("keras_ctr")
class RowAdam(optimizer.Optimizer):
    """Adam that updates only the rows of a `FieldEmbedding` that a batch touches, yet keeps L2 on all of them.

    Ordinary weights get ordinary Adam. A row has two parts, its weight and its vector. Each part `x` has an L2
    strength `λ` and one mean squared gradient `s`, at first 1e-8. Step `t`, at learning rate `r`, does this:

    1. In a row that the batch touches, `n` steps after its last touch, with the gradient `g` summed over repeated
       ids, and with `c(n) = (1 - β₂ⁿ) / (1 - β₂ᵗ)`:

           s ← (1 - c(n)) s + c(n) mean((2λx)²) + c(1) mean(g²)
           x ← x - r g / (√s + ε)

    2. In every row: `x ← x exp(-2λr / (√s + ε))`.

    Adam with `λx²` in the loss comes to rest at the same point. Rows have no momentum: one that is seldom touched
    takes at once the move that Adam would spread over the following steps.

    As `s` stands still between touches, part 2 can wait: a row catches up when it is next read, from the sum of
    the learning rates since. `settle` makes all rows catch up. The zoo's models call it before anything reads their
    weights. Keras calls it when `fit` ends; in a model of your own, call it before you validate or save sooner.

    Args:
        learning_rate: A number or a schedule.
        beta_1: The decay of the mean gradient, for ordinary weights.
        beta_2: The decay of the mean squared gradient.
        epsilon: ε.
        kernel_decay: As AdamW's `weight_decay`, but only for the kernels of dense layers, so the table is not visited.
        **kwargs: As for any Keras optimizer. Clipping stays sparse; `weight_decay`, `use_ema`, `loss_scale_factor`
            and `gradient_accumulation_steps` visit the whole table at every step.
    """

    def __init__(
        self,
        learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        name: str = "row_adam",
        kernel_decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.kernel_decay = kernel_decay
        self._last_settled = 0.0  # a copy of `_settled_at`, which saves each request a read

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        # The sum of all learning rates so far, and that sum when the tables were last settled.
        self._clock, self._settled_at = (
            self.add_variable((), dtype=tensors.WIDEST_FLOAT, aggregation="only_first_replica", name=name)
            for name in ("clock", "settled_at")
        )
        self._trained = [_Trained(variable, self._add_slots(variable)) for variable in variables]

    def _add_slots(self, variable: keras.Variable) -> list[keras.Variable]:
        if not hasattr(variable, "row_l2"):
            return [self.add_variable_from_reference(variable, name) for name in ("mean", "square")]
        variable.row_l2.applied_by = weakref.ref(self)
        row = np.array([[INITIAL_SQUARE, INITIAL_SQUARE, 0, 0]], np.float32)
        return [self.add_variable((variable.shape[0], row.size), lambda shape, dtype: ops.tile(row, (shape[0], 1)))]

    def trained_variables(self) -> list[keras.Variable]:
        return [trained.variable for trained in self._trained]

    def _state_of(self, table: keras.Variable) -> TableState:
        (state,) = self._trained[self.index_of(table)].slots
        values, state, strengths = map(optimizer.local, (table, state, table.row_l2.strengths))
        clock, settled_at = (ops.cast(time.value, "float32") for time in (self._clock, self._settled_at))
        return TableState(values, state, strengths, table.row_l2.split, clock, settled_at, self.epsilon)

    def current(self, table: keras.Variable, rows: KerasTensor) -> KerasTensor:
        """The values that `rows` have once they have caught up. Nothing is written."""
        return self.read(table, rows).values

    def read(self, table: keras.Variable, rows: KerasTensor) -> TableState:
        """As `current`, with the state of those rows."""
        return self._state_of(table).read(rows)

    def update_step(self, gradient: optimizer.Gradient, variable: keras.Variable, learning_rate: KerasTensor) -> None:
        trained = self._trained[self.index_of(variable)]
        variable = trained.variable
        step = ops.cast(self.iterations, "float32") + 1
        rate = ops.cast(learning_rate, "float32")
        if hasattr(variable, "row_l2"):
            log_beta = float(np.log(self.beta_2))
            decayed = bool(self.weight_decay)  # by Keras, after the step read its rows
            self._state_of(variable).update(gradient, rate, step, log_beta, reread=decayed)
        elif 0 not in variable.shape:
            if self.kernel_decay and variable.name == "kernel":
                weights = optimizer.local(variable)
                weights.assign(weights * ops.cast(1 - self.kernel_decay * rate, variable.dtype))
            optimizer.adam(variable, trained.slots, gradient, step, rate, self.beta_1, self.beta_2, self.epsilon)

    def apply(self, grads: Sequence[optimizer.Gradient], trainable_variables: Any = None) -> None:
        rate = ops.cast(self.learning_rate, tensors.WIDEST_FLOAT)
        steps_before = self.iterations + 0  # its value now
        if self.loss_scale_factor or self.gradient_accumulation_steps:  # Keras does arithmetic on the gradients
            variables = trainable_variables or self.trained_variables()
            grads = [optimizer.dense(gradient, variable) for gradient, variable in zip(grads, variables, strict=True)]
        else:
            self.require_clipping()
        super().apply(grads, trainable_variables)
        if self.built:
            self._clock.assign_add(rate * ops.cast(self.iterations - steps_before, tensors.WIDEST_FLOAT))

    def settle(self) -> None:
        """Makes every row catch up with its decay. It changes nothing in the course of training."""
        if not self.built or (clock := optimizer.number_in(self._clock)) == self._last_settled:
            return
        with _SETTLING:  # threads that score at once must not each apply the decay
            if clock != optimizer.number_in(self._settled_at):
                self._catch_up()
            self._last_settled = clock

    def _catch_up(self) -> None:
        for table in self.trained_variables():
            if hasattr(table, "row_l2") and table.trainable:
                self.on_each_copy(table, lambda table: self._state_of(table).settle())
        self._settled_at.assign(ops.copy(self._clock))

    def take_over(self, other: Self, sources: np.ndarray) -> None:
        """Goes on where a settled optimizer stood. Row i of the table continues the other's row `sources[i]`."""
        for mine, theirs in zip(self.variables, other.variables, strict=True):
            mine.assign(theirs.numpy() if mine.shape == theirs.shape else theirs.numpy()[sources])

    def finalize_variable_values(self, var_list: Sequence[keras.Variable]) -> None:
        self.settle()
        super().finalize_variable_values(var_list)

    def get_config(self) -> dict[str, Any]:
        names = ("beta_1", "beta_2", "epsilon", "kernel_decay")
        return super().get_config() | {name: getattr(self, name) for name in names}
