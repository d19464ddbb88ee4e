"""V2X-Real's own layout: `SPLIT/SCENARIO/SENSOR/000043.bin`, with two roadside sensors and two on vehicles."""

import logging
from collections.abc import Sequence

from lidar_sim2real.formats.clouds import FrameFile

TRACK_SENSOR = "-1"  # the folder of the one that UrbanTwin's track uses
_SENSORS = {TRACK_SENSOR, "-2", "1", "2"}
log = logging.getLogger(__name__)


def of_the_tracks_sensor(files: Sequence[FrameFile]) -> list[FrameFile]:
    """Each sensor has axes of its own, so their frames are not of one site. Other layouts keep all their frames."""
    folders = {file.path.parent.name for file in files}
    if not {TRACK_SENSOR} < folders <= _SENSORS:
        return list(files)
    log.info("Of V2X-Real's sensors, only %s is used. For another, give its folder.", TRACK_SENSOR)
    return [file for file in files if file.path.parent.name == TRACK_SENSOR]
