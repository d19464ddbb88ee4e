"""The ROS messages that hold a cloud: `sensor_msgs/PointCloud2`, and Livox's `CustomMsg`."""

from functools import cache
from typing import Any, Literal

import numpy as np

from lidar_sim2real.formats.records import Fields, check_count, check_length

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
LIVOX_CLOUDS = tuple(
    f"{package}/msg/CustomMsg" for package in ("livox_ros_driver", "livox_ros_driver2", "livox_interfaces")
)
CLOUD_TYPES = (POINT_CLOUD, *LIVOX_CLOUDS)

_DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
_LIVOX_DEFINITIONS = {
    "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line",
    "CustomMsg": (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
    ),
}
_HEADER_STAMP_AT = (4, 8)  # after the sequence number in ROS 1, and after the encoding's name in ROS 2


def header_stamp_ns(content: bytes, is_ros1: bool) -> int:
    """Without decoding the rest of the message."""
    order: Literal["little", "big"] = "little" if is_ros1 or content[1:2] == b"\x01" else "big"
    seconds, nanoseconds = (int.from_bytes(content[start : start + 4], order) for start in _HEADER_STAMP_AT)
    return seconds * 10**9 + nanoseconds


def parse_message(content: bytes, message_type: str, is_ros1: bool) -> Fields:
    """The first value of each of a cloud's fields. Raises ValueError with the cause."""
    from rosbags.serde import SerdeError

    types = _types(is_ros1)
    try:
        message = (types.deserialize_ros1 if is_ros1 else types.deserialize_cdr)(content, message_type)
    except SerdeError as error:
        raise ValueError(f"it is no valid {message_type}") from error
    if message_type == POINT_CLOUD:
        return _point_cloud_fields(message)
    table = np.array([(point.x, point.y, point.z, point.reflectivity) for point in message.points], np.float32)
    return dict(zip(("x", "y", "z", "reflectivity"), table.reshape(-1, 4).T, strict=True))


@cache
def _types(is_ros1: bool) -> Any:
    """These messages are the same in every ROS release. Bags from before ROS 2 Iron hold no definitions."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for cloud_type in LIVOX_CLOUDS:
        for name, definition in _LIVOX_DEFINITIONS.items():
            types.register(get_types_from_msg(definition, cloud_type.replace("CustomMsg", name)))
    return types


def _point_cloud_fields(message: Any) -> Fields:
    height, width, point_step = message.height, message.width, message.point_step
    if not check_count(height * width):
        return {axis: np.empty(0, np.float32) for axis in "xyz"}
    row_bytes = width * point_step
    # Many drivers leave row_step at zero, or set it to the size of the whole cloud.
    is_padded = message.row_step > row_bytes and len(message.data) > height * row_bytes
    row_step = message.row_step if is_padded else row_bytes
    check_length(message.data, (height - 1) * row_step + row_bytes)
    fields = {}
    for field in message.fields:
        if field.datatype not in _DATATYPES:
            continue
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[field.datatype])
        if field.offset + dtype.itemsize > point_step:
            raise ValueError(f"its field {field.name} lies beyond the {point_step} bytes of a point")
        grid = np.ndarray((height, width), dtype, message.data, field.offset, (row_step, point_step))
        fields[field.name.lower()] = grid.reshape(-1)
    return fields
