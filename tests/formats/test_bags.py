import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from bag_files import LATENCY_NS, TYPES, cloud_message, header, write_bag, write_messages
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import FrameFile, find_frames
from lidar_sim2real.formats.recordings import find_trajectories, open_recordings
from lidar_sim2real.formats.sequences import find_sequences
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.processes import map_in_processes, map_in_threads
from lidar_sim2real.reuse import reuse_key

START_NS = 1_700_000_000 * 10**9
STAMPS = [START_NS + 100_000_000 * number for number in range(24)]
CLOUDS = list(np.random.default_rng(0).uniform(0.01, 1, (24, 60, 4)).astype(np.float32))
KINDS = [
    *(("drive.bag", {"compression": each}) for each in (None, "LZ4", "BZ2")),
    *(("drive", {"storage": "sqlite3", "compression": each}) for each in (None, "FILE", "MESSAGE")),
    *(("drive", {"storage": "mcap", "compression": each}) for each in (None, "FILE", "STORAGE")),
]


def times_of(source):
    (recording,) = open_recordings(find_sequences(source), None, 10).values()
    return recording.times_s


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_every_kind_of_bag_gives_its_clouds_in_any_order_with_their_times(tmp_path, name, options):
    bag = write_bag(tmp_path / name, CLOUDS, STAMPS, **options)
    frames = find_frames(bag)
    assert list(find_sequences(bag)) == ["drive"] and frames[1].name == "1700000000.100000000"
    assert times_of(bag) - 1_700_000_000 == pytest.approx(np.arange(24) / 10, abs=1e-6)
    assert not find_trajectories(bag)
    order = [*range(24), *np.random.default_rng(1).integers(24, size=60)]
    found = map_in_threads(FrameFile.read, [frames[row] for row in order])
    np.testing.assert_array_equal(list(found), [CLOUDS[row] for row in order])


def test_forked_workers_read_a_bag_that_their_parent_has_open(tmp_path):
    frames = find_frames(write_bag(tmp_path / "drive.bag", CLOUDS, STAMPS))
    np.testing.assert_array_equal(list(map_in_processes(FrameFile.read, frames, workers=2)), CLOUDS)


@pytest.mark.parametrize("name", ["drive.bag", "drive"])
@pytest.mark.parametrize(("order", "size"), [("<", 4), (">", 4), ("<", 8)])
def test_organised_padded_clouds_lose_only_their_missing_returns(tmp_path, name, order, size):
    formats = [f"{order}u2", *[f"{order}f{size}"] * 3]
    layout = {"names": ["Intensity", "z", "x", "y"], "formats": formats, "offsets": [33, 0, 8, 20], "itemsize": 37}
    grid = np.zeros((4, 15), np.dtype(layout))
    for axis, column in zip("xyz", CLOUDS[0].T, strict=False):
        grid[axis] = column.reshape(4, 15)
    grid["Intensity"] = 65535
    grid["x"][0, :5] = np.nan
    spellings = [{"row_padding": 11}, {"row_step": 0}, {"row_step": grid.nbytes}]
    messages = [
        ("/points", START_NS + n, cloud_message(grid, n, "." in name, **how)) for n, how in enumerate(spellings)
    ]
    for frame in find_frames(write_messages(tmp_path / name, messages)):
        np.testing.assert_array_equal(frame.read(), np.column_stack([CLOUDS[0][5:, :3], np.ones(55)]))


def test_an_empty_cloud_is_empty_and_a_short_one_is_refused(tmp_path):
    messages = [("/points", STAMPS[n], cloud_message(CLOUDS[0], STAMPS[n], True, width=n * 61)) for n in (0, 1)]
    empty, short = find_frames(write_messages(tmp_path / "drive.bag", messages))
    assert not len(empty.read())
    with pytest.raises(InputError, match=r"drive\.bag.*1700000000\.1.*truncated"):
        short.read()


@pytest.mark.parametrize(
    ("stamps", "late_ns"),
    [
        ([0] * 24, LATENCY_NS),
        ([5 * 10**9] * 24, LATENCY_NS),
        ([*STAMPS[:5], STAMPS[4], *STAMPS[6:]], 0),
        ([*(stamp - START_NS for stamp in STAMPS[:5]), *STAMPS[5:]], 0),
    ],
    ids=["zero", "constant", "one repeated", "clock set"],
)
def test_bad_stamps_give_way_to_the_times_of_recording(tmp_path, stamps, late_ns, caplog):
    bag = write_bag(tmp_path / "drive.bag", CLOUDS, stamps, [stamp + LATENCY_NS for stamp in STAMPS])
    assert times_of(bag) == pytest.approx((np.array(STAMPS) + late_ns) / 1e9, abs=1e-5, rel=0)
    assert "times of recording are used" in caplog.text


@pytest.mark.parametrize("name", ["drive.bag", "drive"])
def test_clouds_that_were_recorded_at_one_instant_stay_apart(tmp_path, name):
    bag = write_bag(tmp_path / name, CLOUDS[:12], [n * 10**9 for n in range(12)], [7] * 12)
    assert times_of(bag).tolist() == list(range(12))
    np.testing.assert_array_equal([frame.read() for frame in find_frames(bag)[::-1]], CLOUDS[11::-1])


def test_the_parts_of_a_split_bag_are_one_sequence_and_other_bags_are_their_own(tmp_path):
    write_bag(tmp_path / "run_10-00-00_0.bag", CLOUDS[:8], STAMPS[:8])
    write_bag(tmp_path / "run_10-00-01_1.bag", CLOUDS[8:], STAMPS[8:])
    write_bag(tmp_path / "evening.bag", CLOUDS[:2], [stamp + 10**13 for stamp in STAMPS[:2]])
    sequences = find_sequences(tmp_path)
    assert {name: len(frames) for name, frames in sequences.items()} == {"run_10-00-00": 24, "evening": 2}
    np.testing.assert_array_equal([frame.read() for frame in sequences["run_10-00-00"].values()], CLOUDS)


def test_the_copies_that_ros_tools_leave_behind_are_passed_over(tmp_path):
    clouds, stamps_ns = [np.ones((4, 3))] * 2, [10**9, 2 * 10**9]
    (tmp_path / "repaired").mkdir()
    whole = write_bag(tmp_path / "repaired/drive.bag", clouds, stamps_ns).read_bytes()
    (tmp_path / "repaired/drive.orig.bag").write_bytes(whole[: len(whole) // 2])
    (packed,) = write_bag(tmp_path / "played", clouds, stamps_ns, compression="FILE").glob("*.zstd")
    (unpacked,) = write_bag(tmp_path / "plain", clouds, stamps_ns).glob("*.db3")
    unpacked.rename(packed.with_suffix(""))
    assert [len(find_frames(tmp_path / name)) for name in ("repaired", "played")] == [2, 2]


def test_a_bare_database_without_definitions_or_metadata_is_read(tmp_path):
    (database,) = write_bag(tmp_path / "drive", CLOUDS, STAMPS).glob("*.db3")
    bare = database.rename(tmp_path / "old #1_0.DB3")
    with closing(sqlite3.connect(bare)) as connection:
        connection.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    np.testing.assert_array_equal([frame.read() for frame in find_sequences(bare)["old #1"].values()], CLOUDS)


def test_a_topic_is_asked_for_only_among_several(tmp_path):
    messages = [(topic, START_NS, cloud_message(CLOUDS[n], START_NS, True)) for n, topic in enumerate(("/a", "/b"))]
    messages.append(("/text", START_NS, TYPES[True].types["std_msgs/msg/String"]("hello")))
    assert len(find_frames(write_messages(tmp_path / "one.bag", messages[1:]))) == 1
    bag = write_messages(tmp_path / "two.bag", messages)
    for topic in (None, "/text"):
        with pytest.raises(InputError, match=r"topic= with one of: /a, /b\."):
            find_frames(bag, topic=topic)
    np.testing.assert_array_equal(find_frames(bag, topic="b")[0].read(), CLOUDS[1])
    assert reuse_key(find_frames(bag, topic="a")) != reuse_key(find_frames(bag, topic="b"))


@pytest.mark.parametrize(("name", "store"), [("drive.bag", Stores.ROS1_NOETIC), ("drive", Stores.ROS2_HUMBLE)])
def test_livox_messages_are_read_and_raw_packets_are_explained(tmp_path, name, store):
    types = get_typestore(store)
    livox = "livox_ros_driver2/msg/Custom"
    definitions = {
        f"{livox}Point": "uint32 t,float32 x,float32 y,float32 z,uint8 reflectivity,uint8 tag,uint8 line",
        f"{livox}Msg": "std_msgs/Header header,uint64 t,uint32 n,uint8 id,uint8[3] rsvd,CustomPoint[] points",
        "velodyne_msgs/msg/VelodyneScan": "std_msgs/Header header",
    }
    for kind, definition in definitions.items():
        types.register(get_types_from_msg(definition.replace(",", "\n"), kind))
    start = header(START_NS, "." in name)
    points = [types.types[f"{livox}Point"](0, n, 2, 3, 255, 0, 0) for n in range(3)]
    cloud = types.types[f"{livox}Msg"](start, 0, 3, 0, np.zeros(3, np.uint8), points)
    (frame,) = find_frames(write_messages(tmp_path / name, [("/livox/lidar", START_NS, cloud)], types=types))
    assert frame.read().tolist() == [[n, 2, 3, 1] for n in range(3)]
    packets = [("/velodyne_packets", START_NS, types.types["velodyne_msgs/msg/VelodyneScan"](start))]
    with pytest.raises(InputError, match=r"/velodyne_packets has the sensor's raw packets.*driver"):
        find_frames(write_messages(tmp_path / f"raw_{name}", packets, types=types))


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_a_truncated_bag_is_refused_by_name(tmp_path, name, options):
    bag = write_bag(tmp_path / name, CLOUDS, STAMPS, **options)
    file = bag if bag.is_file() else next(bag.glob("drive*"))
    content = file.read_bytes()
    for share in (0.9, 0.4, 0):
        file.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=rf"{file.name} can't be read.*cut short"):
            find_frames(bag)


def test_what_stands_in_the_way_of_a_bag_is_named(tmp_path, monkeypatch):
    bag = write_bag(tmp_path / "drive.bag", CLOUDS[:1], STAMPS[:1])
    with pytest.raises(InputError, match="Unzip it"):
        find_frames(shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path, "drive.bag"))
    np.save(tmp_path / "map.npy", CLOUDS[0])
    with pytest.raises(InputError, match=r"both drive\.bag and map\.npy"):
        find_frames(tmp_path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(InputError, match="'bags' extra"):
        find_frames(bag)


@pytest.mark.parametrize(("name", "options"), KINDS[::3])
def test_a_bag_is_streamed(tmp_path, name, options):
    cloud = np.ones((25_000, 4), np.float32)
    bag = write_bag(tmp_path / name, [cloud] * 100, [START_NS + n * 10**8 for n in range(100)], **options)
    find_frames(bag)[0].read()
    tracemalloc.start()
    count = sum(len(frame.read()) for frame in find_frames(bag)[::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 50 * len(cloud) and peak < 30 * cloud.nbytes


def test_the_guard_knows_a_test_frame_in_a_bag_and_records_the_others(tmp_path, real_data):
    guard = Guard(real_data / "lumpi/practice_kit")
    test_frame = FrameFile(next(iter(guard.kit.test_frames.values()))).read()
    bag = write_bag(tmp_path / "site.bag", [CLOUDS[0], test_frame], STAMPS[:2])
    assert [frame.record.id for frame in guard.admit(bag)] == ["site/1700000000.000000000.msg"]
    assert "its points are those of test frame" in guard.notes[0]
