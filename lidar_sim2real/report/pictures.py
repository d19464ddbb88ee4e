"""Pictures of frames from above."""

import colorsys
import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from lidar_sim2real.geometry.boxes import Boxes, footprints
from lidar_sim2real.kinds import kind_of

Colour = tuple[int, int, int]

BACKGROUND: Colour = (16, 20, 28)
LABEL_COLOUR: Colour = (255, 255, 255)
_KIND_COLOURS: dict[str, Colour] = {
    "car": (255, 170, 40),
    "small_van": (245, 240, 80),
    "van": (245, 240, 80),
    "truck": (255, 85, 70),
    "bus": (190, 140, 255),
    "person": (255, 90, 200),
    "bicycle": (90, 240, 110),
    "motorcycle": (60, 240, 230),
}
_HEIGHT_RAMP = np.array([(68, 86, 118), (110, 170, 220), (205, 225, 240)])  # at 0, 1 and 3 m above the ground
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.5
_SUBPIXEL_BITS = 4
_SHORTEST_FRAME_MS = 20  # browsers slow down any animation that is faster
_LONGEST_FRAME_MS = 60_000


@dataclass(frozen=True, eq=False)
class FrameContent:
    """What is drawn of one frame, all in the same axes."""

    points: np.ndarray  # (N, 3 or more)
    boxes: Boxes = field(default_factory=Boxes.of)  # detections or tracks
    labels: Boxes = field(default_factory=Boxes.of)

    def coloured_boxes(self) -> list[tuple[Boxes, list[Colour]]]:
        return [(self.labels, [LABEL_COLOUR] * len(self.labels)), (self.boxes, box_colours(self.boxes))]


@dataclass(frozen=True, eq=False)
class Picture:
    title: str
    image: np.ndarray  # (height, width, 3) uint8, RGB
    caption: str = ""
    content: FrameContent | None = None  # what it shows, for loggers that display 3D


def birds_eye(
    points: np.ndarray,
    boxes: Boxes | None = None,
    labels: Boxes | None = None,
    *,
    title: str = "",
    caption: str = "",
    extent_m: Sequence[float] | None = None,
    size_px: int = 900,
) -> Picture:
    """(N, 3 or more) points from above, x to the right and y up. `extent_m` is (x min, y min, x max, y max).

    Boxes are coloured by class, or by track where they have ids. Labels are white.
    """
    content = FrameContent(points, boxes or Boxes.of(), labels or Boxes.of())
    left, bottom, right, top = extent_of(content) if extent_m is None else extent_m
    px_per_m = size_px / max(right - left, top - bottom)
    width, height = (max(round(side_m * px_per_m), 1) for side_m in (right - left, top - bottom))

    def to_pixels(xy: np.ndarray) -> np.ndarray:
        return (xy - (left, top)) * (px_per_m, -px_per_m)

    image = np.tile(np.full((width, 3), BACKGROUND, np.uint8), (height, 1, 1))
    upwards = points.take(np.argsort(points[:, 2]), axis=0)
    columns, rows = to_pixels(upwards[:, :2]).T
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    pixels = rows[inside].astype(np.intp) * width + columns[inside].astype(np.intp)
    for channel, values in enumerate(height_colours(upwards).T):
        image.reshape(-1, 3)[pixels, channel] = values[inside]

    for drawn, colours in content.coloured_boxes():
        for corners, colour in zip(to_pixels(footprints(drawn.values)).clip(-1e6, 1e6), colours, strict=True):
            front = (corners[0] + corners[-1]) / 2
            outline = np.vstack([corners.mean(axis=0), front, corners, front]) * 2**_SUBPIXEL_BITS
            cv2.polylines(image, [outline.astype(np.int32)], False, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    tracks = content.boxes[content.boxes.ids >= 0]
    for centre, track_id, colour in zip(to_pixels(tracks.values[:, :2]), tracks.ids, box_colours(tracks), strict=True):
        write_text(image, str(track_id), centre.clip(-1e6, 1e6) + np.array((8, -8)), colour)
    _draw_legend(image, content, px_per_m)
    return Picture(title, image, caption, content)


def extent_of(content: FrameContent) -> tuple[float, float, float, float]:
    """A view of the bulk of the points and boxes, not stretched by a few far returns."""
    centres = np.vstack([content.boxes.values[:, :2], content.labels.values[:, :2]])
    spans = [np.quantile(xy, (0.002, 0.998), axis=0) for xy in (content.points[:, :2], centres) if len(xy)]
    corners = np.vstack(spans or [np.zeros(2)])
    low, high = corners.min(axis=0), corners.max(axis=0)
    half = np.maximum(high - low, max(0.6 * (high - low).max(), 10.0)) / 2 + 3
    left, bottom = (low + high) / 2 - half
    right, top = (low + high) / 2 + half
    return float(left), float(bottom), float(right), float(top)


def height_colours(points: np.ndarray) -> np.ndarray:
    """(N, 3) uint8: dark on the ground, light above it."""
    above_ground_m = points[:, 2] - (np.quantile(points[:, 2], 0.15) if len(points) else 0)
    return np.stack([np.interp(above_ground_m, (0, 1, 3), ramp) for ramp in _HEIGHT_RAMP.T], axis=1).astype(np.uint8)


def box_colours(boxes: Boxes) -> list[Colour]:
    pairs = zip(boxes.names.tolist(), boxes.ids.tolist(), strict=True)
    return [class_colour(name) if track_id < 0 else _numbered_colour(track_id) for name, track_id in pairs]


def class_colour(name: str) -> Colour:
    """By the kind that the name tells, so that a class has one colour in every picture."""
    return _KIND_COLOURS.get(kind_of(name)) or _numbered_colour(zlib.crc32(name.lower().encode()))


def write_text(image: np.ndarray, text: str, position: Sequence[float] | np.ndarray, colour: Colour) -> None:
    origin = int(position[0]), int(position[1])
    cv2.putText(image, text, origin, _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)


def encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image[..., ::-1], (cv2.IMWRITE_PNG_COMPRESSION, 4))[1].tobytes()


class Film:
    """Frames of an animation, kept at a byte a pixel."""

    def __init__(self, rate_hz: float, colours: int = 256) -> None:
        self.rate_hz = rate_hz
        self.colours = colours
        self.frames: list[Image.Image] = []

    def add(self, image: np.ndarray) -> None:
        self.frames.append(Image.fromarray(image).quantize(self.colours, Image.Quantize.FASTOCTREE))

    def encode_gif(self) -> bytes:
        first, *rest = self.frames
        frame_ms = int(np.clip(1000 / self.rate_hz, _SHORTEST_FRAME_MS, _LONGEST_FRAME_MS))
        gif = io.BytesIO()
        first.save(gif, "GIF", save_all=True, append_images=rest, duration=frame_ms, loop=0, optimize=False)
        return gif.getvalue()


def _numbered_colour(number: int) -> Colour:
    """Golden-ratio steps of hue keep neighbouring numbers far apart."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.7, 1))
    return red, green, blue


def _draw_legend(image: np.ndarray, content: FrameContent, px_per_m: float) -> None:
    entries = {name: class_colour(name) for name in np.unique(content.boxes.names[content.boxes.ids < 0]).tolist()}
    if len(content.labels):
        entries["labels"] = LABEL_COLOUR
    for row, (name, colour) in enumerate(entries.items()):
        (text_width, _), _ = cv2.getTextSize(name, _FONT, _FONT_SCALE, 1)
        behind = image[7 + 20 * row : 27 + 20 * row, 6 : text_width + 14]
        behind[:] = behind // 4 + np.array(BACKGROUND) * 3 // 4  # dimmed, so that the name can be read over boxes
        write_text(image, name, (10, 22 + 20 * row), colour)
    height, width = image.shape[:2]
    bar_m = 10 ** np.floor(np.log10(width / px_per_m / 3))
    cv2.line(image, (10, height - 10), (10 + round(bar_m * px_per_m), height - 10), LABEL_COLOUR)
    write_text(image, f"{bar_m:g} m", (10, height - 17), LABEL_COLOUR)
