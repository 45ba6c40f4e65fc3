"""The user's model, with the plan's arguments wherever the user gave none."""

from __future__ import annotations

from collections.abc import Callable

from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import CTRModel
from keras_ctr.models.arguments import suggesting
from keras_ctr.optimizers import RowAdam
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.plan import Plan, TableFacts, Wishes, plan
from keras_ctr.recipe.trial import seeded
from keras_ctr.regularization import crowding_of


def planned_model(make: Callable[[FieldEncoder], CTRModel], job: Job, wishes: Wishes) -> tuple[CTRModel, Plan]:
    """A function shows its model's family and its own arguments only as it makes it, so the model asks for its plan."""
    split, encoder, task = job.split, job.split.encoder, job.task
    task.require_variety(split.rows.moments)
    facts = TableFacts(
        rows=encoder.rows_,
        training_rows=len(split.train),
        fields=len(encoder.table_fields),
        crowding=crowding_of(encoder, job.impressions),
        variance=task.variance(split.train.moments),
        unknown_rates=tuple(split.unknown_rates()),
        has_statistics=encoder.statistics_ is not None,
        has_several_labels=bool(task.shape),
        impressions=job.impressions,
    )
    with seeded(job.seed), suggesting(lambda family, given: plan(facts, family, wishes.with_given(given)).arguments):
        model = make(encoder)
    if not isinstance(model, CTRModel):
        raise TypeError(f"`model` must make a kc.models.CTRModel from an encoder, but made {type(model).__name__}.")
    if str(model.task) != str(task):
        raise ValueError(
            f"`model` made {model.name!r} for the task {model.task}, but the estimator's is {task}. "
            "Give the model the same `task=` or `tasks=`."
        )
    chosen = plan(facts, model.family, wishes.with_given(model.given_arguments()))
    if chosen.weight_decay:
        model.compile(RowAdam(model.default_learning_rate, kernel_decay=chosen.weight_decay))
    return model, chosen
