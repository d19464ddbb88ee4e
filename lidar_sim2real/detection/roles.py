"""The roles that parts play in a network, and how a spec's parts are checked and built."""

from typing import Any

from pydantic_core import to_jsonable_python
from torch import nn

from lidar_sim2real.detection.assigners import Assigner
from lidar_sim2real.detection.backbones import Backbone
from lidar_sim2real.detection.coders import BoxCoder
from lidar_sim2real.detection.config import NetworkSpec
from lidar_sim2real.detection.encoders import Encoder
from lidar_sim2real.detection.heads import Head
from lidar_sim2real.detection.losses import BoxLoss, Loss
from lidar_sim2real.detection.postprocessing import PostProcessor
from lidar_sim2real.detection.second_stage import SecondStage
from lidar_sim2real.errors import InputError
from lidar_sim2real.parts import Part

BASE_CLASSES: dict[str, type] = {
    "encoder": Encoder,
    "backbone": Backbone,
    "coder": BoxCoder,
    "head": Head,
    "assigner": Assigner,
    "loss": Loss,
    "second_stage": SecondStage,
    "post_processing": PostProcessor,
}
PART_CLASSES = (*BASE_CLASSES.values(), BoxLoss)
# A part may have its own widths, depth or coder. With its own value of one of these, it would not fit the others.
_AGREED_ON = {
    *("cell_m", "reach_m", "area_m", "extra_channels"),
    *("classes", "class_kinds", "in_channels", "in_layers", "stride_m"),
}


class PartBuilder:
    """Builds a spec's parts. `context` holds what their constructors may ask for by name."""

    def __init__(self, spec: NetworkSpec) -> None:
        self.spec = spec
        self.context = spec.model.shared_settings() | {"classes": spec.classes, "class_kinds": spec.class_kinds}
        for role, part in spec.model.parts().items():
            base = BASE_CLASSES[role]
            _require(part, base, f"model.{role} must be a subclass of {base.__module__}.{base.__name__}")
            for nested in part.walk():
                _require(nested, (*PART_CLASSES, nn.Module), "a part's own parts must be parts or torch modules")

    def __call__(self, role: str) -> Any:
        """The part in this role, or None if the model has none."""
        part = self.spec.model.parts().get(role)
        if part is None:
            return None
        for name, value in part.root.items():
            if name in _AGREED_ON and name in self.context and value != to_jsonable_python(self.context[name]):
                raise InputError(f"model.{role}.{name} can't differ from the whole model's, {self.context[name]}.")
        if part.root.get("_partial_"):
            raise InputError(f"model.{role} can't be _partial_: the network passes its own arguments by name.")
        return part.build(**self.context)

    def explicit_spec(self) -> NetworkSpec:
        """The spec with the defaults of its parts written out, but for those that `context` fills."""
        model = self.spec.model
        parts = {role: part.with_defaults(but=frozenset(self.context)) for role, part in model.parts().items()}
        return self.spec.replace(model=model.replace(**parts))


def _require(part: Part, bases: type | tuple[type, ...], rule: str) -> None:
    target = part.locate()
    if not (isinstance(target, type) and issubclass(target, bases)):
        raise InputError(f"{part.target} can't be used: {rule}.")
