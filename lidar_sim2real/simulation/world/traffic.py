"""Road users that follow routes, keep their distance, and queue at signals."""

import math

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.boxes import wrap_angle
from lidar_sim2real.jit import inner_kernel, kernel
from lidar_sim2real.simulation.sampling import pick
from lidar_sim2real.simulation.world.actors import ACTOR, new_actors, place_actors, without_overlaps
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment

PACE = (0.8, 1.15)  # each agent's own factor on its route's speeds
PHASE_S = 13.0
GREEN_S = 9.0
# The intelligent driver model's parameters.
ACCELERATION_M_S2 = 1.8
COMFORTABLE_BRAKING_M_S2 = 2.5
HARDEST_BRAKING_M_S2 = 9.0
HEADWAY_S = 1.1
STANDING_GAP_M = 1.2

_STEP_S = 0.2
_WARM_UP_S = 12
_VELOCITY_STEP_S = 0.05
_X, _Y, _LIFT, _SPEED = range(4)  # the columns of the waypoints: every route's points, one after another
_COS, _SIN = 3, 4  # of the heading, which follow x, y and lift in an agent's place
_AGENT = np.dtype(
    [
        ("first", "i8"),  # its route's first waypoint
        ("rows", "i8"),  # and how many there are, which is its length in metres
        ("stop_m", "f8"),
        ("phase", "i8"),
        ("walks", "?"),
        ("length", "f8"),
        ("width", "f8"),
        ("pace", "f8"),
        ("aside_m", "f8"),  # to the left of its route
        ("along_m", "f8"),
        ("speed", "f8"),
        ("laps", "i8"),
    ]
)


class Traffic:
    """An agent is the state of an actor that follows a route. The two arrays share their order."""

    def __init__(self, rng: Generator, environment: Environment, library: AssetLibrary) -> None:
        routes = self._routes = environment.routes
        self._ground = environment.ground
        self._clock_s = rng.uniform(0, 100)
        self._phases = max((route.phase for route in routes), default=0) + 1
        waypoints = [np.column_stack([route.points, route.speeds_m_s]) for route in routes]
        self._waypoints = np.vstack([np.empty((0, 4)), *waypoints])

        route_groups = np.array([route.group for route in routes], np.int64)
        users = rng.poisson([route.mean_users for route in routes] * library.offers(route_groups))
        route_indices = np.repeat(np.arange(len(routes)), users)
        self._initial_count = count = len(route_indices)
        self._actors = new_actors(rng, library, route_groups[route_indices])
        self._actors["id"] = np.arange(count)

        agents = self._new_agents(route_indices, self._actors)
        agents["pace"] = rng.uniform(*PACE, count)
        agents["stop_m"] -= agents["walks"] * rng.uniform(0, 2, count)
        agents["aside_m"] = rng.normal(0, np.where(agents["walks"], 0.45, 0.18))
        agents["along_m"] = rng.uniform(0, agents["rows"] - 1)
        agents["speed"] = self._waypoints[agents["first"] + agents["along_m"].astype(int), _SPEED] * 0.7
        self._agents = agents
        self._keep(without_overlaps(self._placed_actors(), np.empty((0, 7)))["id"])
        self.advance(_WARM_UP_S)

    def advance(self, seconds: float) -> None:
        steps = math.ceil(seconds / _STEP_S)
        _drive(self._waypoints, self._agents, self._phases, self._clock_s, seconds / steps, steps)
        self._clock_s += seconds

    def actors(self) -> np.ndarray:
        """Everyone, as `ACTOR`s, always in the same order. Whoever has come round again has a new id."""
        actors = self._placed_actors()
        soon = self._agents.copy()
        soon["along_m"] += soon["speed"] * _VELOCITY_STEP_S
        places = _locate(self._waypoints, soon)
        actors["velocity"][:, :2] = (places[:, :2] - actors["position"][:, :2]) / _VELOCITY_STEP_S
        actors["yaw_rate"] = wrap_angle(_headings(places) - actors["heading"]) / _VELOCITY_STEP_S
        actors["id"] += self._agents["laps"] * self._initial_count
        return actors

    def remaining_m(self) -> np.ndarray:
        """(N,) how much of its route each actor has left."""
        return self._agents["rows"] - self._agents["along_m"]

    def add_ego(self, rng: Generator, size_m: tuple[float, float, float]) -> int:
        """Make room in a lane that leads to the junction for the rig's own vehicle, and return its index."""
        index = pick(rng, [index for index, route in enumerate(self._routes) if route.group == ActorGroup.VEHICLE])
        route = self._routes[index]
        junction_row = np.argmin(np.hypot(*route.points.T[:2]))
        row = max(int(junction_row - rng.uniform(15, 70)), 5)
        actor = np.zeros(1, ACTOR)
        actor["id"] = -1
        actor["size"] = size_m
        agent = self._new_agents(np.array([index]), actor)
        agent["pace"] = 1
        agent["along_m"] = row
        agent["speed"] = route.speeds_m_s[row] * 0.8

        lane = route.points[max(row - 14, 0) : row + 14 + int(agent["speed"][0] * 1.5), :2]
        places = _locate(self._waypoints, self._agents)
        self._keep(np.linalg.norm(places[:, None, :2] - lane, axis=2).min(axis=1) > 2)
        self._actors = np.append(self._actors, actor)
        self._agents = np.append(self._agents, agent)
        return len(self._agents) - 1

    def _new_agents(self, route_indices: np.ndarray, actors: np.ndarray) -> np.ndarray:
        """At rest, at the start of their routes."""
        lengths = np.array([len(route.points) for route in self._routes], np.int64)
        agents = np.zeros(len(actors), _AGENT)
        agents["first"] = (np.cumsum(lengths) - lengths)[route_indices]
        agents["rows"] = lengths[route_indices]
        agents["stop_m"] = [self._routes[index].stop_m for index in route_indices]
        agents["phase"] = [self._routes[index].phase for index in route_indices]
        agents["walks"] = actors["group"] == ActorGroup.PERSON
        agents["length"], agents["width"] = actors["size"][:, :2].T
        return agents

    def _keep(self, rows: np.ndarray) -> None:
        self._actors = self._actors[rows]
        self._agents = self._agents[rows]

    def _placed_actors(self) -> np.ndarray:
        actors = self._actors.copy()
        places = _locate(self._waypoints, self._agents)
        place_actors(actors, self._ground, places[:, :3], _headings(places), self._agents["speed"])
        return actors


def _headings(places: np.ndarray) -> np.ndarray:
    return np.arctan2(places[:, _SIN], places[:, _COS])


@kernel
def _drive(waypoints: np.ndarray, agents: np.ndarray, phases: int, clock_s: float, step_s: float, steps: int) -> None:
    """The intelligent driver model, with a red signal as a standing obstacle."""
    for step in range(steps):
        places = _locate(waypoints, agents)
        now_s = clock_s + step * step_s
        green_phase = int(now_s / PHASE_S) % phases if now_s % PHASE_S < GREEN_S else -1
        for index in range(len(agents)):
            agent = agents[index]
            desired_speed = _interpolate(waypoints, agent.first, agent.rows, agent.along_m, _SPEED) * agent.pace + 1e-3
            to_line_m = agent.stop_m - agent.along_m - agent.length / 2
            faces_red = agent.phase != green_phase and to_line_m > 0
            if agent.walks:
                agent.speed = 0.0 if faces_red and to_line_m < 0.5 else desired_speed
            else:
                gap_m, leader_speed = _leader(waypoints, agents, places, index)
                stopping_m = agent.speed**2 / HARDEST_BRAKING_M_S2
                if faces_red and stopping_m < to_line_m < gap_m:
                    gap_m = to_line_m + 1
                    leader_speed = 0.0
                approach = agent.speed * (agent.speed - leader_speed)
                closing_m = approach / (2 * math.sqrt(ACCELERATION_M_S2 * COMFORTABLE_BRAKING_M_S2))
                desired_gap_m = STANDING_GAP_M * agent.pace + max(agent.speed * HEADWAY_S + closing_m, 0.0)
                freedom = 1 - (agent.speed / desired_speed) ** 4 - (desired_gap_m / max(gap_m, 0.1)) ** 2
                acceleration = max(ACCELERATION_M_S2 * freedom, -HARDEST_BRAKING_M_S2)
                agent.speed = max(agent.speed + acceleration * step_s, 0.0)
            agent.along_m += agent.speed * step_s
            if agent.along_m > agent.rows - 1:
                # It comes round again as somebody new, once there is room.
                agent.along_m = agent.rows - 1.0
                if agent.walks or _entry_is_clear(waypoints, agent.first, agents, places):
                    agent.along_m = 0.0
                    agent.speed /= 2
                    agent.laps += 1
                    places = _locate(waypoints, agents)


@inner_kernel
def _interpolate(waypoints: np.ndarray, first: int, rows: int, along_m: float, column: int) -> float:
    along_m = min(max(along_m, 0.0), rows - 1.001)
    row = int(along_m)
    return waypoints[first + row, column] * (1 + row - along_m) + waypoints[first + row + 1, column] * (along_m - row)


@kernel
def _locate(waypoints: np.ndarray, agents: np.ndarray) -> np.ndarray:
    """(N, 5) places: x, y, lift, and the heading's cosine and sine. Both axles keep to the route."""
    places = np.empty((len(agents), 5))
    for index in range(len(agents)):
        agent = agents[index]
        to_axle_m = max(agent.length * 0.33, 0.8)
        rear_x = _interpolate(waypoints, agent.first, agent.rows, agent.along_m - to_axle_m, _X)
        rear_y = _interpolate(waypoints, agent.first, agent.rows, agent.along_m - to_axle_m, _Y)
        front_x = _interpolate(waypoints, agent.first, agent.rows, agent.along_m + to_axle_m, _X)
        front_y = _interpolate(waypoints, agent.first, agent.rows, agent.along_m + to_axle_m, _Y)
        wheelbase = math.hypot(front_x - rear_x, front_y - rear_y) + 1e-9
        cos, sin = (front_x - rear_x) / wheelbase, (front_y - rear_y) / wheelbase
        places[index, _X] = (rear_x + front_x) / 2 - sin * agent.aside_m
        places[index, _Y] = (rear_y + front_y) / 2 + cos * agent.aside_m
        places[index, _LIFT] = _interpolate(waypoints, agent.first, agent.rows, agent.along_m, _LIFT)
        places[index, _COS] = cos
        places[index, _SIN] = sin
    return places


@inner_kernel
def _leader(waypoints: np.ndarray, agents: np.ndarray, places: np.ndarray, index: int) -> tuple[float, float]:
    """The gap to whoever is next on this agent's way and going its way, and their speed."""
    agent = agents[index]
    cos, sin = places[index, _COS], places[index, _SIN]
    sight_m = 12 + agent.length / 2 + agent.speed * 2.5
    nearest_gap_m = 1e3
    speed = 0.0
    for other in range(len(agents)):
        dx, dy = places[other, _X] - places[index, _X], places[other, _Y] - places[index, _Y]
        if agents[other].walks or dx * dx + dy * dy > sight_m * sight_m or dx * cos + dy * sin <= 0:
            continue
        if cos * places[other, _COS] + sin * places[other, _SIN] < 0.2:  # crossing or oncoming
            continue
        distance_m = math.sqrt(dx * dx + dy * dy)
        row = agent.first + min(int(agent.along_m + distance_m + 0.5), agent.rows - 1)
        dx, dy = places[other, _X] - waypoints[row, _X], places[other, _Y] - waypoints[row, _Y]
        aside_m = abs(dx * places[other, _SIN] - dy * places[other, _COS])
        gap_m = distance_m - (agent.length + agents[other].length) / 2
        if aside_m < (agent.width + agents[other].width) * 0.42 and gap_m < nearest_gap_m:
            nearest_gap_m = gap_m
            speed = agents[other].speed
    return nearest_gap_m, speed


@inner_kernel
def _entry_is_clear(waypoints: np.ndarray, first: int, agents: np.ndarray, places: np.ndarray) -> bool:
    for other in range(len(agents)):
        dx, dy = places[other, _X] - waypoints[first, _X], places[other, _Y] - waypoints[first, _Y]
        in_lane = abs(dx * places[other, _SIN] - dy * places[other, _COS]) < 1.2
        if in_lane and not agents[other].walks and math.hypot(dx, dy) < 18:
            return False
    return True
