"""Robust point-to-plane ICP against a scan, shared by the sensor's motion and that of objects.

Points are rows of a `Scan`'s `points`, and a pose takes them to the axes of the scan that they are matched with.
"""

import numpy as np

from lidar_sim2real.flow.scan import (
    CELL_M,
    LAYERS,
    LEFT_OUTLINE,
    OUT_OF_VIEW,
    RIGHT_OUTLINE,
    SEEN_THROUGH,
    SIDE,
    Scan,
    cell_of,
    visibility,
)
from lidar_sim2real.jit import kernel

# The worst misfit of a point that could not be seen again, which is weaker evidence than one that has left.
HIDDEN_MISFIT = 0.6
UNSEEN_MISFIT = 0.35
NOISE_M = 0.05
NOISE_PER_M = 0.001  # of range
SURFACE_ROUGHNESS_M = 0.04
_SHORT_DELAY = 0.02  # in scan periods
_TO_PLANE, _OVERHANG, _VISIBILITY = 3, 4, 5  # the columns of a residual, after x, y and z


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
    """Refine the (4, 4) pose `start` by one Gauss-Newton step for each scale of a Geman-McClure loss.

    `points` is (N, 5) and `weights` (N,). The (6,) `stiffness` holds the shift along x, y, z and the turn about them,
    through the (3,) `pivot`, near `start`.
    """
    pose = start.copy()
    total_step = np.zeros(6)
    for scale_m in scales_m:
        system = np.zeros((6, 7))
        add_equations(system, scan, points, weights, pose, pivot, scale_m, slack_m)
        for a in range(6):
            system[a, a] += stiffness[a]
            system[a, 6] -= stiffness[a] * total_step[a]
        solve(system)
        total_step += system[:, 6]
        apply_step(pose, system[:, 6], pivot)
    return pose


@kernel
def add_equations(
    system: np.ndarray,
    scan: Scan,
    points: np.ndarray,
    weights: np.ndarray,
    pose: np.ndarray,
    pivot: np.ndarray,
    scale_m: float,
    slack_m: float,
) -> None:
    """Add the points' terms to the (6, 7) normal equations of a step from `pose`, with their right side."""
    jacobian = np.empty(6)
    matches, residuals = _residuals(scan, points, pose, slack_m)
    for i in range(len(points)):
        match = matches[i]
        if match < 0 or residuals[i, _VISIBILITY] == OUT_OF_VIEW:
            continue
        x, y, z = residuals[i, 0] - pivot[0], residuals[i, 1] - pivot[1], residuals[i, 2] - pivot[2]
        last_term = _OVERHANG if residuals[i, _OVERHANG] else _TO_PLANE
        for term in range(_TO_PLANE, last_term + 1):
            if term == _TO_PLANE:
                nx, ny, nz = scan.normals[match, 0], scan.normals[match, 1], scan.normals[match, 2]
            else:
                distance = np.sqrt(residuals[i, 0] ** 2 + residuals[i, 1] ** 2)
                nx, ny, nz = -residuals[i, 1] / distance, residuals[i, 0] / distance, 0.0
            jacobian[0], jacobian[1], jacobian[2] = nx, ny, nz
            jacobian[3], jacobian[4], jacobian[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
            weight = weights[i] / (1 + (residuals[i, term] / scale_m) ** 2) ** 2
            for a in range(6):
                system[a, 6] += weight * jacobian[a] * residuals[i, term]
                for b in range(6):
                    system[a, b] += weight * jacobian[a] * jacobian[b]


@kernel
def misfits(scan: Scan, points: np.ndarray, pose: np.ndarray, slack_m: float) -> tuple[np.ndarray, ...]:
    """For each of (N, 5) moved points: how badly it fits the scan, from 0 to 1; its match or -1; its visibility."""
    matches, residuals = _residuals(scan, points, pose, slack_m)
    misfit = np.empty(len(points))
    for i in range(len(points)):
        seen = residuals[i, _VISIBILITY]
        worst = 1.0 if seen == SEEN_THROUGH else (UNSEEN_MISFIT if seen == OUT_OF_VIEW else HIDDEN_MISFIT)
        noise_m = NOISE_M + NOISE_PER_M * np.sqrt(residuals[i, 0] ** 2 + residuals[i, 1] ** 2)
        error = (residuals[i, _TO_PLANE] ** 2 + residuals[i, _OVERHANG] ** 2) / noise_m**2
        misfit[i] = worst if matches[i] < 0 else min(error / (1 + error), worst)
    return misfit, matches, residuals[:, _VISIBILITY]


@kernel
def moved(pose: np.ndarray, point: np.ndarray) -> tuple[float, float, float]:
    """One point after a (4, 4) pose, for loops that can't afford an array."""
    x, y, z = point[0], point[1], point[2]
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@kernel
def _residuals(scan: Scan, points: np.ndarray, pose: np.ndarray, slack_m: float) -> tuple[np.ndarray, np.ndarray]:
    """For each moved point, its match (or -1) and a row: place, distance to the surface, overhang, visibility.

    Distance along a surface says only where the beams fell, and would tie objects to the sensor. So it counts only
    across the line of sight, and past the spacing of the returns: there the point overhangs an edge. Outlines are
    compared exactly.
    """
    targets = scan.points
    cell_starts = scan.cell_starts
    normals = scan.normals
    ground = scan.ground
    range_image = scan.range_image
    matches = np.empty(len(points), np.int32)
    residuals = np.zeros((len(points), 6))
    for i in range(len(points)):
        x0, y0, z0 = points[i, 0], points[i, 1], points[i, 2]
        x, y, z = moved(pose, points[i])
        # A point that changes its bearing is met earlier or later in the next sweep.
        dx, dy, dz = x - x0, y - y0, z - z0
        delay = scan.sweep * (y0 * x - x0 * y) / np.sqrt((x0 * x0 + y0 * y0) * (x * x + y * y) + 1e-6)
        if abs(delay) > _SHORT_DELAY:  # its bearing changes further while it waits
            late_x, late_y = x + delay * dx, y + delay * dy
            delay = scan.sweep * np.arctan2(y0 * late_x - x0 * late_y, x0 * late_x + y0 * late_y)
        x, y, z = x + delay * dx, y + delay * dy, z + delay * dz
        j = matches[i] = _nearest(targets, cell_starts, x, y, z)
        residuals[i, 0], residuals[i, 1], residuals[i, 2] = x, y, z
        residuals[i, _VISIBILITY] = visibility(range_image, x, y, z)
        if j < 0:
            continue
        if np.isnan(normals[j, 0]):
            _fit_normal(targets, ground, cell_starts, j, normals[j])
        dx, dy, dz = targets[j, 0] - x, targets[j, 1] - y, targets[j, 2] - z
        residuals[i, _TO_PLANE] = normals[j, 0] * dx + normals[j, 1] * dy + normals[j, 2] * dz
        if residuals[i, _VISIBILITY] == SEEN_THROUGH and not ground[j]:
            distance = np.sqrt(x * x + y * y)
            across = (x * dy - y * dx) / distance
            residuals[i, _OVERHANG] = np.sign(across) * max(abs(across) - max(slack_m, 0.002 * distance), 0.0)
            for side in range(LEFT_OUTLINE, RIGHT_OUTLINE + 1):
                outline = targets[j, side] - points[i, side]
                if not np.isnan(outline):
                    residuals[i, _OVERHANG] = across + outline
    return matches, residuals


@kernel
def _nearest(points: np.ndarray, cell_starts: np.ndarray, x: float, y: float, z: float) -> int:
    """The nearest point within a cell's width, or -1."""
    cell_x, cell_y, cell_z = cell_of(x, y, z)
    best = -1
    best_m2 = CELL_M**2
    for step_x in (0, -1, 1):
        for step_y in (0, -1, 1):
            gap_x = _gap_to_cell(x, cell_x, step_x)
            gap_y = _gap_to_cell(y, cell_y, step_y)
            if gap_x * gap_x + gap_y * gap_y < best_m2:
                cell = ((cell_x + step_x) * SIDE + cell_y + step_y) * LAYERS + cell_z
                for i in range(cell_starts[cell - 1], cell_starts[cell + 2]):
                    distance_m2 = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2
                    if distance_m2 < best_m2:
                        best = i
                        best_m2 = distance_m2
    return best


@kernel
def _gap_to_cell(coordinate: float, cell: int, step: int) -> float:
    return step * ((cell - SIDE / 2 + (step > 0)) * CELL_M - coordinate)


@kernel
def _fit_normal(
    points: np.ndarray, ground: np.ndarray, cell_starts: np.ndarray, index: int, normal: np.ndarray
) -> None:
    """Where the neighbours lie on a line, ground is taken to be level, and the rest upright and facing the sensor."""
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    distance = np.sqrt(x * x + y * y)
    radius = 1.1 if ground[index] else min(0.22 + 0.012 * distance, 0.8)
    cell_x, cell_y, cell_z = cell_of(x, y, z)
    reach = 1 + (radius > CELL_M)
    # The neighbours' first and second moments, and from them their scatter matrix.
    count = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for near_x in range(cell_x - reach, cell_x + reach + 1):
        for near_y in range(cell_y - reach, cell_y + reach + 1):
            cell = (near_x * SIDE + near_y) * LAYERS + cell_z
            for i in range(cell_starts[cell - 1], cell_starts[cell + 2]):
                dx, dy, dz = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z
                if dx * dx + dy * dy + dz * dz < radius * radius and ground[i] == ground[index]:
                    count += 1
                    sx, sy, sz = sx + dx, sy + dy, sz + dz
                    xx, xy, xz = xx + dx * dx, xy + dx * dy, xz + dx * dz
                    yy, yz, zz = yy + dy * dy, yz + dy * dz, zz + dz * dz
    xx, xy, xz = xx - sx * sx / count, xy - sx * sy / count, xz - sx * sz / count
    yy, yz, zz = yy - sy * sy / count, yz - sy * sz / count, zz - sz * sz / count
    prior = count * SURFACE_ROUGHNESS_M**2  # scatter that is added along the expected plane
    if ground[index]:
        nx, ny, nz = 0.0, 0.0, 1.0
        xx, yy = xx + 8 * prior, yy + 8 * prior
    else:
        nx, ny, nz = x / distance, y / distance, -0.1
        xx, xy, yy, zz = xx + prior * ny * ny, xy - prior * nx * ny, yy + prior * nx * nx, zz + prior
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
def solve(system: np.ndarray) -> None:
    """Gauss-Jordan in place: the system is positive definite, and LAPACK costs seconds to compile."""
    for a in range(6):
        for b in range(6, a - 1, -1):
            system[a, b] /= system[a, a]
        for row in range(6):
            if row != a:
                for b in range(6, a - 1, -1):
                    system[row, b] -= system[row, a] * system[a, b]


@kernel
def apply_step(pose: np.ndarray, step: np.ndarray, pivot: np.ndarray) -> None:
    """Turn about each axis through the pivot, and then shift."""
    for axis in range(3):
        pose[axis, 3] -= pivot[axis]
    for axis in range(3):
        a, b = (axis + 1) % 3, (axis + 2) % 3
        cos, sin = np.cos(step[3 + axis]), np.sin(step[3 + axis])
        for k in range(4):
            pose[a, k], pose[b, k] = cos * pose[a, k] - sin * pose[b, k], sin * pose[a, k] + cos * pose[b, k]
    for axis in range(3):
        pose[axis, 3] += pivot[axis] + step[axis]
