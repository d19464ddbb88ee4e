"""A detector's architecture: its parts, and the settings that they share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from lidar_sim2real.detection.migration import upgraded_model
from lidar_sim2real.errors import InputError, unknown_name
from lidar_sim2real.kinds import KINDS
from lidar_sim2real.parts import Part
from lidar_sim2real.settings import Preset, Settings
from lidar_sim2real.simulation.config import Rig, Simulation

Name = Annotated[str, Field(max_length=256)]
Width = Annotated[int, Field(gt=0, le=1024)]
Widths = Annotated[tuple[Width, ...], Field(min_length=3, max_length=6)]
Depth = Annotated[int, Field(ge=1, le=8)]
CellSize = Annotated[float, Field(ge=0.05, le=1)]
Reach = Annotated[float, Field(gt=0, le=200)]
Area = tuple[float, float, float, float]  # the least x and y, and then the greatest
Value = TypeVar("Value")

_EDGE_M = 1e-6  # so that rounding puts no point in a cell beyond the last


class Model(Preset):
    """Each part is given those of the shared settings that its constructor names."""

    group: ClassVar[str] = "model"

    cell_m: CellSize = 0.2
    reach_m: Reach = 80  # points further out along any axis are ignored
    area_m: Area | None = None  # a fixed grid, beyond which points and labels are ignored; none: each frame's own
    widths: Widths = (32, 64, 96, 128, 128)  # of the backbone's levels
    depth: Depth = 1  # residual blocks at each level
    extra_channels: Annotated[int, Field(ge=0, le=16)] = 0  # columns after x, y and z: 1 for intensity
    cautious_ground: bool = False  # for sparse beams: the ground follows a sudden rise only where many cells show it
    # Whether frames are in a single sensor's own axes, so that range and bearing mean something.
    sensor_at_origin: bool | None = None  # none: as the training rig has it

    encoder: Part
    backbone: Part
    coder: Part
    head: Part
    assigner: Part
    loss: Part
    second_stage: Part | None = None
    post_processing: Part

    @classmethod
    def values_of(cls, source: Any) -> Any:
        values = super().values_of(source)
        return upgraded_model(values) if isinstance(values, dict) else values

    @model_validator(mode="after")
    def _area_is_within_reach(self) -> Self:
        if self.area_m:
            x_min, y_min, x_max, y_max = self.area_m
            if min(x_max - x_min, y_max - y_min) < self.cell_m or max(map(abs, self.area_m)) > self.reach_m:
                raise ValueError(f"area_m must be [x_min, y_min, x_max, y_max], within reach_m={self.reach_m:g}")
        return self

    def covers(self, places: np.ndarray) -> np.ndarray:
        """(N,) whether each of (N, 2 or more) points or boxes lies in `area_m`. Without an area, all do."""
        if self.area_m is None:
            return np.ones(len(places), bool)
        x_min, y_min, x_max, y_max = np.array(self.area_m)
        x, y = places[:, 0], places[:, 1]
        return (x >= x_min) & (y >= y_min) & (x < x_max - _EDGE_M) & (y < y_max - _EDGE_M)

    def parts(self) -> dict[str, Part]:
        return {role: value for role, value in self if isinstance(value, Part)}

    def shared_settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in self if not isinstance(value, Part | None)}
        return settings | {"area_m": self.area_m}

    def packages(self) -> set[str]:
        """The top-level packages that the parts come from."""
        return {nested.target.partition(".")[0] for part in self.parts().values() for nested in part.walk()}

    def code(self) -> list[Any]:
        """The classes of all the parts, for a reuse key."""
        return [each for part in self.parts().values() for each in part.code()]


class NetworkSpec(Settings):
    """All that is needed to build a network. A checkpoint stores it."""

    model: Model
    classes: Annotated[tuple[Name, ...], Field(min_length=1, max_length=256)]
    kinds: tuple[Name, ...]  # of each class

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(self.kinds) != len(self.classes) or self.model.sensor_at_origin is None:
            raise ValueError("a network needs a kind for each class, and model.sensor_at_origin")
        return self

    @classmethod
    def of(cls, model: Model, simulation: Simulation, other_rigs: Iterable[Rig | None] = ()) -> Self:
        """For training `model` on `simulation`, some of whose scenes may have `other_rigs`."""
        if model.sensor_at_origin is None:
            on_vehicles = all(rig.mount == "vehicle" for rig in (simulation.sensor, *other_rigs) if rig)
            model = model.replace(sensor_at_origin=on_vehicles and simulation.twin is None)
        class_kinds = simulation.labels.class_kinds()
        return cls(model=model, classes=tuple(class_kinds), kinds=tuple(class_kinds.values()))

    @property
    def sensor_at_origin(self) -> bool:
        return bool(self.model.sensor_at_origin)

    @property
    def class_kinds(self) -> dict[str, str]:
        return dict(zip(self.classes, self.kinds, strict=True))


def by_class(values: Mapping[str, Value], class_kinds: Mapping[str, str], setting: str) -> list[Value]:
    """For each class in order, the value under its name, or else under its kind. `setting` names them in errors."""
    if unknown := values.keys() - {*class_kinds, *class_kinds.values(), *KINDS}:
        raise unknown_name(f"class or kind for {setting}", min(unknown), [*class_kinds, *KINDS])
    if missing := [name for name, kind in class_kinds.items() if name not in values and kind not in values]:
        raise InputError(f"{setting} has nothing for the class {missing[0]}, by that name or by its kind.")
    return [values[name if name in values else kind] for name, kind in class_kinds.items()]
