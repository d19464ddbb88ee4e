"""Frames and boxes in a 3D window."""

import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lidar_sim2real import extras
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry.boxes import box_corners
from lidar_sim2real.report.pictures import BACKGROUND, FrameContent, extent_of, height_colours

KEYS = "Right or N: next frame. Left or B: back. Home, End: first, last. Space: play or pause. Q: close."

_RIGHT, _LEFT, _HOME, _END = 262, 263, 268, 269  # GLFW's codes
_RING = [(corner, (corner + 1) % 4) for corner in range(4)]
_FRONT_CROSS = [(0, 7), (3, 4)]
_EDGES = np.array([*_RING, *((a + 4, b + 4) for a, b in _RING), *((a, a + 4) for a in range(4)), *_FRONT_CROSS])

log = logging.getLogger(__name__)


def has_display() -> bool:
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Viewer:
    """Shows one of `names` at a time. `load` gives a frame by its index, when it is asked for."""

    def __init__(self, names: Sequence[str], load: Callable[[int], FrameContent], rate_hz: float) -> None:
        self.open3d = extras.require("open3d", "viewer", "The 3D window")
        self.names = names
        self.load = load
        self.period_s = 1 / rate_hz
        self.wanted = 0
        self.playing = False
        self.visualizer = self.open3d.visualization.VisualizerWithKeyCallback()
        with self._quiet():
            if not has_display() or not self.visualizer.create_window("lidar-sim2real", 1280, 800):
                raise InputError("A 3D window needs a display with OpenGL.")

    def run(self) -> None:
        """Returns when the user closes the window."""
        try:
            with self._quiet():
                self._bind_keys()
                look = self.visualizer.get_render_option()
                look.background_color = np.array(BACKGROUND) / 255
                look.point_size = 2.0
                self._aim_at(self._show(0))
                log.info(KEYS)
                self._loop()
        finally:
            self.visualizer.destroy_window()

    def _loop(self) -> None:
        shown = 0
        shown_at = time.monotonic()
        while self.visualizer.poll_events():
            if self.playing and time.monotonic() - shown_at >= self.period_s:
                self.wanted += 1
            self.wanted %= len(self.names)
            if self.wanted != shown:
                shown = self.wanted
                shown_at = time.monotonic()
                self._show(shown)
            time.sleep(0.005)

    def _bind_keys(self) -> None:
        def set_on(keys: Sequence[int], attribute: str, value: Callable[[], Any]) -> None:
            def pressed(_: Any) -> bool:
                setattr(self, attribute, value())
                return False  # nothing to redraw yet: the loop loads the frame, so that its errors reach the user

            for key in keys:
                self.visualizer.register_key_callback(key, pressed)

        set_on([_RIGHT, ord("N")], "wanted", lambda: self.wanted + 1)
        set_on([_LEFT, ord("B")], "wanted", lambda: self.wanted - 1)
        set_on([_HOME], "wanted", lambda: 0)
        set_on([_END], "wanted", lambda: -1)
        set_on([ord(" ")], "playing", lambda: not self.playing)

    def _show(self, index: int) -> FrameContent:
        content = self.load(index)
        geometry = self.open3d.geometry
        utility = self.open3d.utility
        cloud = geometry.PointCloud(utility.Vector3dVector(content.points[:, :3].astype(np.float64)))
        cloud.colors = utility.Vector3dVector(height_colours(content.points) / 255)
        shapes = [cloud]
        for boxes, colours in content.coloured_boxes():
            edges = (_EDGES + 8 * np.arange(len(boxes))[:, None, None]).reshape(-1, 2).astype(np.int32)
            lines = geometry.LineSet(
                utility.Vector3dVector(box_corners(boxes.values).reshape(-1, 3)), utility.Vector2iVector(edges)
            )
            lines.colors = utility.Vector3dVector(np.reshape(colours, (-1, 3)).repeat(len(_EDGES), axis=0) / 255)
            shapes.append(lines)
        self.visualizer.clear_geometries()
        for shape in shapes:
            self.visualizer.add_geometry(shape, reset_bounding_box=False)
        log.info("Frame %d of %d: %s, %d boxes", index + 1, len(self.names), self.names[index], len(content.boxes))
        return content

    def _aim_at(self, content: FrameContent) -> None:
        """From behind and above. The camera then stays where the user puts it."""
        left, bottom, right, top = extent_of(content)
        height = float(np.median(content.points[:, 2])) if len(content.points) else 0.0
        bounds = self.open3d.geometry.AxisAlignedBoundingBox((left, bottom, height - 5), (right, top, height + 5))
        self.visualizer.add_geometry(bounds)
        self.visualizer.remove_geometry(bounds, reset_bounding_box=False)
        camera = self.visualizer.get_view_control()
        camera.set_front((-0.75, 0.0, 0.66))
        camera.set_up((0.0, 0.0, 1.0))
        camera.set_zoom(0.55)

    def _quiet(self) -> Any:
        utility = self.open3d.utility
        return utility.VerbosityContextManager(utility.VerbosityLevel.Error)
