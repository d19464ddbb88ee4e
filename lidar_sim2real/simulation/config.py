"""Everything that decides what the simulator makes."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lidar_sim2real.guard.provenance import RealFrame
from lidar_sim2real.settings import Preset, Settings

Kind = Literal["car", "small_van", "van", "truck", "bus", "person", "bicycle", "motorcycle"]
Share = Annotated[float, Field(ge=0, le=1)]
Triple = tuple[float, float, float]
Size = tuple[PositiveFloat, PositiveFloat, PositiveFloat]


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower end must come first")
    return span


Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]


class BeamRun(Settings):
    """Evenly spaced beams."""

    first_deg: float
    last_deg: float
    count: PositiveInt


class Lidar(Settings):
    name: str = "lidar"
    elevations_deg: Annotated[tuple[float | BeamRun, ...], Field(min_length=1)]
    steps_per_turn: PositiveInt
    position_m: Triple = (0, 0, 0)
    rotation_deg: Triple = (0, 0, 0)  # yaw, pitch, roll
    min_range_m: NonNegativeFloat = 0.8
    max_range_m: PositiveFloat = 120
    dark_range_m: PositiveFloat = 90  # where a 10 % reflector, seen head-on, returns half its pulses
    noise_m: NonNegativeFloat = 0.015
    divergence_mrad: NonNegativeFloat = 2
    drop_rate: Share = 0.02
    sweep_s: NonNegativeFloat = 0.1
    # For each beam from the top, and each equal sector of azimuth from -π: the share of rays that can come back.
    keep: tuple[tuple[Share, ...], ...] = ()

    @model_validator(mode="after")
    def _keeps_every_beam(self) -> Self:
        if self.keep and (
            len(self.keep) != len(self.elevations()) or {*map(len, self.keep)} != {len(self.keep[0]) or 1}
        ):
            raise ValueError("`keep` needs one row for each beam, all equally long")
        return self

    def elevations(self) -> np.ndarray:
        """Radians, from the top beam down."""
        runs = [
            np.linspace(e.first_deg, e.last_deg, e.count) if isinstance(e, BeamRun) else [e]
            for e in self.elevations_deg
        ]
        return np.radians(np.sort(np.concatenate(runs))[::-1])


class RandomLidars(Settings):
    """Sensors drawn afresh for every scene."""

    count: tuple[PositiveInt, PositiveInt] = (1, 1)
    beams: tuple[PositiveInt, ...] = (32, 40, 64, 128)
    height_m: Span = (1.4, 2.2)
    distance_m: Span = (0, 0)  # from the rig's origin


class Rig(Preset):
    """One or more sensors. Frames are given in the rig's own axes."""

    group: ClassVar[str] = "sensor"

    mount: Literal["fixed", "vehicle"]
    lidars: tuple[Lidar, ...] = ()
    random: RandomLidars | None = None
    ground_z_m: float = 0  # the height of the ground in the rig's axes
    tilt_deg: NonNegativeFloat = 0.5  # spread of each scene's unknown pitch and roll
    variation: Share = 1  # how far noise, sensitivity and beam calibration wander between scenes
    motion_compensated: bool = True  # whether the rig's own motion within a sweep has been taken out

    @model_validator(mode="after")
    def _has_sensors(self) -> Self:
        if not self.lidars and not self.random:
            raise ValueError("a rig needs `lidars` or `random`")
        return self

    @classmethod
    def read_file(cls, path: Path) -> Any:
        if path.suffix.lower() != ".json":
            return super().read_file(path)
        from lidar_sim2real.simulation.sensor.lumpi_rig import rig_from_meta

        return rig_from_meta(path)


class LabelRule(Settings):
    """How a target labels one kind of road user."""

    classes: Annotated[dict[str, PositiveFloat], Field(min_length=1)]  # class names, and how often each is used
    size_m: Size | None = None  # the median label; none: the true size
    follow: Triple = (1, 1, 1)  # 1: labels vary as the objects do; 0: all have the median size
    hug: Share = 0  # how far boxes shrink to the visible points


class LabelConvention(Preset):
    group: ClassVar[str] = "labels"

    kinds: dict[Kind, LabelRule]  # a kind left out is simulated, and not labelled
    min_points: NonNegativeInt = 3
    sink: Share = 0.3  # the share of a label's extra height that lies below the ground
    fitted_to: tuple[RealFrame, ...] = ()  # the real frames whose labels gave the sizes

    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.kinds.values() for name in rule.classes))

    def class_kinds(self) -> dict[str, Kind]:
        """The kind that each class stands for: the one that its name says, or else the one most often given it."""

        def claim(name: str, kind: Kind) -> tuple[bool, bool, float]:
            weights = self.kinds[kind].classes
            return name in weights, kind == kind_of(name), weights.get(name, 0) / sum(weights.values())

        kinds = [kind for kind in get_args(Kind) if kind in self.kinds]
        return {name: max(kinds, key=partial(claim, name)) for name in self.classes()}


class UserMesh(Settings):
    """A mesh file in metres, z up: a road user facing +x if it has a `kind`, and otherwise scenery."""

    path: Path
    kind: Kind | None = None
    position_m: Triple = (0, 0, 0)
    yaw_deg: float = 0
    scale: PositiveFloat = 1


class Site(Preset):
    """A family of procedural places. Each scene draws its own values from the spans."""

    group: ClassVar[str] = "site"

    default_sensor: str
    default_labels: str
    bounds_m: tuple[float, float, float, float, float, float] | None = None  # frames are cropped to this range
    frames_per_scene: PositiveInt = 16
    side_roads: tuple[Share, Share] = (1, 1)  # the chance of a road to the left, and of one to the right
    road_length_m: Annotated[float, Field(ge=50)] = 70
    lanes: tuple[PositiveInt, PositiveInt] = (1, 2)  # in each direction
    pavement_m: Span = (1.5, 5)
    speed_m_s: Span = (6, 15)
    rural: Share = 0  # the share of scenes with verges, guard rails and woods for pavements and houses
    parking: Share = 0.5  # the share of kerbs with parked cars
    hills: NonNegativeFloat = 1
    clutter: NonNegativeFloat = 1
    vehicles_per_km: Span = (10, 50)  # of lane
    riders_per_km: Span = (0, 15)  # of kerb
    people_per_km: Span = (10, 80)  # of kerb
    mix: dict[Kind, NonNegativeFloat] = Field(
        default={
            "car": 70,
            "small_van": 9,
            "van": 11,
            "truck": 7,
            "bus": 3,
            "bicycle": 80,
            "motorcycle": 20,
            "person": 1,
        }
    )
    stretch: dict[Kind, Size] = Field(default_factory=dict)  # for a fleet larger or smaller than today's European one
    glass: bool = True
    porous_plants: bool = True
    ray_drop: bool = True
    meshes: tuple[UserMesh, ...] = ()
    procedural_scenery: bool = True  # off: only roads, ground and `meshes`


class Simulation(Settings):
    """A generator's whole config. `sensor` and `labels` default to the site's own; a twin brings its own sensor."""

    site: Site
    sensor: Rig
    labels: LabelConvention
    twin: Path | None = None
    seed: NonNegativeInt = 0

    def __init__(self, **values: Any) -> None:
        """Presets may be given by name."""
        super().__init__(**values)

    @model_validator(mode="before")
    @classmethod
    def _site_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        site = Site.load(values.get("site") or "lumpi")
        sensor, labels = values.get("sensor") or site.default_sensor, values.get("labels") or site.default_labels
        return {**values, "site": site, "sensor": sensor, "labels": labels}

    def input_files(self) -> list[Path]:
        """The files whose content decides the frames, besides these settings."""
        return [mesh.path for mesh in self.site.meshes] + (sorted(self.twin.glob("twin.*")) if self.twin else [])

    def digest(self) -> str:
        """Covers the content of the twin and of users' meshes too."""
        files = [mesh.path for mesh in self.site.meshes] + (sorted(self.twin.glob("twin.*")) if self.twin else [])
        content = b"".join(path.read_bytes() for path in files)
        return hashlib.sha256(self.model_dump_json().encode() + content).hexdigest()[:16]
