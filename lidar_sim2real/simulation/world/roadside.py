"""The land behind a kerb: its pavement, its furniture, and lot after lot of houses, parks and yards."""

import numpy as np

from lidar_sim2real.simulation.assets.buildings import BOUNDARY_LENGTH_M
from lidar_sim2real.simulation.assets.catalogue import scenery
from lidar_sim2real.simulation.assets.materials import Material as M
from lidar_sim2real.simulation.config import Site
from lidar_sim2real.simulation.sampling import pick, pick_weighted
from lidar_sim2real.simulation.world import furnishing
from lidar_sim2real.simulation.world.builder import ANY_HEADING, EnvironmentBuilder, Place
from lidar_sim2real.simulation.world.environment import ActorGroup
from lidar_sim2real.simulation.world.furnishing import Weights
from lidar_sim2real.simulation.world.roads import Kerb

URBAN_LOTS: Weights = {"terrace": 4, "house": 4, "car_park": 2.5, "park": 2, "yard": 1.3, "square": 2, "wood": 1}
RURAL_LOTS: Weights = {"wood": 6, "park": 3, "house": 1, "yard": 0.6, "car_park": 0.4}
LOT_LENGTH_M = (10, 36)
CYCLE_ROW_SHARE = 0.14  # of town lots
_DEPTHS_M = np.array([0, 1.5, 3, 5, 8, 12, 17, 24, 34, 50, 80])  # of the ground's vertices, behind the pavement


class Roadside:
    """Places are given as metres `along` the kerb, and metres of `depth` behind it. A lot runs from start to end."""

    def __init__(self, builder: EnvironmentBuilder, kerb: Kerb, site: Site, rural: bool, people_per_km: float) -> None:
        self.builder = builder
        self.rng = builder.rng
        self.kerb = kerb
        self.site = site
        self.rural = rural
        self.people_per_km = people_per_km
        self.clutter = site.clutter * site.procedural_scenery * self.rng.uniform(0.5, 1.5)
        self.length = len(kerb.points)
        self.depths = np.array([0, 0.02, *(kerb.pavement_m + _DEPTHS_M)])
        self.steep = self.rng.random() < (0.6 if rural else 0.15) * site.hills
        bank = self.rng.uniform(-2, 3.5) if self.steep else self.rng.normal(0, 0.15) * site.hills
        rise = bank * np.clip(_DEPTHS_M / self.rng.uniform(4, 12), 0, 1)
        self.lifts = np.array([-0.03, kerb.height_m, *(kerb.height_m + rise)])
        # Plain floats, since `_place` is called a thousand times a scene.
        self._stations = np.column_stack([kerb.points, kerb.normals, kerb.headings, kerb.reach_m]).tolist()

    def build(self) -> None:
        materials = np.full((self.length, len(self.depths) - 1), M.PAVING)
        materials[:, 1] = M.LAWN if self.rural else M.PAVING
        lots = RURAL_LOTS if self.rural or self.steep else URBAN_LOTS
        lots = {name: weight * self.rng.exponential() for name, weight in lots.items()}
        build_lot = {
            "terrace": self._terrace,
            "house": self._house,
            "car_park": self._car_park,
            "park": self._park,
            "wood": self._wood,
            "yard": self._yard,
            "square": self._square,
        }
        start = 0
        while start < self.length - 4:
            end = min(start + int(self.rng.uniform(*LOT_LENGTH_M)), self.length - 1)
            lot = pick_weighted(self.rng, lots)
            if lot in ("house", "park", "wood"):
                materials[start:end, 2:] = M.MEADOW if lot == "wood" or self.rng.random() < 0.2 else M.LAWN
            build_lot[lot](start, end)
            self._kerbside(start, end)
            start = end
        self._lay_ground(materials)
        self._corner()

    def _corner(self) -> None:
        """At a junction, signals and signs crowd the corner, and so do the people who wait at them."""
        middle = int(np.argmin(np.hypot(*self.kerb.points.T)))
        if not self.rural and np.ptp(np.unwrap(self.kerb.headings[max(middle - 15, 0) : middle + 15])) > 0.7:
            self._scatter(
                furnishing.CORNER, middle - 16, middle + 16, 0.4, self.kerb.pavement_m, per_metre=0.16, company=1
            )
            self._people(middle - 14, middle + 14, 0.4, 2.5, crowding=1.5)

    def _lay_ground(self, materials: np.ndarray) -> None:
        rows = np.arange(0, self.length, 2)
        xy = np.stack([self.kerb.inland(depth)[rows] for depth in self.depths], axis=1)
        lifts = np.interp(np.minimum(self.depths, self.kerb.reach_m[rows, None]), self.depths, self.lifts)
        bumps = np.where(materials[rows] == M.PAVING, 0.008, self.rng.uniform(0.02, 0.1)) * self.site.hills
        lifts[:, 3:] += self.rng.normal(0, bumps[:, 2:])
        self.builder.add_surface(xy, lifts, materials[rows[:-1]])

    def _place(self, along: float, depth: float) -> tuple[Place, float] | None:
        """With the heading whose left is inland; nothing where that land fronts another road."""
        index = min(max(int(along), 0), self.length - 2)
        x, y, inland_x, inland_y, heading, reach_m = self._stations[index]
        if depth > reach_m:
            return None
        next_x, next_y, *_ = self._stations[index + 1]
        x += (next_x - x) * (along - index) + inland_x * depth
        y += (next_y - y) * (along - index) + inland_y * depth
        return (x, y, float(np.interp(depth, self.depths, self.lifts))), heading + np.pi

    def _add_scenery(self, name: str, along: float, depth: float, turn: float = 0, variant: int | None = None) -> None:
        if self.clutter and (found := self._place(along, depth)):
            place, heading = found
            self.builder.add_scenery(name, place, heading + turn, variant)

    def _add_spawn_point(
        self,
        group: ActorGroup,
        along: float,
        depth: float,
        turn: float,
        chance: float,
        scatter_m: float,
        heading_spread: float,
    ) -> None:
        if found := self._place(along, depth):
            place, heading = found
            self.builder.add_spawn_point(group, place, heading + turn, chance, scatter_m, heading_spread)

    def _scatter(
        self, names: Weights, start: int, end: int, near: float, far: float, per_metre: float, company: float = 0
    ) -> None:
        """`company` is how readily people stand right beside these things."""
        for _ in range(self.rng.poisson((end - start) * per_metre * self.clutter)):
            turn = self.rng.uniform(0, 6.3) if self.rng.random() < 0.3 else int(self.rng.random() * 4) * np.pi / 2
            depth = near + (far - near) * self.rng.random() ** 1.5
            along = start + (end - start) * self.rng.random()
            self._add_scenery(pick_weighted(self.rng, names), along, depth, turn)
            if company:
                chance = self.people_per_km * 0.002 * company
                self._add_spawn_point(ActorGroup.PERSON, along, depth + 0.2, 0, chance, 0.45, ANY_HEADING)

    def _cycle_row(self, start: int, end: int, depth: float) -> None:
        """Bicycles or scooters, parked side by side."""
        names = pick(self.rng, furnishing.CYCLE_ROWS)
        turn = pick(self.rng, [1, -1]) * pick(self.rng, [np.pi / 2, np.pi / 2, 1.0])
        first = self.rng.uniform(start, end - 2)
        for along in np.arange(first, min(first + self.rng.uniform(2, 9), end), self.rng.uniform(0.6, 1.0)):
            if self.rng.random() < 0.85:
                shift, twist = self.rng.normal(0, 0.13, 2)
                self._add_scenery(pick_weighted(self.rng, names), along, depth + shift, turn + twist)

    def _people(self, start: int, end: int, near: float, far: float, crowding: float) -> None:
        for along in range(start, end, 4):
            depth = self.rng.uniform(near, far)
            chance = self.people_per_km * 0.002 * crowding
            turn, spread = pick(self.rng, [(0, 0.25), (np.pi, 0.25), (0, ANY_HEADING), (0, ANY_HEADING)])
            self._add_spawn_point(ActorGroup.PERSON, along, depth, turn, chance, 0.5, spread)
            self._add_spawn_point(ActorGroup.RIDER, along + 2, depth, turn, chance * 0.25, 0.3, spread / 2)

    def _boundary(self, start: int, end: int, depth: float, names: Weights, chance: float = 1) -> None:
        if self.rng.random() < chance:
            name = pick_weighted(self.rng, names)
            variant = self.builder.draw_variant()
            for along in np.arange(start + 2, end - 1, BOUNDARY_LENGTH_M):
                if self.rng.random() < 0.88:
                    self._add_scenery(name, along, depth, 0, variant)
            for step in range(pick(self.rng, [0, 0, 1, 2, 3]) * (depth > 1)):
                self._add_scenery(name, start, depth + (step + 0.5) * BOUNDARY_LENGTH_M, np.pi / 2, variant)

    def _buildings(self, start: int, end: int, setback: float, gap: float) -> None:
        along = float(start)
        while along < end - 5:
            variant = self.builder.draw_variant()
            low, high = scenery("building", variant)[1]
            length = high[0] - low[0]
            depth = 2 * high[1]
            corners = [self._place(along + share * length, setback + depth * 0.8) for share in (0, 1)]
            if all(corners):
                self._add_scenery("building", along + length / 2, setback + depth / 2, 0, variant)
            along += length + gap * self.rng.random() if all(corners) else 3

    def _kerbside(self, start: int, end: int) -> None:
        width = self.kerb.pavement_m
        names = furnishing.VERGE if self.rural else furnishing.FURNITURE
        self._scatter(names, start, end, 0.4, 0.9, per_metre=0.16, company=0.5)
        self._scatter(names, start, end, width - 0.3, width, per_metre=0.16, company=0.3)
        if not self.rural and width > 2 and self.rng.random() < CYCLE_ROW_SHARE:
            self._cycle_row(start, end, pick(self.rng, [1, width - 0.9]))
        if self.rng.random() < 0.38:
            name, spacing, depth, alike = pick(self.rng, furnishing.KERB_ROWS)
            variant = self.builder.draw_variant() if alike else None
            for along in np.arange(start, end, spacing * self.rng.uniform(0.8, 1.4)):
                self._add_scenery(name, along, depth, 0, variant)
        else:
            self._boundary(
                start, end, 0.4, {"guard_rail": 3, "fence": 1, "wall": 0.5}, chance=0.5 if self.rural else 0.1
            )
        self._people(start, end, 0.3, max(width, 0.3), crowding=0.6)
        if not self.rural and width > 2.5 and self.rng.random() < self.site.parking * 0.3:
            for along in np.arange(start + 2, end, self.rng.uniform(5, 6)):
                self._add_spawn_point(
                    ActorGroup.LIGHT_VEHICLE, along, 0.9, 0, 0.75, scatter_m=0.15, heading_spread=0.05
                )

    def _terrace(self, start: int, end: int) -> None:
        """Houses or shops on the pavement, or behind an arcade."""
        front = self.kerb.pavement_m + self.rng.uniform(0.2, 1.2)
        if self.rng.random() < 0.12:
            variant = self.builder.draw_variant()
            for along in np.arange(start + 1, end, self.rng.uniform(2.5, 5)):
                self._add_scenery("pillar", along, front, 0, variant)
            front += self.rng.uniform(0.3, 2.5)
        if self.rng.random() < 0.45:
            self._scatter(furnishing.SHOP_FRONT, start, end, front - 1, front - 0.4, per_metre=0.2)
        self._people(start, end, front - 0.7, front - 0.4, crowding=0.5)
        self._buildings(start, end, front, gap=0)

    def _house(self, start: int, end: int) -> None:
        """With a driveway for one car or two."""
        front = self.kerb.pavement_m + 0.4
        garden = self.rng.uniform(2.5, 10)
        drives = pick(self.rng, [1, 1, 2])
        gate = min(start + 1 + 3 * drives, end)
        self._boundary(gate, end, front, {"fence": 3, "wall": 2, "hedge": 4}, chance=0.75)
        self._scatter(furnishing.GARDEN, gate, end, front + 0.8, front + garden, per_metre=0.3)
        if self.rng.random() < 0.35:
            variant = self.builder.draw_variant()
            for along in (start + 0.2, gate):
                self._add_scenery("pillar", along, front, 0, variant)
        for drive in range(drives):
            turn = pick(self.rng, [1, 1, -1]) * np.pi / 2
            depth = front + self.rng.uniform(2.3, 5)
            self._add_spawn_point(ActorGroup.LIGHT_VEHICLE, start + 2 + 2.7 * drive, depth, turn, 0.6, 0.2, 0.06)
        self._buildings(gate, end, front + garden, gap=6)

    def _car_park(self, start: int, end: int) -> None:
        front = self.kerb.pavement_m
        turn = pick(self.rng, [np.pi / 2, np.pi / 2, 1.0, 2.1])
        self._boundary(start, end, front, {"fence": 2, "hedge": 1, "guard_rail": 1}, chance=0.25)
        occupancy = self.rng.uniform(0.25, 1)
        for depth in (front + 3, front + 14, front + 19.5)[: self.rng.integers(1, 4)]:
            for along in np.arange(start + 1.5, end - 1, self.rng.uniform(2.4, 2.9) / np.sin(turn)):
                self._add_spawn_point(
                    ActorGroup.LIGHT_VEHICLE, along, depth, turn + pick(self.rng, [0, np.pi]), occupancy, 0.15, 0.04
                )
        self._add_spawn_point(
            ActorGroup.VEHICLE, (start + end) / 2, front + 8.5, 0, 0.3, scatter_m=1, heading_spread=0.5
        )
        self._scatter(furnishing.FURNITURE, start, end, front + 5.5, front + 11, per_metre=0.08)
        self._people(start, end, front, front + 11, crowding=0.3)
        self._buildings(start, end, front + 24, gap=5)

    def _park(self, start: int, end: int) -> None:
        front = self.kerb.pavement_m
        self._boundary(start, end, front + 0.5, {"fence": 3, "wall": 1, "hedge": 2}, chance=0.4)
        self._scatter(furnishing.PARK, start, end, front + 1, front + 30, per_metre=0.45)
        self._people(start, end, front, front + 12, crowding=0.25)

    def _wood(self, start: int, end: int) -> None:
        front = self.kerb.pavement_m + self.rng.uniform(0.8, 4)
        self._scatter(furnishing.WOOD, start, end, front, front + 16, per_metre=1.1)

    def _yard(self, start: int, end: int) -> None:
        front = self.kerb.pavement_m
        self._boundary(start, end, front + 0.3, {"fence": 3, "wall": 1}, chance=0.5)
        self._scatter(furnishing.YARD, start, end, front + 3, front + 18, per_metre=0.35)
        for _ in range(2):
            self._add_spawn_point(
                ActorGroup.VEHICLE,
                self.rng.uniform(start, end),
                front + self.rng.uniform(4, 16),
                0,
                0.4,
                scatter_m=1,
                heading_spread=ANY_HEADING,
            )
        self._buildings(start, end, front + 20, gap=8)

    def _square(self, start: int, end: int) -> None:
        front = self.kerb.pavement_m
        depth = self.rng.uniform(5, 22)
        self._scatter(furnishing.SQUARE, start, end, front + 1, front + depth, per_metre=0.4, company=0.5)
        if self.rng.random() < 0.5:
            self._cycle_row(start, end, front + self.rng.uniform(1, depth - 1))
        self._people(start, end, front, front + depth, crowding=2.5)
        self._buildings(start, end, front + depth + 1, gap=2)
