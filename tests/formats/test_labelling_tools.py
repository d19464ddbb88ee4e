import json

import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import cvat, kitti_writing, sustech
from lidar_sim2real.formats.clouds import read_cloud
from lidar_sim2real.formats.kitti import read_calibration
from lidar_sim2real.formats.kitti_labels import read_object_labels
from lidar_sim2real.formats.labelled_sets import open_layout
from lidar_sim2real.formats.pcd_writing import pcd_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.points import viewpoint_of, with_viewpoint
from lidar_sim2real.geometry.poses import make_pose

CLOUD = pcd_bytes(np.ones((5, 3), np.float32))
CAR = [10, 2.5, -1, 4.2, 1.8, 1.5, 0.5]


def random_boxes(seed, count=40):
    random = np.random.default_rng(seed)
    values = random.uniform((-60, -60, -3, 0.3, 0.3, 0.3, -3.1), (60, 60, 3, 12, 3, 4, 3.1), (count, 7))
    return Boxes.of(values, random.choice(["Car", "Truck", "Pedestrian", "Cyclist"], count), ids=np.arange(count))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def tracklets(sizes="<h>4.2</h><w>1.8</w><l>1.5</l>", truncations=("0",)):
    poses = "".join(
        f"<item><tx>10</tx><ty>2.5</ty><tz>-1</tz><rz>0.5</rz><truncation>{each}</truncation></item>"
        for each in truncations
    )
    item = f"<item><objectType>car</objectType>{sizes}<first_frame>0</first_frame><poses>{poses}</poses></item>"
    return f"<boost_serialization><tracklets>{item}</tracklets></boost_serialization>"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pcd_keeps_its_precision_and_viewpoint(dtype, tmp_path):
    points = (np.random.default_rng(0).random((50, 4)) + np.array([5e5, 0, 0, 0]) * (dtype == np.float64)).astype(dtype)
    pose = make_pose((500_000.123, 2, 3), 1.0, 0.2, -0.1)
    read = read_cloud(write(tmp_path, {"0.pcd": pcd_bytes(with_viewpoint(points, pose))}) / "0.pcd")
    np.testing.assert_array_equal(read[:, :3], points[:, :3])
    np.testing.assert_allclose(viewpoint_of(read), pose, atol=1e-6)


def test_boxes_all_round_the_sensor_come_back_from_kittis_and_sustechs_files(tmp_path):
    boxes = random_boxes(0)
    files = {"calib.txt": kitti_writing.calibration_bytes(), "0.txt": kitti_writing.label_bytes(boxes)}
    write(tmp_path, files | {"0.json": sustech.label_bytes(boxes)})
    from_kitti = read_object_labels(tmp_path / "0.txt", read_calibration(tmp_path / "calib.txt")).boxes
    for read in (from_kitti, sustech.read_labels(tmp_path / "0.json")):
        np.testing.assert_allclose(read.values, boxes.values, atol=2e-4)
        assert read.kinds.tolist() == boxes.kinds.tolist()
    truncations = np.loadtxt(tmp_path / "0.txt", usecols=1)
    assert (truncations[boxes.values[:, 0] < 0] == 1).all() and (truncations == 0).any()


def test_tracks_with_gaps_come_back_from_cvats_file(tmp_path):
    boxes = random_boxes(1)
    boxes = Boxes.of(boxes.values, ["R&D <car>"] * len(boxes), ids=boxes.ids)
    shown = np.random.default_rng(1).random((6, len(boxes))) < 0.5
    shown[2] = True
    write(tmp_path, {"a.xml": "".join(cvat.tracklet_lines([boxes[rows] for rows in shown]))})
    for number, read in cvat.read_tracklets(tmp_path / "a.xml").items():
        np.testing.assert_allclose(read.values, boxes.values[shown[number]], atol=1e-4)
        assert read.ids.tolist() == np.flatnonzero(shown[number]).tolist() and set(read.names) == {"R&D <car>"}


def test_cvats_export_is_read_by_its_frame_list(tmp_path):
    names = ["b 1.5", "day/a", "c"]
    files = {f"task/velodyne_points/data/{name}.pcd": CLOUD for name in names}
    files["task/frame_list.txt"] = "\ufeff" + "".join(f"{number} {name}\r\n" for number, name in enumerate(names))
    files["task/tracklet_labels.xml"] = tracklets(truncations=("0", "TruncationStates.OUT_IMAGE", "0"))
    layout = open_layout(write(tmp_path, files))
    found = {file.frame.name: file.boxes.values.tolist() for file in layout.labelled_files()}
    assert (layout.name, found) == ("cvat", {"b 1.5": [CAR], "a": [], "c": [CAR]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tracklets("<h>1.5</h><w>1.8</w><l>4.2</l>"), "stand on end"),
        (tracklets("<h>4,2</h><w>1.8</w><l>1.5</l>"), "4,2"),
        (tracklets()[:-30], "not a tracklet file"),
        ("<annotations/>", "no <tracklets>"),
    ],
)
def test_tracklets_that_are_not_cvats_are_refused(content, cause, tmp_path):
    write(tmp_path, {"velodyne_points/data/000000.pcd": CLOUD, "tracklet_labels.xml": content})
    with pytest.raises(InputError, match=cause):
        open_layout(tmp_path).labelled_files()


def test_sustechs_scenes_are_read_as_its_versions_save_them(tmp_path):
    psr = json.loads(sustech.label_bytes(Boxes.of(CAR, ["Car"])))[0]["psr"]
    objects = [{"obj_type": name, "obj_id": "", "psr": psr} for name in ("Bicycle", "BicycleRider", "MotorcyleRider")]
    files = {f"s/{name}.pcd": CLOUD for name in ("lidar/1.5", "lidar/2", "lidar/3", "radar/2")}
    files |= {"s/label/1.5.json": json.dumps(objects), "s/label/2.json": json.dumps({"frame": "2", "objs": objects})}
    found = open_layout(write(tmp_path, files)).labelled_files()
    assert [file.boxes.kinds.tolist() for file in found] == [["", "bicycle", "motorcycle"]] * 2
    write(tmp_path, {"s/label/3.json": '[{"obj_type": "Car"}]'})
    with pytest.raises(InputError, match=r"3\.json is not a label file"):
        open_layout(tmp_path).labelled_files()


@pytest.mark.parametrize(
    ("line", "name"), [("10 2.5 -1 4.2 1.8 1.5 0.5 Vehicle", "openpcdet"), ("1 10 2.5 -1 4.2 1.8 1.5 0.5", "apollo")]
)
def test_openpcdets_lines_are_told_from_apollos(line, name, tmp_path):
    files = {"points/0.pcd": CLOUD, "points/1.pcd": CLOUD, "labels/0.txt": "", "labels/1.txt": line}
    layout = open_layout(write(tmp_path, files))
    assert layout.name == name
    assert [file.boxes.values.tolist() for file in layout.labelled_files()] == [[], [CAR]]
