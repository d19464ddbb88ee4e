"""For each pixel, the flows that nearby points suggest, and what a network needs to choose among them.

A surface is a float32 image of inverse depth whose lowest byte names the pose that it follows. Maxima and minima of
such an image carry the motion along with the depth.
"""

import cv2
import numpy as np

from lidar_sim2real.flow.matching import CONFIDENCE, EVIDENCE, MOVING
from lidar_sim2real.flow.motion import SceneMotion
from lidar_sim2real.geometry.projection import Camera
from lidar_sim2real.jit import kernel

STRIDE = 2  # returns are further apart than this many pixels, so nothing is lost
CANDIDATES = (
    "between beams",
    "beam above",
    "beam below",
    "nearest beside",
    "furthest beside",
    "holes closed",
    "background",
    "closest mover",
    "opposite verdict on moving",
    "infinitely far",
)
_BETWEEN, _ABOVE, _BELOW, _NEAREST, _FURTHEST, _CLOSED, _BACKGROUND, _MOVER, _OPPOSITE, _INFINITE = range(10)
COMPARED = 7  # the candidates after the first whose depth is a feature
# A pixel's features: four of its own, its three gaps, the compared depths, and its closest point's evidence.
_DEPTH, _HEIGHT, _UPWARDS, SIDEWAYS, _GAPS = range(5)
_DEPTH_STEPS = _GAPS + 3
_EVIDENCE = _DEPTH_STEPS + COMPARED
FEATURES = _EVIDENCE + len(EVIDENCE)
HALF_STEP = np.radians(0.115)  # in azimuth, between returns
SAME_SURFACE = 0.12  # the relative difference in depth up to which two beams are interpolated
_POSE_BITS = 255
NO_POINT_PX = 1000.0  # the gap where there is no point


def geometric_flow(motion: SceneMotion, camera: Camera) -> np.ndarray:
    """(H / STRIDE, W / STRIDE, 2) from geometry alone: the first candidate."""
    small = camera.shrunk(STRIDE)
    surfaces, _ = _surfaces(motion, small)
    return _flows(surfaces[:1], _warps(motion, small))[:, :, 0]


def features_and_flows(motion: SceneMotion, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Features (h, w, FEATURES) and flows in full-size pixels (h, w, len(CANDIDATES), 2), at every STRIDE."""
    small = camera.shrunk(STRIDE)
    surfaces, (closest, gaps) = _surfaces(motion, small)
    between = surfaces[_BETWEEN]
    beside = np.ones((7, 5), np.uint8)
    cv2.dilate(between, beside, surfaces[_NEAREST])
    cv2.erode(between, beside, surfaces[_FURTHEST])
    cv2.morphologyEx(between, cv2.MORPH_CLOSE, np.ones((21, 41), np.uint8), surfaces[_CLOSED])
    cv2.erode(between, np.ones((5, 121), np.uint8), surfaces[_BACKGROUND])
    _spread_movers(between, surfaces[_MOVER], gaps[0], gaps[1], gaps[2])
    # A last row stands in where no point is near, and its index is -1.
    owner = np.append(motion.owner, np.int32(0))[closest]
    height_m = np.append(motion.height_m, np.float32(0))[closest]
    tags = between.view(np.int32)
    surfaces[_OPPOSITE].view(np.int32)[:] = tags & ~_POSE_BITS | np.where(tags & _POSE_BITS, 0, owner)
    surfaces[_INFINITE] = 0
    features = _features(surfaces, gaps, owner, height_m, motion.evidence, np.linalg.inv(small.matrix[:, :3]))
    return features, _flows(surfaces, _warps(motion, small))


@kernel
def blend(flows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(h, w, 2): the mean of each pixel's (h, w, K, 2) flows, by their (h, w, K) weights."""
    height, width, count = weights.shape
    flow = np.empty((height, width, 2), np.float32)
    for row in range(height):
        for column in range(width):
            u = v = total = 0.0
            for k in range(count):
                u += weights[row, column, k] * flows[row, column, k, 0]
                v += weights[row, column, k] * flows[row, column, k, 1]
                total += weights[row, column, k]
            flow[row, column, 0] = u / total
            flow[row, column, 1] = v / total
    return flow


def enlarge(flow: np.ndarray, camera: Camera) -> np.ndarray:
    """(h, w, 2) flow at the camera's full size, interpolated within surfaces but not across their edges."""
    smooth, blocky = (
        cv2.resize(flow, None, fx=STRIDE, fy=STRIDE, interpolation=how) for how in (cv2.INTER_LINEAR, cv2.INTER_NEAREST)
    )
    np.copyto(smooth, blocky, where=cv2.absdiff(smooth, blocky) > 1)
    return smooth[: camera.height, : camera.width]


def _surfaces(motion: SceneMotion, camera: Camera) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    pixels, depth_m = camera.project(motion.points)
    followed = np.where(motion.evidence[:, CONFIDENCE] > MOVING, np.arange(len(motion.poses)), 0).astype(np.int32)
    focal = np.linalg.norm(np.cross(camera.matrix[0, :3], camera.matrix[2, :3]))
    half_width = np.maximum(focal * HALF_STEP * (1 + (motion.points[:, 1] / motion.points[:, 0]) ** 2), 0.5)
    hits = _splat(pixels, depth_m, half_width, camera.height, camera.width)
    surfaces = np.zeros((len(CANDIDATES), camera.height, camera.width), np.float32)
    inverse_depth = (1 / np.maximum(depth_m, 0.1)).astype(np.float32)
    return surfaces, _fill_columns(hits, pixels, inverse_depth, followed[motion.owner], motion.height_m, surfaces)


def _warps(motion: SceneMotion, camera: Camera) -> np.ndarray:
    """(K, 3, 4), each taking (u, v, 1, inverse depth) to the pixel in the second image."""
    unproject = np.linalg.inv(np.vstack([camera.matrix, [0, 0, 0, 1]]))
    return (camera.matrix @ motion.poses @ unproject).astype(np.float32)


@kernel
def _splat(pixels: np.ndarray, depth_m: np.ndarray, half_width: np.ndarray, height: int, width: int) -> np.ndarray:
    """The nearest point on each pixel, or -1. Points are widened until a beam leaves no gaps."""
    hits = np.full((height, width), -1, np.int32)
    for i in range(len(pixels)):
        u = pixels[i, 0]
        row = int(np.floor(pixels[i, 1] + 0.5))
        if depth_m[i] > 0.5 and 0 <= row < height:
            for column in range(max(int(np.ceil(u - half_width[i])), 0), min(int(u + half_width[i] + 1), width)):
                if hits[row, column] < 0 or depth_m[i] < depth_m[hits[row, column]]:
                    hits[row, column] = i
    return hits


@kernel
def _fill_columns(
    hits: np.ndarray,
    pixels: np.ndarray,
    inverse_depth: np.ndarray,
    followed: np.ndarray,
    height_m: np.ndarray,
    surfaces: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Write the first three surfaces. Return each pixel's closest point, and the gaps up and down to a point."""
    height, width = hits.shape
    below = np.full((height + 1, width), -1, np.int32)
    above = np.full(width, -1, np.int32)
    for row in range(height - 1, -1, -1):
        for column in range(width):
            below[row, column] = hits[row, column] if hits[row, column] >= 0 else below[row + 1, column]
    closest = np.full((height, width), -1, np.int32)
    gaps = np.full((3, height, width), NO_POINT_PX, np.float32)
    tags = surfaces.view(np.int32)
    for row in range(height):
        for column in range(width):
            up = above[column]
            down = below[row, column]
            hit = hits[row, column]
            if hit >= 0:
                above[column] = hit
                if pixels[hit, 1] <= row:
                    up = hit
                    down = below[row + 1, column]
            if up < 0 and down < 0:
                continue
            gap_up = gaps[0, row, column] = row - pixels[up, 1] if up >= 0 else NO_POINT_PX
            gap_down = gaps[1, row, column] = pixels[down, 1] - row if down >= 0 else NO_POINT_PX
            up = up if up >= 0 else down
            down = down if down >= 0 else up
            near = closest[row, column] = up if gap_up < gap_down else down
            upper = inverse_depth[up]
            lower = inverse_depth[down]
            between = inverse_depth[near]
            if abs(upper - lower) < SAME_SURFACE * max(upper, lower) or max(height_m[up], height_m[down]) < 0.3:
                between = upper + (lower - upper) * gap_up / (gap_up + gap_down + 1e-6)
            for k, value, point in ((_BETWEEN, np.float32(between), near), (_ABOVE, upper, up), (_BELOW, lower, down)):
                surfaces[k, row, column] = value
                tags[k, row, column] = tags[k, row, column] & ~_POSE_BITS | followed[point]
    return closest, gaps


@kernel
def _spread_movers(
    between: np.ndarray, spread: np.ndarray, gap_up: np.ndarray, gap_down: np.ndarray, distance: np.ndarray
) -> None:
    """Give every pixel the surface of the closest moving return, and the distance to it. Two sweeps suffice."""
    height, width = between.shape
    tags = between.view(np.int32)
    for row in range(height):
        for column in range(width):
            spread[row, column] = between[row, column]
            if tags[row, column] & _POSE_BITS:
                distance[row, column] = min(gap_up[row, column], gap_down[row, column])
    for step, first_row, first_column in ((1, 0, 0), (-1, height - 1, width - 1)):
        for row in range(first_row, first_row + step * height, step):
            for column in range(first_column, first_column + step * width, step):
                if row != first_row and distance[row - step, column] + 1 < distance[row, column]:
                    distance[row, column] = distance[row - step, column] + 1
                    spread[row, column] = spread[row - step, column]
                if column != first_column and distance[row, column - step] + 1 < distance[row, column]:
                    distance[row, column] = distance[row, column - step] + 1
                    spread[row, column] = spread[row, column - step]


@kernel
def _features(
    surfaces: np.ndarray,
    gaps: np.ndarray,
    owner: np.ndarray,
    height_m: np.ndarray,
    evidence: np.ndarray,
    to_ray: np.ndarray,
) -> np.ndarray:
    height, width = owner.shape
    features = np.empty((height, width, FEATURES), np.float32)
    one = np.float32(1)
    for row in range(height):
        for column in range(width):
            own = surfaces[_BETWEEN, row, column]
            features[row, column, _DEPTH] = 4 * np.sqrt(own) - 1
            features[row, column, _HEIGHT] = min(height_m[row, column], 3) - 1
            features[row, column, _UPWARDS] = 6 * (to_ray[2, 0] * column + to_ray[2, 1] * row + to_ray[2, 2])
            features[row, column, SIDEWAYS] = to_ray[1, 0] * column + to_ray[1, 1] * row + to_ray[1, 2]
            for k in range(3):
                features[row, column, _GAPS + k] = np.float32(8) / (np.float32(4) + gaps[k, row, column]) - one
            for k in range(COMPARED):
                step = surfaces[k + 1, row, column] - own
                features[row, column, _DEPTH_STEPS + k] = (step + step) / (
                    abs(step) + np.float32(0.25) * own + np.float32(1e-3)
                )
            for k in range(evidence.shape[1]):
                features[row, column, _EVIDENCE + k] = 2 * evidence[owner[row, column], k]
    return features


@kernel
def _flows(surfaces: np.ndarray, warps: np.ndarray) -> np.ndarray:
    count, height, width = surfaces.shape
    flows = np.empty((height, width, count, 2), np.float32)
    tags = surfaces.view(np.int32)
    for row in range(height):
        for column in range(width):
            u, v = np.float32(column), np.float32(row)
            for k in range(count):
                w = tags[k, row, column] & _POSE_BITS  # the warp that it follows
                near = surfaces[k, row, column]  # inverse depth
                depth_ratio = warps[w, 2, 0] * u + warps[w, 2, 1] * v + warps[w, 2, 2] + warps[w, 2, 3] * near
                scale = np.float32(STRIDE) / max(depth_ratio, np.float32(0.1))  # it may pass behind the camera
                for axis, start in ((0, u), (1, v)):
                    end = warps[w, axis, 0] * u + warps[w, axis, 1] * v + warps[w, axis, 2] + warps[w, axis, 3] * near
                    flows[row, column, k, axis] = (end - start * depth_ratio) * scale
    return flows
