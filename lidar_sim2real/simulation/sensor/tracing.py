"""The loop that follows rays through meshes, in packets of neighbours."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lidar_sim2real.jit import inner_kernel, kernel
from lidar_sim2real.simulation.assets.materials import Material
from lidar_sim2real.simulation.sensor import embree
from lidar_sim2real.simulation.sensor.embree import (
    DIRECTION,
    FAR,
    GEOMETRY,
    MASK,
    NEAR,
    NONE,
    NORMAL,
    ORIGIN,
    PACKET_SIZE,
    TRIANGLE,
    VALID,
)

GLASS_GAIN = 0.3  # what is left of a pulse that has passed a pane
HIT = np.dtype(
    [
        ("range_m", "f4"),  # infinite where nothing was hit
        ("cosine", "f4"),  # of the angle of incidence
        ("gain", "f4"),  # what the glass on the way has left of the pulse
        ("actor", "i2"),  # an index into the moment's actors, or -1
        ("material", "u1"),
    ],
    align=True,
)
_GLASS = int(Material.GLASS)
_MOST_LAYERS = 6  # of glass and foliage, behind which a ray is lost
_STEP_PAST_M = 0.01
_BLOCK_RAYS = 1024  # are sorted together
_BANDS = 64  # of elevation, that they are sorted into


class Targets(NamedTuple):
    """Meshes, each with a run of the rays that may meet it."""

    runs: np.ndarray  # (N, 2) the first ray, and the one past the last
    actors: np.ndarray  # (N,) what its hits record
    trees: np.ndarray  # (N,) the address of its `Tree`
    first_triangles: np.ndarray  # (N,) where its materials start
    to_local: np.ndarray  # (N, 3, 4) from the rays' axes to its own, at time 0
    velocities: np.ndarray  # (N, 3) in the rays' axes
    bounds: np.ndarray  # (N, 2, 3) its lowest and highest corner, in its own axes


def trace(
    rng: Generator,
    hits: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    times_s: np.ndarray,
    targets: Targets,
    materials: np.ndarray,
    transmission: np.ndarray,
) -> None:
    """Change each ray's `HIT` where a target stops it sooner. `materials` are those of the targets' triangles."""
    packet = embree.new_packet()
    addresses = (packet[VALID].ctypes.data, packet.ctypes.data, embree.COHERENT.ctypes.data)
    queued, order, band_starts = np.empty((3, _BLOCK_RAYS), np.int64)
    queue = (np.empty((_BLOCK_RAYS, 6), np.float32), queued, order, band_starts)
    casting = (packet, packet.view(np.int32), np.empty(PACKET_SIZE), materials, transmission)
    _trace(rng, embree.intersect, addresses, hits, origins, directions, times_s, *targets, *queue, *casting)


@kernel
def _trace(
    rng: Generator,
    intersect: Callable[..., None],
    addresses: tuple[int, int, int],
    hits: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    times_s: np.ndarray,
    runs: np.ndarray,
    actors: np.ndarray,
    trees: np.ndarray,
    first_triangles: np.ndarray,
    to_local: np.ndarray,
    velocities: np.ndarray,
    bounds: np.ndarray,
    local_rays: np.ndarray,
    queued: np.ndarray,
    order: np.ndarray,
    band_starts: np.ndarray,
    packet: np.ndarray,
    integers: np.ndarray,
    gains: np.ndarray,
    materials: np.ndarray,
    transmission: np.ndarray,
) -> None:
    valid_address, packet_address, coherent_address = addresses
    for target in range(len(runs)):
        ray = runs[target, 0]
        while ray < runs[target, 1]:
            count = 0
            while ray < runs[target, 1] and count < _BLOCK_RAYS:
                x = origins[ray, 0] - velocities[target, 0] * times_s[ray]
                y = origins[ray, 1] - velocities[target, 1] * times_s[ray]
                z = origins[ray, 2] - velocities[target, 2] * times_s[ray]
                u, v, w = directions[ray, 0], directions[ray, 1], directions[ray, 2]
                if _enters_box(x, y, z, u, v, w, hits[ray].range_m, target, to_local, bounds, local_rays, count):
                    queued[count] = ray
                    count += 1
                ray += 1
            _sort_by_elevation(local_rays, count, band_starts, order)

            for start in range(0, count, PACKET_SIZE):
                live = size = min(PACKET_SIZE, count - start)
                for lane in range(PACKET_SIZE):
                    row = order[start + min(lane, size - 1)]
                    for axis in range(3):
                        packet[ORIGIN + axis, lane] = local_rays[row, axis]
                        packet[DIRECTION + axis, lane] = local_rays[row, 3 + axis]
                    packet[NEAR, lane] = 0
                    packet[FAR, lane] = hits[queued[row]].range_m
                    integers[MASK, lane] = -1
                    integers[GEOMETRY, lane] = NONE
                    integers[VALID, lane] = -1 if lane < size else 0
                    gains[lane] = 1
                for layer in range(_MOST_LAYERS):
                    # Few rays meet one actor or pass one leaf, and Embree is quicker with those one by one.
                    is_coherent = layer == 0 and actors[target] < 0
                    intersect(valid_address, trees[target], packet_address, coherent_address if is_coherent else 0)
                    for lane in range(size):
                        if not integers[VALID, lane]:
                            continue
                        if integers[GEOMETRY, lane] != NONE:
                            hit = hits[queued[order[start + lane]]]
                            material = materials[first_triangles[target] + integers[TRIANGLE, lane]]
                            if transmission[material] > 0 and rng.random() < transmission[material]:
                                gains[lane] *= GLASS_GAIN if material == _GLASS else 1.0
                                packet[NEAR, lane] = packet[FAR, lane] + _STEP_PAST_M
                                packet[FAR, lane] = hit.range_m
                                integers[GEOMETRY, lane] = NONE
                                continue
                            hit.range_m = packet[FAR, lane]
                            hit.cosine = _incidence_cosine(packet, lane)
                            hit.gain = gains[lane]
                            hit.actor = actors[target]
                            hit.material = material
                        integers[VALID, lane] = 0
                        live -= 1
                    if not live:
                        break


@inner_kernel
def _enters_box(
    x: float,
    y: float,
    z: float,
    u: float,
    v: float,
    w: float,
    range_m: float,
    target: int,
    to_local: np.ndarray,
    bounds: np.ndarray,
    local_rays: np.ndarray,
    row: int,
) -> bool:
    """Whether a ray from (x, y, z) along (u, v, w) does so within its range. If so, it is left in `local_rays`."""
    entry_m = np.float32(0)
    exit_m = range_m
    for axis in range(2, -1, -1):  # most rays pass above or below
        a, b, c = to_local[target, axis, 0], to_local[target, axis, 1], to_local[target, axis, 2]
        origin = a * x + b * y + c * z + to_local[target, axis, 3]
        direction = a * u + b * v + c * w
        low, high = (bounds[target, 0, axis] - origin) / direction, (bounds[target, 1, axis] - origin) / direction
        entry_m = max(entry_m, min(low, high))
        exit_m = min(exit_m, max(low, high))
        if entry_m >= exit_m:
            return False
        local_rays[row, axis] = origin
        local_rays[row, 3 + axis] = direction
    return True


@inner_kernel
def _sort_by_elevation(local_rays: np.ndarray, count: int, band_starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort. Rays come in order of azimuth, so it brings together those that take one path through a tree."""
    low, high = np.inf, -np.inf
    for row in range(count):
        low, high = min(low, local_rays[row, 5]), max(high, local_rays[row, 5])
    bands = min(_BANDS, count // PACKET_SIZE + 1)
    scale = bands / (high - low + 1e-6)
    for band in range(bands + 1):
        band_starts[band] = 0
    for row in range(count):
        band_starts[_band((local_rays[row, 5] - low) * scale) + 1] += 1
    for band in range(bands):
        band_starts[band + 1] += band_starts[band]
    for row in range(count):
        band = _band((local_rays[row, 5] - low) * scale)
        order[band_starts[band]] = row
        band_starts[band] += 1


@inner_kernel
def _band(place: float) -> int:
    return int(place) if place > 0 else 0  # for NaN too


@inner_kernel
def _incidence_cosine(packet: np.ndarray, lane: int) -> float:
    x, y, z = packet[NORMAL, lane], packet[NORMAL + 1, lane], packet[NORMAL + 2, lane]
    facing = x * packet[DIRECTION, lane] + y * packet[DIRECTION + 1, lane] + z * packet[DIRECTION + 2, lane]
    return min(abs(facing) / (math.sqrt(x * x + y * y + z * z) + 1e-20), 1.0)
