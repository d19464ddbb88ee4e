"""The situations that pairs are simulated in: how the sensor moves, and who is put in its view."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lidar_sim2real.geometry.poses import heading_of, transform_points
from lidar_sim2real.simulation.assets.buildings import BOUNDARY_LENGTH_M, fence, guard_rail
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.scene import Scene
from lidar_sim2real.simulation.world.actors import new_actors, place_actors
from lidar_sim2real.simulation.world.environment import ActorGroup

LANE_M = 3.2
CLOSE_TRAFFIC_SHARE = 0.7  # of the ordinary pairs, which get one more road user in plain view
RAILING_PIECES = 9


@dataclass(eq=False)
class Stage:
    """Collects road users and scenery. Places and headings are given in the sensor's axes."""

    scene: Scene
    pose: np.ndarray  # (4, 4) from the sensor to the world
    speed_m_s: float  # the sensor's
    actors: list[np.ndarray]
    scenery: list[Mesh]

    def draw(self, group: ActorGroup, largest_of: int = 1) -> np.ndarray:
        choices = new_actors(self.scene.rng, self.scene.library, np.full(largest_of, group))
        return choices[[choices["size"].prod(axis=1).argmax()]]

    def add(self, actor: np.ndarray, x: float, y: float, heading: float, speed_m_s: float, yaw_rate: float = 0) -> None:
        headings = np.array([heading_of(self.pose) + heading])
        place_actors(actor, self.scene.environment.ground, self._in_world(x, y), headings, np.array([speed_m_s]))
        actor["yaw_rate"] = yaw_rate
        self.actors.append(actor)

    def add_scenery(self, mesh: Mesh, x: float, y: float, heading: float) -> None:
        place = self._in_world(x, y)
        place[:, 2] = self.scene.environment.ground.at(place)
        self.scenery.append(mesh.placed(place[0], heading_of(self.pose) + heading))

    def _in_world(self, x: float, y: float) -> np.ndarray:
        return transform_points(np.array([[x, y, 0]]), self.pose) * (1, 1, 0)


def _close_traffic(stage: Stage, rider_share: float = 0.2) -> None:
    """Mostly, one more road user in plain view: leading, alongside, oncoming or crossing."""
    rng = stage.scene.rng
    if rng.random() >= CLOSE_TRAFFIC_SHARE:
        return
    is_rider = rider_share > 0 and rng.random() >= 1 - rider_share
    actor = stage.draw(ActorGroup.RIDER if is_rider else ActorGroup.VEHICLE)
    lane, x, y, heading, speed = _in_a_lane(stage, actor, gap_m=(4, 22))
    if lane == 1 and rng.random() < 0.6:
        heading += np.pi
    elif stage.speed_m_s < 10 and rng.random() < 0.4:
        x = max(x, 8)
        y = rng.normal(0, 4)
        heading = rng.uniform(-np.pi, np.pi)
        speed = rng.uniform(2, 14)
    speed = min(speed, 8) if is_rider else speed
    stage.add(actor, x, y, heading, speed, rng.normal(0, 0.3 if 1 < speed < 10 else 0.02))


def _close_vehicle(stage: Stage) -> None:
    _close_traffic(stage, rider_share=0)


def _lorry(stage: Stage) -> None:
    """Close ahead or alongside, at about the same speed."""
    actor = stage.draw(ActorGroup.VEHICLE, largest_of=12)
    _, x, y, heading, speed = _in_a_lane(stage, actor, gap_m=(3.5, 7))
    stage.add(actor, x, y, heading, speed, stage.scene.rng.normal(0, 0.02))


def _in_a_lane(stage: Stage, actor: np.ndarray, gap_m: tuple[float, float]) -> tuple[int, float, float, float, float]:
    """The lane, counted to the left of the sensor's, and the x, y, heading and speed of one who keeps pace in it."""
    rng = stage.scene.rng
    lane = rng.choice([0, 0, 1, -1])
    x = actor["size"][0, 0] / 2 + rng.uniform(*gap_m) - abs(lane) * rng.uniform(0, 6)
    y = LANE_M * lane + rng.normal(0, 0.3)
    return lane, x, y, rng.normal(0, 0.05), abs(stage.speed_m_s + rng.normal(0, 2.5))


def _crossing(stage: Stage) -> None:
    """Fast traffic both ways on a road across the view. The near lane hides the far one, and the view's edge both."""
    rng = stage.scene.rng
    nearest_m = rng.uniform(6, 16)
    road = rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.25)
    for lane in range(rng.integers(1, 4)):
        across_m = nearest_m + lane * LANE_M
        along_m = across_m * rng.uniform(-1, 1)
        x = across_m + along_m * np.cos(road)
        y = along_m * np.sin(road)
        speed = rng.uniform(3, 18)
        yaw_rate = rng.normal(0, 0.3 if speed < 9 else 0.02)
        stage.add(stage.draw(ActorGroup.VEHICLE), x, y, road + np.pi * lane, speed, yaw_rate)


def _passing(stage: Stage) -> None:
    """A van or lorry brushes past a waiting car, on its near or its far side."""
    rng = stage.scene.rng
    car = stage.draw(ActorGroup.LIGHT_VEHICLE)
    van = stage.draw(ActorGroup.VEHICLE, largest_of=4)
    side = rng.choice([-1, 1])
    near_y = side * rng.uniform(2.4, 4.5)
    far_y = near_y + side * ((car["size"][0, 1] + van["size"][0, 1]) / 2 + rng.uniform(0.3, 1))
    car_y, van_y = rng.permutation([near_y, far_y])
    x = rng.uniform(6, 16)
    heading = np.pi * (side > 0 and rng.random() < 0.6) + rng.normal(0, 0.03)
    stage.add(car, x, car_y, heading, 0)
    stage.add(van, x + rng.uniform(-5, 3), van_y, heading, rng.uniform(3, 15), rng.normal(0, 0.03))


def _railing(stage: Stage) -> None:
    """A vehicle close behind a fence or a guard rail, which runs beside the sensor or across its view."""
    rng = stage.scene.rng
    if stage.speed_m_s < 6 and rng.random() < 0.5:
        heading = rng.normal(np.pi / 2, 0.2)
        middle = np.array([rng.uniform(6, 14), rng.uniform(-6, 6)])
    else:
        heading = rng.normal(0, 0.02)
        middle = np.array([rng.uniform(6, 20), rng.choice([-1, 1]) * rng.uniform(2, 5)])
    along = np.array([np.cos(heading), np.sin(heading)])
    away = np.array([-along[1], along[0]])
    away *= np.sign(away @ middle)
    piece = fence(rng) if rng.random() < 0.5 else guard_rail(rng)
    for step in np.arange(RAILING_PIECES) - RAILING_PIECES // 2:
        x, y = middle + along * step * BOUNDARY_LENGTH_M
        stage.add_scenery(piece, x, y, heading)
    actor = stage.draw(ActorGroup.VEHICLE)
    x, y = middle + away * (actor["size"][0, 1] / 2 + rng.uniform(0.3, 1.5))
    stage.add(actor, x, y, heading + np.pi * rng.integers(2), rng.uniform(4, 20), rng.normal(0, 0.02))


@dataclass(frozen=True)
class Situation:
    speed_m_s: tuple[float, float]
    turn_deg_s: tuple[float, float] = (0, 4)
    arrange: Callable[[Stage], None] = _close_traffic
    open_road: bool = False
    many_lorries: bool = False


ORDINARY = {
    "standstill": Situation((0, 0), (0, 0)),
    "town": Situation((2, 16)),
    "turn": Situation((2, 10), (12, 40)),
    "fast": Situation((20, 35), (0, 3), _close_vehicle, open_road=True),
    "lorry": Situation((0, 25), arrange=_lorry, many_lorries=True),
}
# Those in which matching clusters of points fails.
AWKWARD = {
    "crossing": Situation((0, 5), arrange=_crossing),
    "passing": Situation((0, 10), arrange=_passing),
    "railing": Situation((0, 14), arrange=_railing),
}
SITUATIONS = ORDINARY | AWKWARD
