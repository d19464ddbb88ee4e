"""Labelled sets in every layout, and the KITTI readers behind them."""

import shutil

import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.kitti import read_calibration
from lidar_sim2real.formats.kitti_labels import read_tracking_labels
from lidar_sim2real.formats.kitti_poses import read_oxts_poses
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.labelled import LabelledSet, renamed

CAR = [10, -2, -1, 4, 1.8, 1.5, 0.25]
P2, TURN = "700 0 600 0 0 700 180 0 0 0 1 0", ("0 -1 0", "0 0 -1", "1 0 0")
UNIT, TO_CAMERA = "1 0 0 0 1 0 0 0 1", " 0 ".join(TURN) + " 0"
LINE = f"Car 0 0 0 0 0 9 9 1.5 1.8 4 2 1.75 10 {-0.25 - np.pi / 2}"
DONT_CARE = "DontCare -1 -1 -10 100 100 200 300 -1 -1 -1 -1000 -1000 -1000 -10"
POINTS = np.array([[10, -2, -1, 0.5], [-10, 0, 0, 0.5], [10, 6.4, 0, 0.5]], np.float32)  # seen, behind, DontCare
TRACKLETS = """<boost_serialization><tracklets><count>1</count><item><objectType>Car</objectType><h>1.5</h><w>1.8</w>
<l>4</l><first_frame>6498</first_frame><poses><count>1</count><item><tx>10</tx><ty>-2</ty><tz>-1.75</tz><rz>0.25</rz>
</item></poses></item></tracklets></boost_serialization>"""
BOX = " ".join(map(str, CAR))
SETS = {
    "object": {
        "training/velodyne/006498.bin": POINTS,
        "training/label_2/006498.txt": f"{LINE}\n{DONT_CARE}",
        "training/calib/006498.txt": f"P2: {P2}\nR0_rect: {UNIT}\nTr_velo_to_cam: {TO_CAMERA}",
        "testing/velodyne/000000.bin": POINTS,
    },
    "tracking": {
        "velodyne/0001/006498.bin": POINTS,
        "label_02/0001.txt": f"6498 3 {LINE}\n6498 -1 {DONT_CARE}",
        "calib/0001.txt": f"P2: {P2}\nR_rect {UNIT}\nTr_velo_cam {TO_CAMERA}",
    },
    "raw": {
        "day/drive/velodyne_points/data/0000006498.bin": POINTS[:2],
        "day/drive/tracklet_labels.xml": TRACKLETS,
        "day/calib_cam_to_cam.txt": f"calib_time: 13:57\nS_rect_02: 1242 375\nR_rect_00: {UNIT}\nP_rect_02: {P2}",
        "day/calib_velo_to_cam.txt": f"R: {' '.join(TURN)}\nT: 0 0 0",
    },
    "apollo": {"pcd/result_1_1_frame/6498.bin": POINTS[:1], "label/1_1/6498.txt": f"3 1 {BOX}"},
    "ut_lumpi": {"pcd/006498.npy": POINTS[:1], "lbl/006498.txt": f"{BOX} Car 3"},
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).write_text(content)
        elif name.endswith(".npy"):
            np.save(root / name, content)
        else:
            content.tofile(root / name)
    return root


def lumpi_table(*frames):
    return "time,id\n" + "".join(f"{frame / 10},3,0,0,0,0,1,1,1,{BOX.replace(' ', ',')},\n" for frame in frames)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", SETS)
def test_each_layout_gives_the_same_frame_though_its_number_is_forbidden_in_lumpi(tmp_path, name, zipped):
    root = write(tmp_path / "set", SETS[name])
    frames = LabelledSet(shutil.make_archive(str(root), "zip", tmp_path, "set") if zipped else root)
    assert (len(frames), frames[0].boxes.names.tolist()) == (1, ["Car"])
    np.testing.assert_allclose(frames[0].boxes.values, [CAR], atol=1e-9)
    np.testing.assert_array_equal(frames[0].points, POINTS[:1])
    assert len(frames.provenance.other_training_data) == 1
    assert [frame.use for frame in frames.provenance.real_frames] == ["training"] * (name != "ut_lumpi")


def test_validation_sees_whole_scans_and_is_not_recorded_as_training(tmp_path):
    frames = LabelledSet(write(tmp_path, SETS["object"]), use="validation")
    assert (len(frames[0].points), frames.provenance.other_training_data) == (3, [])


def test_lumpis_forbidden_frames_are_left_out_and_named(tmp_path):
    files = {f"Measurement4/lidar/{number:06d}.npy": POINTS for number in (10, 11, 6498, 9000)}
    files |= {"Measurement0/lidar/006498.npy": POINTS, "Label/Measurment0/Label.csv": lumpi_table(6498)}
    frames = LabelledSet(write(tmp_path, files | {"Label/Measurement4/Label.csv": lumpi_table(10, 6498)}))
    ids = [frame.id for frame in frames.provenance.real_frames]
    assert ids == ["Measurement0/006498.npy", "Measurement4/000010.npy", "Measurement4/000011.npy"]
    assert [len(frame.boxes) for frame in frames] == [1, 1, 0]
    assert len(frames.notes) == 1 and "006498" in frames.notes[0]


def test_a_lumpi_set_without_its_measurement_is_held_to_the_window(tmp_path):
    with pytest.raises(InputError, match="Every frame is forbidden"):
        LabelledSet(write(tmp_path, {"lidar/006498.npy": POINTS, "Label.csv": lumpi_table(6498)}))


def test_clouds_without_labels_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no labels"):
        LabelledSet(write(tmp_path, {"0.npy": POINTS}))


def test_classes_are_renamed_by_kind():
    boxes = Boxes.of(np.ones((5, 7)), ["van", "Bus", "Person", "Motorcycle", "Tram"])
    names = renamed(boxes, ["Car", "Van", "Truck", "Pedestrian", "Cyclist"]).names
    assert names.tolist() == ["Van", "Truck", "Pedestrian", "Cyclist", "Other"]


def test_kittis_own_files_agree_with_an_independent_conversion(real_data):
    kitti, drive = real_data / "kitti/tracking/training", real_data / "contest/drive"
    labels = read_tracking_labels(kitti / "label_02/0000.txt", read_calibration(kitti / "calib/0000.txt"))
    np.testing.assert_allclose(labels[5].boxes.values, apollo.read_labels(drive)["9000_1"][5].values, atol=1e-3)
    poses = read_oxts_poses(kitti)["0000"]
    for number, stamp in apollo.read_poses(drive)["9000_1"].items():
        np.testing.assert_allclose(poses[number].pose, stamp.pose, atol=1e-5, rtol=0)
