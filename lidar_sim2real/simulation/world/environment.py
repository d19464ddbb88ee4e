"""A place to simulate, whether generated or fitted: what stands still, and where road users go."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.simulation.assets.mesh import Mesh


class ActorGroup(IntEnum):
    """Who may appear in a place. Twins store these numbers."""

    VEHICLE = 0
    LIGHT_VEHICLE = 1
    RIDER = 2
    PERSON = 3


GROUP_KINDS = {
    ActorGroup.VEHICLE: ("car", "small_van", "van", "truck", "bus"),
    ActorGroup.LIGHT_VEHICLE: ("car", "small_van", "van"),
    ActorGroup.RIDER: ("bicycle", "motorcycle"),
    ActorGroup.PERSON: ("person",),
}

# A place where a road user appears, independently in each frame. People appear in parties.
SPAWN_POINT = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("lift_m", "f8"),  # above the environment's ground, as on a pavement
        ("scatter_m", "f8"),  # standard deviation of the position
        ("heading", "f8"),
        ("heading_spread", "f8"),  # standard deviation
        ("speed_m_s", "f8"),
        ("chance", "f8"),  # of being taken in any one frame
        ("group", "i8"),
    ]
)
NO_STOP_LINE = -1


@dataclass(frozen=True, eq=False)
class Route:
    """A lane, or a walk along pavements and over crossings."""

    points: np.ndarray  # (N, 3): x, y and lift, a metre apart
    speeds_m_s: np.ndarray  # (N,) the speed at which it is taken when clear
    group: ActorGroup
    mean_users: float  # the mean number of road users on it
    stop_m: float = NO_STOP_LINE  # the distance to its stop line
    phase: int = 0  # the signal phase in which that line may be crossed


@dataclass(frozen=True, eq=False)
class Environment:
    """In the world's axes, which for a fixed rig are the rig's own."""

    mesh: Mesh  # the ground, and everything else that stands still
    ground: HeightField
    spawn_points: np.ndarray  # of SPAWN_POINT; where two would overlap, a random one is taken
    obstacles: np.ndarray = field(default_factory=lambda: np.empty((0, 7)))  # (N, 7) boxes in which nobody may stand
    routes: tuple[Route, ...] = ()
