"""Labelled sets in every layout, and the KITTI readers behind them."""

import shutil

import numpy as np
import pytest

from lidar_sim2real import simulate
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.formats.kitti import read_calibration
from lidar_sim2real.formats.kitti_labels import read_tracking_labels
from lidar_sim2real.formats.labelled_sets import Layout, open_layout
from lidar_sim2real.formats.recordings import find_trajectories
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.guard import Guard
from lidar_sim2real.guard.labelled import LabelledSet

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
    assert [frame.use for frame in frames.provenance.real_frames] == ["training"]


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
    with pytest.raises(InputError, match="window"):
        LabelledSet(write(tmp_path, {"lidar/006498.npy": POINTS, "Label.csv": lumpi_table(6498)}))


def test_clouds_without_labels_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no labels"):
        LabelledSet(write(tmp_path, {"0.npy": POINTS}))


@pytest.mark.parametrize("name", SETS)
def test_a_kits_ids_bind_in_every_layout(tmp_path, name):
    kit = write(tmp_path / "kit", {"forbidden_frames.txt": "006497"})
    root = write(tmp_path / "set", SETS[name])
    with pytest.raises(InputError, match="forbidden frame 006497"):
        LabelledSet(root, kit, "validation")


def test_ut_lumpi_may_be_trained_on_and_real_labels_may_not(tmp_path):
    Guard().check_entry(LabelledSet(write(tmp_path / "a", SETS["ut_lumpi"])).provenance, "It")
    with pytest.raises(InputError, match="trained on real labels"):
        Guard().check_entry(LabelledSet(write(tmp_path / "b", SETS["apollo"])).provenance, "It")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "calib",
            f"P2: {P2}\nR0_rect: {UNIT}\nTr_velo_to_cam: 1 0 0 0 0 1 0 0 0 0 1 0",
            "The calibration .* doesn't turn",
        ),
        ("label_2", "Car 0 0 0 0 0 9 9 1.5 1.8 4 10 -2 -1 0.25", "hold no points .* axes or calibration"),
    ],
)
def test_kitti_labels_that_cannot_be_placed_are_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        LabelledSet(write(tmp_path, SETS["object"] | {f"training/{name}/006498.txt": content}))


def test_a_camera_that_looks_aside_turns_the_headings_too(tmp_path):
    calibration = f"P2: {P2}\nR0_rect: {UNIT}\nTr_velo_to_cam: 1 0 0 0 0 0 -1 0 0 1 0 0"
    root = write(tmp_path, SETS["object"] | {"training/calib/006498.txt": calibration})
    (file,) = open_layout(root).labelled_files()
    np.testing.assert_allclose(file.boxes.values, [[2, 10, -1, 4, 1.8, 1.5, 0.25 + np.pi / 2]], atol=1e-9)


@pytest.mark.parametrize("layout", ["plain", "openpcdet", "apollo"])
def test_a_simulated_set_keeps_its_classes_and_kinds_and_is_no_real_data(tmp_path, layout):
    labels = {"kinds": {"car": {"classes": {"Wagen": 1}}}}
    simulate(
        site="street", sensor="beams32", labels=labels, count=1, density=0.2, layout=layout, workers=1, out=tmp_path
    )
    frames = LabelledSet(tmp_path)
    assert set(frames[0].boxes.names) == {"Car" if layout == "apollo" else "Wagen"}
    assert set(frames[0].boxes.kinds) == {"car"}
    assert not (frames.provenance.real_frames or frames.provenance.other_training_data)


def test_a_layout_of_ones_own_is_found_and_guarded(tmp_path):
    class Depot(Layout):
        name = "depot"

        @staticmethod
        def recognises(files):
            return any(path.suffix == ".depot" for path in files)

        def labels(self, cloud):
            return Boxes.of(np.loadtxt(cloud.with_suffix(".depot")), ["Car"])

    write(tmp_path / "set", {"1.npy": POINTS, "1.depot": BOX, "900.npy": POINTS, "900.depot": BOX})
    frames = LabelledSet(tmp_path / "set", write(tmp_path / "kit", {"forbidden_frames.txt": "000900"}))
    assert (frames.layout, len(frames), frames[0].boxes.values.tolist()) == ("depot", 1, [CAR])


def test_kittis_own_files_agree_with_an_independent_conversion(real_data):
    kitti, drive = real_data / "kitti/tracking/training", real_data / "contest/drive"
    labels = read_tracking_labels(kitti / "label_02/0000.txt", read_calibration(kitti / "calib/0000.txt"))
    converted = apollo.read_labels(drive)["9000_1"][FrameId("5")]
    np.testing.assert_allclose(labels[5].boxes.values, converted.values, atol=1e-3)
    poses = find_trajectories(kitti)["0000"].poses
    trajectory = find_trajectories(drive)["9000_1"]
    np.testing.assert_allclose(poses[np.array(trajectory.numbers, int)], trajectory.poses, atol=1e-5, rtol=0)
