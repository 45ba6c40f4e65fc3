"""The families of models. A class names its own as `family`, and the estimators plan its training by that."""

import dataclasses

# Of the vectors, in a network that could otherwise learn a copied table by heart, as L2 has little hold on it.
STRONG_DROPOUT = 0.4


@dataclasses.dataclass(frozen=True)
class Family:
    """What the recipe needs to know of an architecture.

    Attributes:
        is_deep: Whether it has hidden layers, and so gets dropout, weight decay and an L2 other than the FM's.
        is_mlp: Whether its learning rate should follow the number of fields, and fall from round to round.
        is_fnn: Whether it has FNN's arguments, and a first layer that reads `(w0, w_1, v_1, …)`.
        is_fm: Whether it is itself the FM that the others start from.
        is_baseline: Whether it should do without label statistics, whose crosses are interactions.
        magnifies: Whether its layers read products of vectors or normalize them, and so can undo the table's L2.
    """

    is_deep: bool = True
    is_mlp: bool = False
    is_fnn: bool = False
    is_fm: bool = False
    is_baseline: bool = False
    magnifies: bool = False


LINEAR = Family(is_deep=False, is_baseline=True)
FM = Family(is_deep=False, is_fm=True)
SHALLOW = Family(is_deep=False)
DEEP = Family()
MAGNIFYING = Family(magnifies=True)
MLP = Family(is_mlp=True)
FNN = Family(is_mlp=True, is_fnn=True)
