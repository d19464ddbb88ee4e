"""A scan prepared for matching: ground marked, thinned, grouped into things, and indexed."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.jit import kernel

REACH_M = 84.0  # matching looks this far along x and y
FLOOR_M, CEILING_M = -6.0, 6.0
GROUND_M = 0.2  # anything lower counts as ground
LINKING_M = 0.45
CELL_M = 0.6  # of the neighbour index
SIDE, LAYERS = round(2 * REACH_M / CELL_M), round((CEILING_M - FLOOR_M) / CELL_M)
PLAN_M = 0.2  # of the view from above
PLAN_SIDE = round(2 * REACH_M / PLAN_M)
SIGHT_COLUMNS, SIGHT_ROWS = 1200, 128
SWEEP = 1 / (2 * np.pi)  # the head turns clockwise, once a period
SEEN_THROUGH, HIDDEN, OUT_OF_VIEW = 0, 1, 2


class Scan(NamedTuple):
    points: np.ndarray  # (M, 5) voxel centroids in the index's order, then the way left to a left and a right outline
    ground: np.ndarray  # (M,) bool
    things: np.ndarray  # (M,) the connected group that a point belongs to; -1 for ground and strays
    starts: np.ndarray  # where each cell of the index begins in `points`
    normals: np.ndarray  # (M, 3), worked out on first use; NaN before
    plan: np.ndarray  # (PLAN_SIDE, PLAN_SIDE), a bit for each occupied layer off the ground
    sight: np.ndarray  # (SIGHT_COLUMNS, SIGHT_ROWS) nearest return by direction; inf for none, 0 out of view
    source: np.ndarray  # (N, 3) the points as given
    height_m: np.ndarray  # (N,) their height above the ground
    voxel: np.ndarray  # (N,) their row in `points`; -1 beyond reach
    sweep: float  # scan periods for each radian that a point moves to the right; 0 if motion-compensated


def prepare_scan(points: np.ndarray, sweep: float = SWEEP) -> Scan:
    source = np.ascontiguousarray(points[:, :3], np.float32)
    height_m = (source[:, 2] - estimate_ground(source.clip(-REACH_M, REACH_M)).at(source)).astype(np.float32)
    sight = _sight(source)
    keys, centroids, returns, heights_m, voxel = _thin(source, height_m)
    order, starts = _index(centroids, np.argsort(keys))  # so the order of a file's points changes nothing
    rank = np.full(len(order) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    centroids, heights_m, voxel = centroids[order], heights_m[order], rank[voxel]
    ground, normals = heights_m < GROUND_M, np.full_like(centroids, np.nan)
    plan, things = _group(centroids, returns[order], heights_m)
    outlined = _with_outlines(centroids, ground, source, voxel, sight)
    return Scan(outlined, ground, things, starts, normals, plan, sight, source, height_m, voxel, sweep)


@kernel
def is_ahead(x: float, y: float) -> bool:
    """In the camera's view, or about to be."""
    return x > 0 and abs(y) < x + 2.0


@kernel
def cell_of(x: float, y: float, z: float) -> tuple[int, int, int]:
    """Kept two cells from the index's edge, so that its neighbours exist."""
    return (
        min(max(int((x + REACH_M) * (1 / CELL_M)), 2), SIDE - 3),
        min(max(int((y + REACH_M) * (1 / CELL_M)), 2), SIDE - 3),
        min(max(int((z - FLOOR_M) * (1 / CELL_M)), 2), LAYERS - 3),
    )


@kernel
def plan_cell(x: float, y: float) -> tuple[int, int]:
    return (
        min(max(int((x + REACH_M) * (1 / PLAN_M)), 0), PLAN_SIDE - 1),
        min(max(int((y + REACH_M) * (1 / PLAN_M)), 0), PLAN_SIDE - 1),
    )


@kernel
def layer_bit(z: float) -> int:
    return 1 << min(max(int((z + 4.0) * 4), 1), 30)


@kernel
def visibility(sight: np.ndarray, x: float, y: float, z: float) -> int:
    """Why a scan has no point at this place."""
    column, row, distance = _direction(x, y, z)
    if sight[column, row] == 0:
        return OUT_OF_VIEW
    for neighbour in range(max(row - 1, 0), min(row + 2, SIGHT_ROWS)):
        if sight[column, neighbour] < distance - 0.4:
            return HIDDEN
    return SEEN_THROUGH


@kernel
def _direction(x: float, y: float, z: float) -> tuple[int, int, float]:
    """Bins of about a third of a degree, without trigonometry."""
    across = y / (abs(x) + abs(y) + 1e-6)
    turn = across if x >= 0 else (2 - across if y >= 0 else -2 - across)
    distance = np.sqrt(x * x + y * y) + 1e-6
    column = min(int((turn + 2) * (SIGHT_COLUMNS / 4)), SIGHT_COLUMNS - 1)
    return column, int(min(max((z / distance + 0.55) * 160, 0), SIGHT_ROWS - 1)), distance


@kernel
def _sight(points: np.ndarray) -> np.ndarray:
    sight = np.full((SIGHT_COLUMNS, SIGHT_ROWS), np.inf, np.float32)
    left, right, low, high = SIGHT_COLUMNS, 0, SIGHT_ROWS, 0
    for i in range(len(points)):
        column, row, distance = _direction(points[i, 0], points[i, 1], points[i, 2])
        sight[column, row] = min(sight[column, row], distance)
        left, right, low = min(left, column), max(right, column), min(low, row)
        if distance > 15:  # near returns seem higher than they are, since lasers sit above the origin
            high = max(high, row)
    sight[:left] = sight[right + 1 :] = 0
    sight[:, :low] = 0
    for column in range(SIGHT_COLUMNS):
        top = SIGHT_ROWS - 1
        while top > high and np.isinf(sight[column, top]):
            sight[column, top] = 0
            top -= 1
    return sight


@kernel
def _thin(points: np.ndarray, height_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """Voxels' keys, centroids, counts and heights, and each point's voxel. Only things ahead get fine ones."""
    slots = 1 << 16
    while slots < len(points) + 1:
        slots *= 2
    table = np.full(slots, -1, np.int32)
    keys, sums = np.empty(len(points), np.int64), np.empty((len(points), 5), np.float32)
    voxel, count = np.full(len(points), -1, np.int32), 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if not (2.0 < max(abs(x), abs(y)) < REACH_M and FLOOR_M < z < CEILING_M):
            continue
        kind = 0 if height_m[i] < GROUND_M else (1 if is_ahead(x, y) else 2)
        per_m = (2.5, 11.0, 4.5)[kind]
        key = int((x + REACH_M) * per_m) << 26 | int((y + REACH_M) * per_m) << 14 | int((z - FLOOR_M) * per_m) << 2
        key |= kind
        slot = (key * 0x2545F4914F6CDD1D >> 32) & (slots - 1)
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            table[slot], keys[count], sums[count] = count, key, 0
            count += 1
        row = voxel[i] = table[slot]
        sums[row, 0] += x
        sums[row, 1] += y
        sums[row, 2] += z
        sums[row, 3] += height_m[i]
        sums[row, 4] += 1
    for row in range(count):
        for column in range(4):
            sums[row, column] /= sums[row, 4]
    return keys[:count], sums[:count, :3].copy(), sums[:count, 4].copy(), sums[:count, 3].copy(), voxel


@kernel
def _with_outlines(
    centroids: np.ndarray, ground: np.ndarray, source: np.ndarray, voxel: np.ndarray, sight: np.ndarray
) -> np.ndarray:
    """Outlines, NaN where there is none, fix the sideways motion of a flat back more finely than voxels can."""
    points = np.zeros((len(centroids), 5), np.float32)
    for i in range(len(source)):
        row = voxel[i]
        if row >= 0 and not ground[row] and is_ahead(centroids[row, 0], centroids[row, 1]):
            across = centroids[row, 0] * source[i, 1] - centroids[row, 1] * source[i, 0]
            points[row, 3], points[row, 4] = max(points[row, 3], across), min(points[row, 4], across)
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2] = (
            centroids[row, 0],
            centroids[row, 1],
            centroids[row, 2],
        )
        distance = np.sqrt(x * x + y * y)
        for column, side in ((3, 1), (4, -1)):
            turn, behind = points[row, column] / distance**2 + side * 0.007, 1 + 1.2 / distance
            clear = not ground[row] and is_ahead(x, y)
            clear = (
                clear
                and visibility(sight, (x - turn * y) * behind, (y + turn * x) * behind, z * behind) == SEEN_THROUGH
            )
            points[row, column] = points[row, column] / distance if clear else np.nan
    return points


@kernel
def _index(points: np.ndarray, tie_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells run along z fastest, so a neighbourhood is a few unbroken runs of points."""
    cells = np.empty(len(points), np.int32)
    starts = np.zeros(SIDE * SIDE * LAYERS + 1, np.int32)
    for i in range(len(points)):
        x, y, z = cell_of(points[i, 0], points[i, 1], points[i, 2])
        cells[i] = (x * SIDE + y) * LAYERS + z
        starts[cells[i]] += 1
    total = 0
    for cell in range(len(starts)):
        total += starts[cell]
        starts[cell] = total
    order = np.empty(len(points), np.int32)
    for i in tie_order:
        starts[cells[i]] -= 1
        order[starts[cells[i]]] = i
    return order, starts


@kernel
def _group(points: np.ndarray, returns: np.ndarray, heights_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join cells of the plan that are close and share a height, bridging wider gaps where returns are sparser.

    Kerbs, grass and stray returns join what is beside them, but link nothing.
    """
    plan, support = np.zeros((PLAN_SIDE, PLAN_SIDE), np.uint32), np.zeros((PLAN_SIDE, PLAN_SIDE), np.uint8)
    raised = np.flatnonzero(heights_m >= GROUND_M)
    for i in raised:
        cell = plan_cell(points[i, 0], points[i, 1])
        plan[cell] |= layer_bit(points[i, 2])
        if heights_m[i] > LINKING_M:
            distance = np.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2)
            support[cell] = min(support[cell] + returns[i] * distance * 5, 100)
    group = np.zeros((PLAN_SIDE, PLAN_SIDE), np.int32)
    things, stack, count = np.full(len(points), -1, np.int32), np.empty((len(raised) + 1, 2), np.int32), 0
    for i in raised:
        seed = plan_cell(points[i, 0], points[i, 1])
        if group[seed] == 0 and support[seed] == 100:
            count += 1
            group[seed], stack[0], depth = count, seed, 1
            while depth:
                depth -= 1
                x, y = stack[depth, 0], stack[depth, 1]
                along = 2 + int(abs(x * PLAN_M - REACH_M) / 14)
                layers = plan[x, y] | plan[x, y] << 1 | plan[x, y] >> 1
                for near_x in range(max(x - along, 0), min(x + along + 1, PLAN_SIDE)):
                    for near_y in range(max(y - 2, 0), min(y + 3, PLAN_SIDE)):
                        if plan[near_x, near_y] & layers and group[near_x, near_y] == 0:
                            group[near_x, near_y], stack[depth, 0], stack[depth, 1] = count, near_x, near_y
                            depth += support[near_x, near_y] == 100
    for i in raised:
        things[i] = group[plan_cell(points[i, 0], points[i, 1])] - 1
    return plan, things
