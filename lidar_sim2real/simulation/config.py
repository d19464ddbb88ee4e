"""Everything that decides what the simulator makes."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from lidar_sim2real.conventions.config import LabelConvention
from lidar_sim2real.kinds import Kind
from lidar_sim2real.settings import Preset, Settings

MOST_BEAMS = 1024  # of one sensor
MOST_LIDARS = 32
MOST_RAYS = 10_000_000  # of a rig, in one frame
MOST_ROAD_USERS = 10_000  # in one scene
MOST_CLUTTERED_ROAD_M = 10_000  # `clutter` times the length of a road
RANDOM_STEPS_PER_TURN = (1024, 1500, 1800, 2048, 2200)
_MOST_DATA_SHEET_RAYS = 128 * 2048
_MOST_ADDED_LIDARS = 3  # a stacked one, and two on the bumper


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower end must come first")
    return span


def _lowest_corner_first(bounds: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in zip(bounds[:3], bounds[3:], strict=True)):
        raise ValueError("give the lowest x, y and z, and then the highest x, y and z")
    return bounds


End = TypeVar("End")
SpanOf = Annotated[tuple[End, End], AfterValidator(_ordered)]
Span = SpanOf[Annotated[float, Field(ge=0)]]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e9)]
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]  # a twin is fitted to a rig in map coordinates too
Position = tuple[Coordinate, Coordinate, Coordinate]
Bounds = Annotated[tuple[float, float, float, float, float, float], AfterValidator(_lowest_corner_first)]
Elevation = Annotated[float, Field(ge=-90, le=90)]
Factor = Annotated[float, Field(ge=0.1, le=10)]
# A checkpoint stores its simulation, and may be read from another folder.
AbsolutePath = Annotated[Path, AfterValidator(Path.absolute)]


class BeamRun(Settings):
    """Evenly spaced beams."""

    first_deg: Elevation
    last_deg: Elevation
    count: Annotated[int, Field(gt=0, le=MOST_BEAMS)]


class Lidar(Settings):
    name: str = "lidar"
    elevations_deg: Annotated[tuple[Elevation | BeamRun, ...], Field(min_length=1)]
    steps_per_turn: Annotated[int, Field(gt=0, le=36_000)]  # of a whole turn, even if the field is less
    field_deg: Annotated[float, Field(ge=1, le=360)] = 360  # of azimuth, about the sensor's x axis
    # A raster is swept row by row. A rosette spreads as many pulses along a curve that differs in every frame.
    scan: Literal["spinning", "raster", "rosette"] = "spinning"
    position_m: Position = (0, 0, 0)
    rotation_deg: tuple[float, float, float] = (0, 0, 0)  # yaw, pitch, roll
    min_range_m: Annotated[float, Field(ge=0)] = 0.8
    max_range_m: Annotated[float, Field(gt=0, le=10_000)] = 120
    # Where a 10 % reflector, seen head-on, returns half its pulses.
    dark_range_m: Annotated[float, Field(gt=0, le=1e9)] = 90
    noise_m: Annotated[float, Field(ge=0, le=10)] = 0.015
    divergence_mrad: Annotated[float, Field(ge=0, le=100)] = 2
    drop_rate: Share = 0.02
    sweep_s: Annotated[float, Field(ge=0, le=1)] = 0.1
    # For each beam from the top, and each equal sector of azimuth from -π: the share of rays that can come back.
    keep: tuple[tuple[Share, ...], ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.beam_count() > MOST_BEAMS:
            raise ValueError(f"a sensor has at most {MOST_BEAMS} beams, not {self.beam_count()}")
        if self.min_range_m >= self.max_range_m:
            raise ValueError("`min_range_m` must be below `max_range_m`")
        row_lengths = {len(row) for row in self.keep}
        if self.keep and (len(self.keep) != self.beam_count() or len(row_lengths) > 1 or 0 in row_lengths):
            raise ValueError("`keep` needs one row for each beam, all equally long")
        return self

    def beam_count(self) -> int:
        return sum(run.count if isinstance(run, BeamRun) else 1 for run in self.elevations_deg)

    def steps_in_field(self) -> int:
        return max(round(self.steps_per_turn * self.field_deg / 360), 1)

    def ray_count(self) -> int:
        return self.beam_count() * self.steps_in_field()

    def elevations(self) -> np.ndarray:
        """(beams,) in radians, from the top beam down."""
        runs = [
            np.linspace(run.first_deg, run.last_deg, run.count) if isinstance(run, BeamRun) else [run]
            for run in self.elevations_deg
        ]
        return np.radians(np.sort(np.concatenate(runs))[::-1])


LidarFamily = Literal["invented", "beams16", "beams32", "beams40", "beams64", "beams128", "raster", "rosette"]
HeightSpan = SpanOf[Annotated[float, Field(ge=0, le=50)]]


class RandomLidars(Settings):
    """Sensors drawn afresh for every scene."""

    count: SpanOf[Annotated[int, Field(gt=0, le=MOST_LIDARS)]] = (1, 1)
    beams: Annotated[tuple[Annotated[int, Field(gt=0, le=MOST_BEAMS)], ...], Field(min_length=1)] = (32, 40, 64, 128)
    # How often a sensor comes from each family's data sheets. An invented one has a random fan of `beams`.
    families: dict[LidarFamily, Weight] = Field(default={"invented": 1})
    height_m: HeightSpan = (1.4, 2.2)
    unusual_height_m: HeightSpan = (0.4, 3.5)
    unusual_height_share: Share = 0
    distance_m: SpanOf[Annotated[float, Field(ge=0, le=1000)]] = (0, 0)  # from the rig's origin
    # On a vehicle without other `lidars`, the shares of the scenes in which...
    stacked_share: Share = 0  # a spinning sensor of up to 32 beams has a second one under it
    bumper_share: Share = 0  # a car has two more sensors on its bumper
    body_share: Share = 0  # a car's sensor sees its own roof and bonnet
    axle_origin_share: Share = 0  # frames are given from the rear axle, and not from the sensor
    turned_share: Share = 0  # a single sensor's x axis points sideways
    uncompensated_share: Share = 0  # the vehicle's own motion is left in the sweeps

    @model_validator(mode="after")
    def _has_a_family(self) -> Self:
        if not any(self.families.values()):
            raise ValueError("`families` must give at least one family a share above 0")
        return self

    def most_rays(self) -> list[int]:
        """Of each sensor that may be drawn."""
        invented = max(self.beams) * max(RANDOM_STEPS_PER_TURN)
        added = _MOST_ADDED_LIDARS if self.stacked_share or self.bumper_share else 0
        rays = invented if set(self.families) == {"invented"} else max(invented, _MOST_DATA_SHEET_RAYS)
        return [rays] * (self.count[1] + added)


class Rig(Preset):
    """One or more sensors. Frames are given in the rig's own axes."""

    group: ClassVar[str] = "sensor"

    mount: Literal["fixed", "vehicle"]
    lidars: tuple[Lidar, ...] = ()
    random: RandomLidars | None = None
    ground_z_m: Coordinate = 0  # the height of the ground in the rig's axes
    tilt_deg: Annotated[float, Field(ge=0, le=45)] = 0.5  # spread of each scene's unknown pitch and roll
    variation: Share = 1  # how far noise, sensitivity and beam calibration wander between scenes
    motion_compensated: bool = True  # whether the rig's own motion within a sweep has been taken out
    forward_deg: Annotated[float, Field(ge=-180, le=180)] = 0  # where the vehicle faces, from the rig's x axis
    body_height_m: Annotated[float, Field(gt=0, le=5)] | None = None  # of a car under the first sensor, if it is seen
    bad_weather_share: Share = 0  # of the scenes, with a wet road and spray or dust in the air

    @model_validator(mode="after")
    def _has_sensors_within_limits(self) -> Self:
        rays = [lidar.ray_count() for lidar in self.lidars]
        if self.random:
            rays += self.random.most_rays()
        if not rays:
            raise ValueError("a rig needs `lidars` or `random`")
        if len(rays) > MOST_LIDARS:
            raise ValueError(f"a rig has at most {MOST_LIDARS} sensors, not {len(rays)}")
        if sum(rays) > MOST_RAYS:
            raise ValueError(f"a rig casts at most {MOST_RAYS:,} rays a frame, not {sum(rays):,}")
        return self

    @classmethod
    def read_file(cls, path: Path) -> Any:
        if path.suffix.lower() != ".json":
            return super().read_file(path)
        from lidar_sim2real.simulation.sensor.lumpi_rig import rig_from_meta

        return rig_from_meta(path)


class UserMesh(Settings):
    """A mesh file in metres, z up: a road user facing +x if it has a `kind`, and otherwise scenery."""

    path: AbsolutePath
    kind: Kind | None = None
    position_m: Position = (0, 0, 0)
    yaw_deg: float = 0
    scale: Annotated[float, Field(gt=0, le=1000)] = 1


Region = Literal["europe", "america", "asia"]


class Site(Preset):
    """A family of procedural places. Each scene draws its own values from the spans."""

    group: ClassVar[str] = "site"
    base: ClassVar[str | None] = "lumpi"

    default_sensor: str
    default_labels: str
    bounds_m: Bounds | None = None  # frames are cropped to this range
    frames_per_scene: Annotated[int, Field(gt=0, le=10_000)] = 16
    side_roads: tuple[Share, Share] = (1, 1)  # the chance of a road to the left, and of one to the right
    road_length_m: Annotated[float, Field(ge=50, le=1000)] = 70
    lanes: SpanOf[Annotated[int, Field(gt=0, le=8)]] = (1, 2)  # in each direction
    pavement_m: SpanOf[Annotated[float, Field(ge=0, le=50)]] = (1.5, 5)
    speed_m_s: SpanOf[Annotated[float, Field(ge=0, le=70)]] = (6, 15)
    rural: Share = 0  # the share of scenes with verges, guard rails and woods for pavements and houses
    parking: Share = 0.5  # the share of kerbs with parked cars
    queues: Share = 0  # the share of roads on which traffic has built up
    hills: Annotated[float, Field(ge=0, le=10)] = 1
    clutter: Annotated[float, Field(ge=0, le=20)] = 1
    vehicles_per_km: SpanOf[Annotated[float, Field(ge=0, le=500)]] = (10, 50)  # of lane
    riders_per_km: SpanOf[Annotated[float, Field(ge=0, le=1000)]] = (0, 15)  # of kerb
    people_per_km: SpanOf[Annotated[float, Field(ge=0, le=5000)]] = (10, 80)  # of kerb
    mix: dict[Kind, Weight] = Field(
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
    # Each scene draws its vehicles from one region's fleet.
    regions: dict[Region, Weight] = Field(default={"europe": 1})
    # For a fleet larger or smaller than today's.
    stretch: dict[Kind, tuple[Factor, Factor, Factor]] = Field(default_factory=dict)
    glass: bool = True
    porous_plants: bool = True
    ray_drop: bool = True
    meshes: Annotated[tuple[UserMesh, ...], Field(max_length=1000)] = ()
    procedural_scenery: bool = True  # off: only roads, ground and `meshes`

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if not any(self.mix.values()):
            raise ValueError("`mix` must give at least one kind a share above 0")
        if not any(self.regions.values()):
            raise ValueError("`regions` must give at least one region a share above 0")
        if excess := self.excess(self.road_length_m):
            raise ValueError(excess)
        return self

    def excess(self, road_length_m: float) -> str | None:
        """Which limit a scene with roads of this length could pass, if any."""
        kerbs_km = 8 * road_length_m / 1000  # both sides of four roads
        per_km = self.lanes[1] * self.vehicles_per_km[1] + self.riders_per_km[1] + self.people_per_km[1]
        if (road_users := kerbs_km * per_km) > MOST_ROAD_USERS:
            return (
                f"roads of {road_length_m:,.0f} m would hold up to {road_users:,.0f} road users, "
                f"and the limit is {MOST_ROAD_USERS:,}"
            )
        if self.clutter * road_length_m > MOST_CLUTTERED_ROAD_M:
            return f"roads of {road_length_m:,.0f} m allow a `clutter` of {MOST_CLUTTERED_ROAD_M / road_length_m:.3g}"
        return None


class Simulation(Settings):
    """A generator's whole config. `sensor` and `labels` default to the site's own; a twin brings its own sensor."""

    site: Site
    sensor: Rig
    labels: LabelConvention
    twin: AbsolutePath | None = None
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
        sensor = values.get("sensor") or site.default_sensor
        labels = values.get("labels") or site.default_labels
        return {**values, "site": site, "sensor": sensor, "labels": labels}

    def input_files(self) -> list[Path]:
        """The files whose content decides the frames, besides these settings."""
        return [mesh.path for mesh in self.site.meshes] + (sorted(self.twin.glob("twin.*")) if self.twin else [])
