"""Road users that follow routes, keep their distance, and queue at signals."""

import math

import numpy as np
from numpy.random import Generator

from lidar_sim2real.geometry.boxes import wrap_angle
from lidar_sim2real.jit import kernel
from lidar_sim2real.simulation.sampling import pick
from lidar_sim2real.simulation.world.actors import ACTOR, new_actors, place_actors, without_overlaps
from lidar_sim2real.simulation.world.asset_library import AssetLibrary
from lidar_sim2real.simulation.world.environment import ActorGroup, Environment

_STEP_S, _PHASE_S, _GREEN_S = 0.2, 13.0, 9.0
_ACCELERATION, _BRAKING, _HEADWAY_S = 1.8, 2.5, 1.1
_AGENT = np.dtype(
    [
        ("first", "i8"),  # its route's rows in the table of all routes
        ("rows", "i8"),
        ("stop_m", "f8"),
        ("phase", "i8"),
        ("walks", "?"),
        ("length", "f8"),
        ("width", "f8"),
        ("pace", "f8"),
        ("aside_m", "f8"),
        ("along_m", "f8"),
        ("speed", "f8"),
        ("laps", "i8"),
    ]
)


@kernel
def _row_at(table: np.ndarray, first: int, rows: int, along_m: float, column: int) -> float:
    along_m = min(max(along_m, 0.0), rows - 1.001)
    row = int(along_m)
    return table[first + row, column] * (1 + row - along_m) + table[first + row + 1, column] * (along_m - row)


@kernel
def _locate(table: np.ndarray, agents: np.ndarray) -> np.ndarray:
    """x, y, lift, and the heading's cosine and sine. Front and rear both keep to the route."""
    places = np.empty((len(agents), 5))
    for index in range(len(agents)):
        agent = agents[index]
        reach = max(agent.length * 0.33, 0.8)
        ends = (agent.along_m - reach, agent.along_m + reach)
        x0, x1 = (
            _row_at(table, agent.first, agent.rows, ends[0], 0),
            _row_at(table, agent.first, agent.rows, ends[1], 0),
        )
        y0, y1 = (
            _row_at(table, agent.first, agent.rows, ends[0], 1),
            _row_at(table, agent.first, agent.rows, ends[1], 1),
        )
        span = math.hypot(x1 - x0, y1 - y0) + 1e-9
        cos, sin = (x1 - x0) / span, (y1 - y0) / span
        places[index, 0], places[index, 1] = (x0 + x1) / 2 - sin * agent.aside_m, (y0 + y1) / 2 + cos * agent.aside_m
        places[index, 2] = _row_at(table, agent.first, agent.rows, agent.along_m, 2)
        places[index, 3], places[index, 4] = cos, sin
    return places


@kernel
def _room_ahead(table: np.ndarray, agents: np.ndarray, places: np.ndarray, index: int) -> tuple[float, float]:
    """The gap to whoever is next on this agent's way and going its way, and their speed."""
    agent = agents[index]
    sight = 12 + agent.length / 2 + agent.speed * 2.5
    gap, speed = 1e3, 0.0
    for other in range(len(agents)):
        dx, dy = places[other, 0] - places[index, 0], places[other, 1] - places[index, 1]
        if (
            agents[other].walks
            or dx * dx + dy * dy > sight * sight
            or dx * places[index, 3] + dy * places[index, 4] <= 0
        ):
            continue
        if places[index, 3] * places[other, 3] + places[index, 4] * places[other, 4] < 0.2:
            continue
        distance = math.sqrt(dx * dx + dy * dy)
        row = agent.first + min(int(agent.along_m + distance + 0.5), agent.rows - 1)
        dx, dy = places[other, 0] - table[row, 0], places[other, 1] - table[row, 1]
        aside = abs(dx * places[other, 4] - dy * places[other, 3])
        clear = distance - (agent.length + agents[other].length) / 2
        if aside < (agent.width + agents[other].width) * 0.42 and clear < gap:
            gap, speed = clear, agents[other].speed
    return gap, speed


@kernel
def _entry_is_clear(table: np.ndarray, first: int, agents: np.ndarray, places: np.ndarray) -> bool:
    for other in range(len(agents)):
        dx, dy = places[other, 0] - table[first, 0], places[other, 1] - table[first, 1]
        in_lane = abs(dx * places[other, 4] - dy * places[other, 3]) < 1.2
        if in_lane and not agents[other].walks and math.hypot(dx, dy) < 18:
            return False
    return True


@kernel
def _drive(table: np.ndarray, agents: np.ndarray, phases: int, clock_s: float, step_s: float, steps: int) -> None:
    """The intelligent driver model, with a red signal as a standing obstacle."""
    for step in range(steps):
        places = _locate(table, agents)
        now = clock_s + step * step_s
        green = int(now / _PHASE_S) % phases if now % _PHASE_S < _GREEN_S else -1
        for index in range(len(agents)):
            agent = agents[index]
            wish = _row_at(table, agent.first, agent.rows, agent.along_m, 3) * agent.pace + 1e-3
            to_line = agent.stop_m - agent.along_m - agent.length / 2
            held = agent.phase != green and to_line > 0
            if agent.walks:
                agent.speed = 0.0 if held and to_line < 0.5 else wish
            else:
                gap, ahead = _room_ahead(table, agents, places, index)
                if held and agent.speed**2 / 9 < to_line < gap:
                    gap, ahead = to_line + 1, 0.0
                closing = agent.speed * (agent.speed - ahead) / (2 * math.sqrt(_ACCELERATION * _BRAKING))
                wanted = 1.2 * agent.pace + max(agent.speed * _HEADWAY_S + closing, 0.0)
                push = _ACCELERATION * (1 - (agent.speed / wish) ** 4 - (wanted / max(gap, 0.1)) ** 2)
                agent.speed = max(agent.speed + max(push, -9.0) * step_s, 0.0)
            agent.along_m += agent.speed * step_s
            if agent.along_m > agent.rows - 1:
                # It comes round again as somebody new, once there is room.
                agent.along_m = agent.rows - 1.0
                if agent.walks or _entry_is_clear(table, agent.first, agents, places):
                    agent.along_m, agent.speed, agent.laps = 0.0, agent.speed / 2, agent.laps + 1
                    places = _locate(table, agents)


class Traffic:
    def __init__(self, rng: Generator, environment: Environment, library: AssetLibrary) -> None:
        routes = environment.routes
        self._routes, self._ground, self._clock_s = environment.routes, environment.ground, rng.uniform(0, 100)
        self._phases = max((route.phase for route in routes), default=0) + 1
        self._table = np.vstack([np.empty((0, 4)), *(np.column_stack([r.points, r.speeds_m_s]) for r in routes)])
        firsts = np.cumsum([0, *(len(route.points) for route in routes)])
        facts = np.array(
            [(first, len(r.points), r.stop_m, r.phase, r.group) for first, r in zip(firsts, routes, strict=False)]
        )
        facts = np.repeat(
            facts.reshape(-1, 5), rng.poisson([r.users * library.offers(np.array(r.group)) for r in routes]), axis=0
        )
        count, groups = len(facts), facts[:, 4].astype(np.int64)
        self._actors, self._agents = new_actors(rng, library, groups), np.zeros(count, _AGENT)
        agents, walks = self._agents, groups == ActorGroup.PERSON
        agents["first"], agents["rows"], agents["stop_m"], agents["phase"] = facts[:, :4].T
        agents["walks"], agents["pace"] = walks, rng.uniform(0.8, 1.15, count)
        agents["length"], agents["width"] = self._actors["size"][:, :2].T
        agents["stop_m"] -= walks * rng.uniform(0, 2, count)
        agents["aside_m"] = rng.normal(0, np.where(walks, 0.45, 0.18))
        agents["along_m"] = rng.uniform(0, agents["rows"] - 1)
        agents["speed"] = self._table[agents["first"] + agents["along_m"].astype(int), 3] * 0.7
        self._actors["id"] = np.arange(count)
        kept = without_overlaps(self._placed(agents), np.empty((0, 7)))["id"]
        self._actors, self._agents = self._actors[kept], agents[kept]
        self._first_count = count
        self.advance(12)

    def advance(self, seconds: float) -> None:
        steps = math.ceil(seconds / _STEP_S)
        _drive(self._table, self._agents, self._phases, self._clock_s, seconds / steps, steps)
        self._clock_s += seconds

    def _placed(self, agents: np.ndarray) -> np.ndarray:
        actors, places = self._actors.copy(), _locate(self._table, agents)
        place_actors(actors, self._ground, places[:, :3], np.arctan2(places[:, 4], places[:, 3]), agents["speed"])
        return actors

    def add_carrier(self, rng: Generator, size_m: tuple[float, float, float]) -> int:
        """Make room in a lane that leads to the junction for the rig's own vehicle, and return its index."""
        index = pick(rng, [index for index, route in enumerate(self._routes) if route.group == ActorGroup.VEHICLE])
        route, agent, actor = self._routes[index], np.zeros(1, _AGENT), np.zeros(1, ACTOR)
        row = max(int(np.argmin(np.hypot(*route.points.T[:2])) - rng.uniform(15, 70)), 5)
        agent["first"], agent["rows"] = sum(len(r.points) for r in self._routes[:index]), len(route.points)
        agent["stop_m"], agent["phase"], agent["along_m"] = route.stop_m, route.phase, row
        agent["length"], agent["width"], agent["pace"], agent["speed"] = *size_m[:2], 1, route.speeds_m_s[row] * 0.8
        actor["id"], actor["size"] = -1, size_m
        lane = route.points[max(row - 14, 0) : row + 14 + int(agent["speed"][0] * 1.5), :2]
        clear = np.linalg.norm(_locate(self._table, self._agents)[:, None, :2] - lane, axis=2).min(axis=1) > 2
        self._actors, self._agents = np.append(self._actors[clear], actor), np.append(self._agents[clear], agent)
        return len(self._agents) - 1

    def remaining_m(self) -> np.ndarray:
        """How much of its route each actor has left."""
        return self._agents["rows"] - self._agents["along_m"]

    def actors(self) -> np.ndarray:
        """Everyone, always in the same order. Whoever has come round again has a new id."""
        actors, soon = self._placed(self._agents), self._agents.copy()
        soon["along_m"] += soon["speed"] * 0.05
        places = _locate(self._table, soon)
        actors["velocity"][:, :2] = (places[:, :2] - actors["position"][:, :2]) / 0.05
        actors["yaw_rate"] = wrap_angle(np.arctan2(places[:, 4], places[:, 3]) - actors["heading"]) / 0.05
        actors["id"] += self._agents["laps"] * self._first_count
        return actors
