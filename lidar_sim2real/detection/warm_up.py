"""On a first run, another process compiles the kernels of detection's later steps while this one does the earlier."""

import subprocess
import sys
import threading
from functools import cache

import numpy as np

from lidar_sim2real.detection import roi_features, sight_lines
from lidar_sim2real.geometry.ground import HeightField
from lidar_sim2real.geometry.nms import non_max_suppression
from lidar_sim2real.geometry.visible import visible_spans
from lidar_sim2real.jit import awaits_caching
from lidar_sim2real.processes import usable_cores


@cache
def start() -> None:
    """Its results arrive through the kernels' cache. Whatever isn't there in time is compiled as usual."""
    if usable_cores() > 1 and awaits_caching(roi_features.pool):
        command = [sys.executable, "-P", "-m", __name__]
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        threading.Thread(target=subprocess.call, args=(command,), kwargs=silent, daemon=True).start()


def _compile() -> None:
    boxes = np.ones((1, 7))
    non_max_suppression(boxes, np.ones(1), 0.5)
    points = np.ones((2, 3), np.float32)
    ground = HeightField((0, 0), 1, np.zeros((3, 3)))
    grid = roi_features.RoiGrid(8, 1.0, 1.0, 1.0, 1.0)
    roi_features.roi_features(roi_features.into_buckets(points, ground), boxes, grid)
    sight_lines.sight_features(sight_lines.planar_scan(points, ground), boxes, grid)
    visible_spans(points, boxes)


if __name__ == "__main__":
    _compile()
