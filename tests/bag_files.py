"""Writing ROS bags for the tests."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

CLOUD = "sensor_msgs/msg/PointCloud2"
TYPES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
LATENCY_NS = 30_000_000


def header(stamp_ns, is_ros1):
    types = TYPES[is_ros1].types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return types["std_msgs/msg/Header"](*[0][:is_ros1], stamp, "lidar")


def cloud_message(points, stamp_ns, is_ros1, row_padding=0, **changes):
    """From (N, 3 or 4) points, or from a structured array, which may have rows."""
    types = TYPES[is_ros1].types
    if not points.dtype.names:
        points = np.rec.fromarrays(points.T.astype("<f4"), names=["x", "y", "z", "intensity"][: points.shape[1]])
    grid = np.atleast_2d(points)
    fields = [
        types["sensor_msgs/msg/PointField"](name, offset, DATATYPES[dtype.str[1:]], 1)
        for name, (dtype, offset) in grid.dtype.fields.items()
    ]
    data = np.frombuffer(b"".join(row.tobytes() + b"\xff" * row_padding for row in grid), np.uint8)
    values = {
        "height": grid.shape[0],
        "width": grid.shape[1],
        "is_bigendian": grid.dtype["x"].str[0] == ">",
        "point_step": grid.dtype.itemsize,
        "row_step": len(data) // len(grid),
        "data": data,
    }
    return types[CLOUD](header=header(stamp_ns, is_ros1), fields=fields, is_dense=False, **values | changes)


def write_messages(path, messages, storage="sqlite3", compression=None, types=None):
    """(topic, time of recording, message) as a ROS 1 bag if `path` ends in .bag, or else as a ROS 2 bag's folder."""
    is_ros1 = path.suffix == ".bag"
    types = types or TYPES[is_ros1]
    if is_ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize = types.serialize_ros1 if is_ros1 else types.serialize_cdr
    connections = {}
    with writer:
        for topic, recorded_ns, message in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=types)
            writer.write(connections[topic], recorded_ns, serialize(message, message.__msgtype__))
    return path


def write_bag(path, clouds, stamps_ns, recorded_ns=None, **options):
    recorded_ns = recorded_ns or [stamp + LATENCY_NS for stamp in stamps_ns]
    rows = zip(clouds, stamps_ns, recorded_ns, strict=True)
    messages = (("/points", at, cloud_message(cloud, stamp, path.suffix == ".bag")) for cloud, stamp, at in rows)
    return write_messages(path, messages, **options)
