"""Tracks with their trails, from above, as an animation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.report.pictures import LABEL_COLOUR, Film, birds_eye, box_colours, write_text

TRAIL_S = 4.0
SIZE_PX = 640
_COLOURS = 64
_SLOWEST_HZ = 2.5
_FASTEST_HZ = 20.0


def trails_gif(
    tracks: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, clouds: Iterable[np.ndarray] | None = None
) -> bytes:
    """Tracks and clouds are in the sensor's level axes, (N, 4, 4) `poses` lead to the world, and `times_s` is (N,)."""
    rate_hz = (len(times_s) - 1) / (times_s[-1] - times_s[0]) if len(times_s) > 1 else _SLOWEST_HZ
    film = Film(float(np.clip(rate_hz, _SLOWEST_HZ, _FASTEST_HZ)), _COLOURS)
    for image in _images(tracks, poses, times_s - times_s[0], clouds or [np.zeros((0, 3))] * len(tracks)):
        film.add(image)
    return film.encode_gif()


def _images(
    tracks: Sequence[Boxes], poses: np.ndarray, times_s: np.ndarray, clouds: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """Each frame as the sensor sees it. Trails lie on the ground, so a parked car has none; arrows span a second."""
    centres = np.vstack([np.zeros((1, 2)), *(frame.values[:, :2] for frame in tracks)])
    low, high = np.quantile(centres, (0.01, 0.99), axis=0)
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    half_m = (high - low).max() / 2 + 10
    left, bottom = (low + high) / 2 - half_m
    right, top = (low + high) / 2 + half_m
    history: dict[int, list[np.ndarray]] = defaultdict(list)  # of x, y, z in the world, and time

    def pixels(places: np.ndarray) -> np.ndarray:
        return ((places[:, :2] - (left, top)) * (1, -1) * SIZE_PX / (2 * half_m)).clip(-1e4, 1e4).astype(np.int32)

    for boxes, pose, time_s, points in zip(tracks, poses, times_s, clouds, strict=True):
        image = birds_eye(points, boxes, extent_m=(left, bottom, right, top), size_px=SIZE_PX).image
        to_sensor = np.linalg.inv(pose)
        places = transform_points(boxes.values, pose)
        arrows = zip(pixels(boxes.values), pixels(boxes.values[:, :3] + boxes.velocities), strict=True)
        for track_id, place, arrow, colour in zip(boxes.ids.tolist(), places, arrows, box_colours(boxes), strict=True):
            recent = [past for past in history[track_id] if time_s - past[3] <= TRAIL_S]
            history[track_id] = [*recent, np.append(place, time_s)]
            trail = pixels(transform_points(np.array(history[track_id]), to_sensor))
            cv2.polylines(image, [trail], False, colour, 2)
            cv2.arrowedLine(image, arrow[0].tolist(), arrow[1].tolist(), colour, 1, tipLength=0.15)
        cv2.drawMarker(image, pixels(np.zeros((1, 2)))[0].tolist(), LABEL_COLOUR, markerSize=10)
        write_text(image, f"{time_s:.1f} s", (10, 22), LABEL_COLOUR)
        yield image
