"""Robust rigid alignment of points to a scan, shared by the sensor's motion and that of objects."""

import numpy as np

from lidar_sim2real.flow.scan import CELL_M, LAYERS, OUT_OF_VIEW, SEEN_THROUGH, SIDE, Scan, cell_of, visibility
from lidar_sim2real.jit import kernel

HIDDEN_MISFIT, UNSEEN_MISFIT = 0.6, 0.35  # a point that could not be seen again is weaker evidence than one that left


@kernel
def moved(pose: np.ndarray, point: np.ndarray) -> tuple[float, float, float]:
    x, y, z = point[0], point[1], point[2]
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@kernel
def nearest(points: np.ndarray, starts: np.ndarray, x: float, y: float, z: float) -> int:
    """The nearest point within a cell's width, or -1."""
    cell_x, cell_y, cell_z = cell_of(x, y, z)
    best, best_m2 = -1, CELL_M**2
    for step_x in (0, -1, 1):
        for step_y in (0, -1, 1):
            gap_x = _gap(x, cell_x, step_x)
            gap_y = _gap(y, cell_y, step_y)
            if gap_x * gap_x + gap_y * gap_y < best_m2:
                cell = ((cell_x + step_x) * SIDE + cell_y + step_y) * LAYERS + cell_z
                for i in range(starts[cell - 1], starts[cell + 2]):
                    distance_m2 = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2
                    if distance_m2 < best_m2:
                        best, best_m2 = i, distance_m2
    return best


@kernel
def _gap(coordinate: float, cell: int, step: int) -> float:
    return step * ((cell - SIDE / 2 + (step > 0)) * CELL_M - coordinate)


@kernel
def _fit_normal(points: np.ndarray, ground: np.ndarray, starts: np.ndarray, index: int, normal: np.ndarray) -> None:
    """Where the neighbours lie on a line, ground is taken to be level, and the rest upright and facing the sensor."""
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    distance = np.sqrt(x * x + y * y)
    radius = 1.1 if ground[index] else min(0.22 + 0.012 * distance, 0.8)
    cell_x, cell_y, cell_z = cell_of(x, y, z)
    reach = 1 + (radius > CELL_M)
    count = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for near_x in range(cell_x - reach, cell_x + reach + 1):
        for near_y in range(cell_y - reach, cell_y + reach + 1):
            cell = (near_x * SIDE + near_y) * LAYERS + cell_z
            for i in range(starts[cell - 1], starts[cell + 2]):
                dx, dy, dz = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z
                if dx * dx + dy * dy + dz * dz < radius * radius and ground[i] == ground[index]:
                    count, sx, sy, sz = count + 1, sx + dx, sy + dy, sz + dz
                    xx, xy, xz = xx + dx * dx, xy + dx * dy, xz + dx * dz
                    yy, yz, zz = yy + dy * dy, yz + dy * dz, zz + dz * dz
    xx, xy, xz = xx - sx * sx / count, xy - sx * sy / count, xz - sx * sz / count
    yy, yz, zz = yy - sy * sy / count, yz - sy * sz / count, zz - sz * sz / count
    spread = count * 0.04**2
    if ground[index]:
        xx, yy, nx, ny, nz = xx + 8 * spread, yy + 8 * spread, 0.0, 0.0, 1.0
    else:
        nx, ny, nz = x / distance, y / distance, -0.1
        xx, xy, yy, zz = xx + spread * ny * ny, xy - spread * nx * ny, yy + spread * nx * nx, zz + spread
    xx, yy, zz = xx + 1e-6, yy + 1e-6, zz + 1e-6
    for _ in range(4):  # inverse iteration, by the adjugate, finds the direction of least spread
        nx, ny, nz = (
            (yy * zz - yz * yz) * nx + (xz * yz - xy * zz) * ny + (xy * yz - xz * yy) * nz,
            (xz * yz - xy * zz) * nx + (xx * zz - xz * xz) * ny + (xy * xz - xx * yz) * nz,
            (xy * yz - xz * yy) * nx + (xy * xz - xx * yz) * ny + (xx * yy - xy * xy) * nz,
        )
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        nx, ny, nz = nx / length, ny / length, nz / length
    normal[0], normal[1], normal[2] = nx, ny, nz


@kernel
def _residuals(scan: Scan, points: np.ndarray, pose: np.ndarray, slack_m: float) -> tuple[np.ndarray, np.ndarray]:
    """For each moved point, its match (or -1) and a row: place, distance to the surface, overhang, visibility.

    Distance along a surface says only where the beams fell, and would tie things to the sensor. So it counts only
    across the line of sight, and past the spacing of the returns: there the point overhangs an edge. Outlines are
    compared exactly.
    """
    targets, starts, normals, ground, sight = scan.points, scan.starts, scan.normals, scan.ground, scan.sight
    matches, rows = np.empty(len(points), np.int32), np.zeros((len(points), 6))
    for i in range(len(points)):
        x0, y0, z0 = points[i, 0], points[i, 1], points[i, 2]
        x, y, z = moved(pose, points[i])
        # A point that changes its bearing is met earlier or later in the next sweep.
        late = scan.sweep * (y0 * x - x0 * y) / np.sqrt((x0 * x0 + y0 * y0) * (x * x + y * y) + 1e-6)
        x, y, z = x + late * (x - x0), y + late * (y - y0), z + late * (z - z0)
        j = matches[i] = nearest(targets, starts, x, y, z)
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 5] = x, y, z, visibility(sight, x, y, z)
        if j < 0:
            continue
        if np.isnan(normals[j, 0]):
            _fit_normal(targets, ground, starts, j, normals[j])
        dx, dy, dz = targets[j, 0] - x, targets[j, 1] - y, targets[j, 2] - z
        rows[i, 3] = normals[j, 0] * dx + normals[j, 1] * dy + normals[j, 2] * dz
        if rows[i, 5] == SEEN_THROUGH and not ground[j]:
            distance = np.sqrt(x * x + y * y)
            across = (x * dy - y * dx) / distance
            rows[i, 4] = np.sign(across) * max(abs(across) - max(slack_m, 0.002 * distance), 0.0)
            for side in range(3, 5):
                outline = targets[j, side] - points[i, side]
                if not np.isnan(outline):
                    rows[i, 4] = across + outline
    return matches, rows


@kernel
def misfits(scan: Scan, points: np.ndarray, pose: np.ndarray, slack_m: float) -> tuple[np.ndarray, np.ndarray]:
    """How badly each moved point fits the scan, from 0 to 1, and its match."""
    matches, rows = _residuals(scan, points, pose, slack_m)
    misfit = np.empty(len(points))
    for i in range(len(points)):
        seen = rows[i, 5]
        worst = 1.0 if seen == SEEN_THROUGH else (UNSEEN_MISFIT if seen == OUT_OF_VIEW else HIDDEN_MISFIT)
        noise_m = 0.05 + 0.001 * np.sqrt(rows[i, 0] ** 2 + rows[i, 1] ** 2)
        error = (rows[i, 3] ** 2 + rows[i, 4] ** 2) / noise_m**2
        misfit[i] = worst if matches[i] < 0 else min(error / (1 + error), worst)
    return misfit, matches


@kernel
def align(
    scan: Scan,
    points: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    pivot: np.ndarray,
    stiffness: np.ndarray,
    scales_m: np.ndarray,
    slack_m: float,
) -> np.ndarray:
    """Refine `start` by one Gauss-Newton step for each outlier scale.

    `stiffness` holds the shift along x, y, z and the turn about them, through `pivot`, near `start`.
    """
    pose, travelled, slope = start.copy(), np.zeros(6), np.empty(6)
    for scale_m in scales_m:
        matches, rows = _residuals(scan, points, pose, slack_m)
        system = np.zeros((6, 7))
        for i in range(len(points)):
            if matches[i] < 0 or rows[i, 5] == OUT_OF_VIEW:
                continue
            x, y, z = rows[i, 0] - pivot[0], rows[i, 1] - pivot[1], rows[i, 2] - pivot[2]
            for term in range(3, 5 if rows[i, 4] else 4):
                if term == 3:
                    nx, ny, nz = scan.normals[matches[i], 0], scan.normals[matches[i], 1], scan.normals[matches[i], 2]
                else:
                    distance = np.sqrt(rows[i, 0] ** 2 + rows[i, 1] ** 2)
                    nx, ny, nz = -rows[i, 1] / distance, rows[i, 0] / distance, 0.0
                slope[0], slope[1], slope[2] = nx, ny, nz
                slope[3], slope[4], slope[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
                weight = weights[i] / (1 + (rows[i, term] / scale_m) ** 2) ** 2
                for a in range(6):
                    system[a, 6] += weight * slope[a] * rows[i, term]
                    for b in range(6):
                        system[a, b] += weight * slope[a] * slope[b]
        for a in range(6):
            system[a, a] += stiffness[a]
            system[a, 6] -= stiffness[a] * travelled[a]
        _solve(system)
        travelled += system[:, 6]
        _nudge(pose, system[:, 6], pivot)
    return pose


@kernel
def _solve(system: np.ndarray) -> None:
    """Gauss-Jordan in place: the system is positive definite, and LAPACK costs seconds to compile."""
    for a in range(6):
        for b in range(6, a - 1, -1):
            system[a, b] /= system[a, a]
        for row in range(6):
            if row != a:
                for b in range(6, a - 1, -1):
                    system[row, b] -= system[row, a] * system[a, b]


@kernel
def _nudge(pose: np.ndarray, step: np.ndarray, pivot: np.ndarray) -> None:
    for axis in range(3):
        pose[axis, 3] -= pivot[axis]
    for axis in range(3):
        a, b, cos, sin = (axis + 1) % 3, (axis + 2) % 3, np.cos(step[3 + axis]), np.sin(step[3 + axis])
        for k in range(4):
            pose[a, k], pose[b, k] = cos * pose[a, k] - sin * pose[b, k], sin * pose[a, k] + cos * pose[b, k]
    for axis in range(3):
        pose[axis, 3] += pivot[axis] + step[axis]
