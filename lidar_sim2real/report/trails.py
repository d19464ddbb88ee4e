"""Tracks with their trails, from above, as an animation."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from lidar_sim2real.formats.apollo import StampedPose
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.report.pictures import LABEL_COLOUR, Picture, birds_eye, box_colours, write_text

TRAIL_S = 4.0
SIZE_PX = 640
_SHORTEST_FRAME_MS, _LONGEST_FRAME_MS = 50, 400


def trail_pictures(
    tracks: Sequence[Boxes], poses: Sequence[StampedPose], clouds: Iterable[np.ndarray] | None = None
) -> Iterator[Picture]:
    """Each frame as the sensor sees it. Trails lie on the ground, so a parked car has none; arrows span a second."""
    centres = np.vstack([np.zeros((1, 2)), *(frame.values[:, :2] for frame in tracks)])
    low, high = np.quantile(centres, (0.01, 0.99), axis=0)
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    half_m = (high - low).max() / 2 + 10
    (left, bottom), (right, top) = (low + high) / 2 - half_m, (low + high) / 2 + half_m
    history: dict[int, list[np.ndarray]] = defaultdict(list)  # of x, y, z in the world, and time

    def pixels(places: np.ndarray) -> np.ndarray:
        return ((places[:, :2] - (left, top)) * (1, -1) * SIZE_PX / (2 * half_m)).clip(-1e4, 1e4).astype(np.int32)

    for boxes, stamp, points in zip(tracks, poses, clouds or [np.zeros((0, 3))] * len(tracks), strict=True):
        picture = birds_eye(points, boxes, extent_m=(left, bottom, right, top), size_px=SIZE_PX)
        to_sensor, places = np.linalg.inv(stamp.pose), transform_points(boxes.values, stamp.pose)
        arrows = zip(pixels(boxes.values), pixels(boxes.values[:, :3] + boxes.velocities), strict=True)
        for track_id, place, arrow, colour in zip(boxes.ids.tolist(), places, arrows, box_colours(boxes), strict=True):
            recent = [past for past in history[track_id] if stamp.time_s - past[3] <= TRAIL_S]
            history[track_id] = [*recent, np.append(place, stamp.time_s)]
            trail = pixels(transform_points(np.array(history[track_id]), to_sensor))
            cv2.polylines(picture.image, [trail], False, colour, 2)
            cv2.arrowedLine(picture.image, arrow[0].tolist(), arrow[1].tolist(), colour, 1, tipLength=0.15)
        cv2.drawMarker(picture.image, pixels(np.zeros((1, 2)))[0].tolist(), LABEL_COLOUR, markerSize=10)
        write_text(picture.image, f"{stamp.time_s - poses[0].time_s:.1f} s", (10, 22), LABEL_COLOUR)
        yield picture


def encode_gif(pictures: Iterable[Picture], frame_s: float) -> bytes:
    first, *rest = (Image.fromarray(picture.image).quantize(64, Image.Quantize.FASTOCTREE) for picture in pictures)
    duration_ms, content = int(np.clip(1000 * frame_s, _SHORTEST_FRAME_MS, _LONGEST_FRAME_MS)), io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=duration_ms, loop=0, optimize=False)
    return content.getvalue()
