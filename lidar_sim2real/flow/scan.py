"""A scan prepared for matching: ground marked, thinned, clustered, and indexed."""

from typing import NamedTuple

import numpy as np

from lidar_sim2real.geometry.ground import estimate_ground
from lidar_sim2real.jit import kernel

REACH_M = 84.0  # matching looks this far along x and y
FLOOR_M = -6.0
CEILING_M = 6.0
GROUND_M = 0.2  # anything lower counts as ground
LINKING_M = 0.45  # anything lower may join a cluster, but links no two
CELL_M = 0.6  # of the neighbour index
SIDE = round(2 * REACH_M / CELL_M)
LAYERS = round((CEILING_M - FLOOR_M) / CELL_M)
BEV_M = 0.2  # of the bird's-eye view
BEV_SIDE = round(2 * REACH_M / BEV_M)
IMAGE_COLUMNS = 1200
IMAGE_ROWS = 128
RAGGED_COLUMNS = 15  # by how much the side of a cut scan may differ from row to row
SWEEP = 1 / (2 * np.pi)  # the head turns clockwise, once a period
VOXELS_PER_M = (2.5, 11.0, 4.5)  # on the ground, ahead, and elsewhere
SEEN_THROUGH, HIDDEN, OUT_OF_VIEW = range(3)
LEFT_OUTLINE, RIGHT_OUTLINE = 3, 4  # the columns of a scan's points, after x, y and z
_FULL_SUPPORT = 100  # of a cell by its returns, from which it links its neighbours


class Scan(NamedTuple):
    points: np.ndarray  # (M, 5) voxel centroids in the index's order, then the way left to a left and a right outline
    ground: np.ndarray  # (M,) bool
    clusters: np.ndarray  # (M,) the cluster that a point belongs to; -1 for ground and strays
    cell_starts: np.ndarray  # where each cell of the index begins in `points`
    normals: np.ndarray  # (M, 3), worked out on first use; NaN before
    bev: np.ndarray  # (BEV_SIDE, BEV_SIDE), a bit for each occupied layer off the ground
    range_image: np.ndarray  # (IMAGE_COLUMNS, IMAGE_ROWS) nearest return by direction; inf for none, 0 out of view
    source: np.ndarray  # (N, 3) the points as given
    height_m: np.ndarray  # (N,) their height above the ground
    voxel: np.ndarray  # (N,) their row in `points`; -1 beyond reach
    sweep: float  # scan periods for each radian that a point moves to the right; 0 if motion-compensated


def prepare_scan(points: np.ndarray, sweep: float = SWEEP) -> Scan:
    """From (N, 3) or (N, 4) points in the sensor's axes, which must be level."""
    source = np.ascontiguousarray(points[:, :3], np.float32)
    height_m = (source[:, 2] - estimate_ground(source.clip(-REACH_M, REACH_M)).at(source)).astype(np.float32)
    range_image = _range_image(source)
    keys, centroids, returns, heights_m, voxel = _voxelise(source, height_m)
    order, cell_starts = _index(centroids, np.argsort(keys))  # so the order of a file's points changes nothing
    rank = np.full(len(order) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    centroids = centroids[order]
    heights_m = heights_m[order]
    voxel = rank[voxel]
    ground = heights_m < GROUND_M
    normals = np.full_like(centroids, np.nan)
    bev, clusters = _cluster(centroids, returns[order], heights_m)
    outlined = _with_outlines(centroids, ground, source, voxel, range_image)
    return Scan(outlined, ground, clusters, cell_starts, normals, bev, range_image, source, height_m, voxel, sweep)


@kernel
def _is_ahead(x: float, y: float) -> bool:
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
def bev_cell(x: float, y: float) -> tuple[int, int]:
    return (
        min(max(int((x + REACH_M) * (1 / BEV_M)), 0), BEV_SIDE - 1),
        min(max(int((y + REACH_M) * (1 / BEV_M)), 0), BEV_SIDE - 1),
    )


@kernel
def layer_bit(z: float) -> int:
    """The bit that stands for this height, in layers of 0.25 m."""
    return 1 << min(max(int((z + 4.0) * 4), 1), 30)


@kernel
def visibility(range_image: np.ndarray, x: float, y: float, z: float) -> int:
    """Why a scan has no point at this place."""
    column, row, distance = _pixel_of(x, y, z)
    if range_image[column, row] == 0:
        return OUT_OF_VIEW
    for neighbour in range(max(row - 1, 0), min(row + 2, IMAGE_ROWS)):
        if range_image[column, neighbour] < distance - 0.4:
            return HIDDEN
    return SEEN_THROUGH


@kernel
def _pixel_of(x: float, y: float, z: float) -> tuple[int, int, float]:
    """A point's column and row in the range image, and its distance. Bins of about 0.3°, without trigonometry."""
    across = y / (abs(x) + abs(y) + 1e-6)
    turn = across if x >= 0 else (2 - across if y >= 0 else -2 - across)
    distance = np.sqrt(x * x + y * y) + 1e-6
    column = min(int((turn + 2) * (IMAGE_COLUMNS / 4)), IMAGE_COLUMNS - 1)
    return column, int(min(max((z / distance + 0.55) * 160, 0), IMAGE_ROWS - 1)), distance


@kernel
def _range_image(points: np.ndarray) -> np.ndarray:
    range_image = np.full((IMAGE_COLUMNS, IMAGE_ROWS), np.inf, np.float32)
    high = 0
    for i in range(len(points)):
        column, row, distance = _pixel_of(points[i, 0], points[i, 1], points[i, 2])
        range_image[column, row] = min(range_image[column, row], distance)
        if distance > 15:  # near returns seem higher than they are, since lasers sit above the origin
            high = max(high, row)
    _mark_out_of_view(range_image, high)
    return range_image


@kernel
def _mark_out_of_view(range_image: np.ndarray, high: int) -> None:
    """Beyond the outermost returns, though nothing under the row `high` is too high.

    Where a scan was cut to a camera's view, the cut is curved, and must not be taken for the outline of an object.
    """
    first = np.full(IMAGE_ROWS, IMAGE_COLUMNS)
    last = np.full(IMAGE_ROWS, -1)
    lowest = np.full(IMAGE_COLUMNS, IMAGE_ROWS)
    highest = np.full(IMAGE_COLUMNS, high)
    for column in range(IMAGE_COLUMNS):
        for row in range(IMAGE_ROWS):
            if range_image[column, row] < np.inf:
                lowest[column] = min(lowest[column], row)
                highest[column] = max(highest[column], row)
                for near in range(max(row - 1, 0), min(row + 2, IMAGE_ROWS)):  # some rows lie between two beams
                    first[near] = min(first[near], column)
                    last[near] = column
    first = np.minimum(first, first.min() + RAGGED_COLUMNS)
    last = np.maximum(last, last.max() - RAGGED_COLUMNS)
    for column in range(IMAGE_COLUMNS):
        low = lowest[max(column - 2, 0) : column + 3].min()
        for row in range(IMAGE_ROWS):
            if not (first[row] <= column <= last[row] and low <= row <= highest[column]):
                range_image[column, row] = 0


@kernel
def _voxelise(points: np.ndarray, height_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """Voxels' keys, centroids, counts and heights, and each point's voxel. Only objects ahead get fine ones."""
    slots = 1 << 16
    while slots < len(points) + 1:
        slots *= 2
    hash_table = np.full(slots, -1, np.int32)
    keys = np.empty(len(points), np.int64)
    sums = np.empty((len(points), 5), np.float32)
    voxel = np.full(len(points), -1, np.int32)
    count = 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if not (2.0 < max(abs(x), abs(y)) < REACH_M and FLOOR_M < z < CEILING_M):
            continue
        region = 0 if height_m[i] < GROUND_M else (1 if _is_ahead(x, y) else 2)
        per_m = VOXELS_PER_M[region]
        key = int((x + REACH_M) * per_m) << 26 | int((y + REACH_M) * per_m) << 14 | int((z - FLOOR_M) * per_m) << 2
        key |= region
        slot = (key * 0x2545F4914F6CDD1D >> 32) & (slots - 1)
        while hash_table[slot] >= 0 and keys[hash_table[slot]] != key:
            slot = (slot + 1) & (slots - 1)
        if hash_table[slot] < 0:
            hash_table[slot] = count
            keys[count] = key
            sums[count] = 0
            count += 1
        row = voxel[i] = hash_table[slot]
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
    centroids: np.ndarray, ground: np.ndarray, source: np.ndarray, voxel: np.ndarray, range_image: np.ndarray
) -> np.ndarray:
    """Outlines, NaN where there is none, fix the sideways motion of a flat back more finely than voxels can."""
    points = np.zeros((len(centroids), 5), np.float32)
    for i in range(len(source)):
        row = voxel[i]
        if row >= 0 and not ground[row] and _is_ahead(centroids[row, 0], centroids[row, 1]):
            across = centroids[row, 0] * source[i, 1] - centroids[row, 1] * source[i, 0]
            points[row, LEFT_OUTLINE] = max(points[row, LEFT_OUTLINE], across)
            points[row, RIGHT_OUTLINE] = min(points[row, RIGHT_OUTLINE], across)
    for row in range(len(points)):
        x, y, z = centroids[row, 0], centroids[row, 1], centroids[row, 2]
        points[row, 0] = x
        points[row, 1] = y
        points[row, 2] = z
        distance = np.sqrt(x * x + y * y)
        for column, side in ((LEFT_OUTLINE, 1), (RIGHT_OUTLINE, -1)):
            # It is an outline if the sensor saw through the space just beside and behind it.
            turn = points[row, column] / distance**2 + side * 0.007
            behind = 1 + 1.2 / distance
            beyond = ((x - turn * y) * behind, (y + turn * x) * behind, z * behind)
            clear = not ground[row] and _is_ahead(x, y) and visibility(range_image, *beyond) == SEEN_THROUGH
            points[row, column] = points[row, column] / distance if clear else np.nan
    return points


@kernel
def _index(points: np.ndarray, tie_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells run along z fastest, so a neighbourhood is a few unbroken runs of points."""
    cells = np.empty(len(points), np.int32)
    cell_starts = np.zeros(SIDE * SIDE * LAYERS + 1, np.int32)
    for i in range(len(points)):
        x, y, z = cell_of(points[i, 0], points[i, 1], points[i, 2])
        cells[i] = (x * SIDE + y) * LAYERS + z
        cell_starts[cells[i]] += 1
    total = 0
    for cell in range(len(cell_starts)):
        total += cell_starts[cell]
        cell_starts[cell] = total
    order = np.empty(len(points), np.int32)
    for i in tie_order:
        cell_starts[cells[i]] -= 1
        order[cell_starts[cells[i]]] = i
    return order, cell_starts


@kernel
def _cluster(points: np.ndarray, returns: np.ndarray, heights_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join cells of `bev` that are close and share a height, bridging wider gaps where returns are sparser.

    Kerbs, grass and stray returns join what is beside them, but link nothing.
    """
    bev = np.zeros((BEV_SIDE, BEV_SIDE), np.uint32)
    support = np.zeros((BEV_SIDE, BEV_SIDE), np.uint8)
    raised = np.flatnonzero(heights_m >= GROUND_M)
    for i in raised:
        cell = bev_cell(points[i, 0], points[i, 1])
        bev[cell] |= layer_bit(points[i, 2])
        if heights_m[i] > LINKING_M:
            distance = np.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2)
            support[cell] = min(support[cell] + returns[i] * distance * 5, _FULL_SUPPORT)
    labels = np.zeros((BEV_SIDE, BEV_SIDE), np.int32)
    clusters = np.full(len(points), -1, np.int32)
    stack = np.empty((len(raised) + 1, 2), np.int32)
    count = 0
    for i in raised:
        seed = bev_cell(points[i, 0], points[i, 1])
        if labels[seed] == 0 and support[seed] == _FULL_SUPPORT:
            count += 1
            labels[seed] = count
            stack[0] = seed
            depth = 1
            while depth:
                depth -= 1
                x, y = stack[depth, 0], stack[depth, 1]
                along = 2 + int(abs(x * BEV_M - REACH_M) / 14)
                layers = bev[x, y] | bev[x, y] << 1 | bev[x, y] >> 1
                for near_x in range(max(x - along, 0), min(x + along + 1, BEV_SIDE)):
                    for near_y in range(max(y - 2, 0), min(y + 3, BEV_SIDE)):
                        if bev[near_x, near_y] & layers and labels[near_x, near_y] == 0:
                            labels[near_x, near_y] = count
                            stack[depth, 0] = near_x
                            stack[depth, 1] = near_y
                            depth += support[near_x, near_y] == _FULL_SUPPORT
    for i in raised:
        clusters[i] = labels[bev_cell(points[i, 0], points[i, 1])] - 1
    return bev, clusters
