"""The zoo. Each model takes a fitted `FieldEncoder`, and comes compiled."""

from keras_ctr.models.afm import AFM as AFM
from keras_ctr.models.autoint import AutoInt as AutoInt
from keras_ctr.models.base import CTRModel as CTRModel
from keras_ctr.models.bst import BST as BST
from keras_ctr.models.dcn_v2 import DCNv2 as DCNv2
from keras_ctr.models.deepfm import DeepFM as DeepFM
from keras_ctr.models.din import DIN as DIN
from keras_ctr.models.dnn import DNN as DNN
from keras_ctr.models.esmm import ESMM as ESMM
from keras_ctr.models.ffm import FFM as FFM
from keras_ctr.models.fibinet import FiBiNET as FiBiNET
from keras_ctr.models.finalmlp import FinalMLP as FinalMLP
from keras_ctr.models.fm import FM as FM
from keras_ctr.models.fnn import FNN as FNN
from keras_ctr.models.fwfm import FwFM as FwFM
from keras_ctr.models.lr import LR as LR
from keras_ctr.models.masknet import MaskNet as MaskNet
from keras_ctr.models.mmoe import MMoE as MMoE
from keras_ctr.models.nfm import NFM as NFM
from keras_ctr.models.ple import PLE as PLE
from keras_ctr.models.pnn import PNN as PNN
from keras_ctr.models.shared_bottom import SharedBottom as SharedBottom
from keras_ctr.models.wide_deep import WideDeep as WideDeep
from keras_ctr.models.xdeepfm import xDeepFM as xDeepFM

# A model joins the zoo by its import above.
_ZOO = {name.lower(): model for name, model in vars().items() if isinstance(model, type) and model is not CTRModel}


def by_name(name: str) -> type[CTRModel]:
    key = name.lower().replace("_", "")
    if key not in _ZOO:
        raise ValueError(f"There is no model {name!r}. The models are {', '.join(sorted(_ZOO))}.")
    return _ZOO[key]


__all__ = ["CTRModel", *(model.__name__ for model in _ZOO.values())]  # noqa: PLE0604
