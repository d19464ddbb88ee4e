import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import flow_grid
from lidar_sim2real.formats.clouds import FrameFile
from lidar_sim2real.formats.flow import benchmark_window, colour_flow, decode_flow, encode_flo, encode_kitti_png
from lidar_sim2real.formats.flow_folders import Drive, read_camera, read_mapping

FLOWS = arrays(np.float32, (3, 5, 2), elements=st.floats(-500, 500, width=32))


@given(FLOWS, arrays(bool, (3, 5)))
@settings(max_examples=25, deadline=None)
def test_flow_survives_both_formats(flow, unknown):
    flow[unknown] = np.nan
    np.testing.assert_array_equal(decode_flow(encode_flo(flow), "a.FLO"), flow)
    np.testing.assert_allclose(decode_flow(encode_kitti_png(flow), "a.png"), flow, atol=1 / 128)


def test_the_bytes_are_those_that_other_tools_expect():
    flow = np.array([[[1.5, -2], [900, -900]]], np.float32)
    blue_green_red = cv2.imdecode(np.frombuffer(encode_kitti_png(flow), np.uint8), cv2.IMREAD_UNCHANGED)
    assert blue_green_red.tolist() == [[[1, 32768 - 128, 32768 + 96], [1, 0, 65535]]]
    assert encode_flo(flow) == b"PIEH" + struct.pack("<ii4f", 2, 1, 1.5, -2, 900, -900)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.flo", encode_flo(np.zeros((4, 4, 2)))[:-3]),
        ("a.flo", b"PIEH" + struct.pack("<ii", 10**6, 10**6)),
        ("a.png", encode_kitti_png(np.zeros((4, 4, 2)))[:40]),
        ("a.png", cv2.imencode(".png", np.zeros((4, 4, 3), np.uint8))[1].tobytes()),
        ("a.png", b""),
    ],
)
def test_bad_flow_files_are_refused_by_name(name, content):
    with pytest.raises(InputError, match=name):
        decode_flow(content, name)


def test_colours_show_direction_length_and_gaps():
    flow = np.array([[[0, 0], [60, 0], [-60, 0], [np.nan, np.nan]]], np.float32)
    assert colour_flow(flow).tolist() == [[[255, 255, 255], [255, 0, 0], [0, 255, 255], [0, 0, 0]]]


def test_the_crop_is_the_bottom_centre():
    assert benchmark_window(1242, 375) == (9, 119, 1224, 256)
    assert benchmark_window(640, 200) == (0, 0, 640, 200)


@pytest.mark.parametrize("seed", range(3))
def test_a_grid_survives_becoming_points_in_any_order(seed):
    rng = np.random.default_rng(seed)
    grid = (rng.uniform((3, 0), (80, 1), (64, 384, 2)) * (rng.random((64, 384, 1)) < 0.8)).astype(np.float32)
    points = rng.permutation(flow_grid.grid_to_scan(grid))
    assert np.mean(np.abs(flow_grid.scan_to_grid(points) - grid) < 1e-4) > 0.99


def test_rings_follow_the_files_order_despite_a_stray_point():
    azimuth, elevation = np.meshgrid(np.linspace(0.01, 6.27, 100), flow_grid.ELEVATIONS - 0.01)
    points = 30 * np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=-1).reshape(-1, 3)
    with_stray = np.insert(points, 501, points[499], axis=0)
    rings = np.delete(flow_grid.scan_rings(with_stray), [500, 501])
    np.testing.assert_array_equal(rings, np.delete(np.repeat(np.arange(64), 100), 500))


def test_grids_are_read_channels_first_or_last_but_not_scaled(tmp_path):
    grid = np.random.default_rng(0).uniform(2, 50, (64, 384, 2)).astype(np.float32)
    np.save(tmp_path / "a.npy", grid.transpose(2, 0, 1).astype(np.float64))
    np.testing.assert_array_equal(flow_grid.read_scan_or_grid(FrameFile(tmp_path / "a.npy")), grid)
    np.save(tmp_path / "b.npy", grid / 50)
    with pytest.raises(InputError, match=r"b\.npy.*metres"):
        flow_grid.read_scan_or_grid(FrameFile(tmp_path / "b.npy"))


def test_blank_lines_of_the_mapping_count(tmp_path):
    path = tmp_path / "train_mapping.txt"
    path.write_bytes(b"\xef\xbb\xbf\r\n\r\n2011_09_26\t2011_09_26_drive_0005_sync 0000000010\r\n")
    assert read_mapping(path) == {2: ("2011_09_26_drive_0005", 10)}


def test_scans_pair_up_only_without_a_gap(tmp_path):
    def first_names(*names):
        return [first.stem for first, _ in Drive([tmp_path / f"{name}.bin" for name in names]).pairs]

    assert first_names("009", "010", "011", "100", "101") == ["009", "010", "100"]
    assert first_names("000002_10", "000002_11", "000003_10", "000003_11") == ["000002_10", "000003_10"]
    assert first_names("1317042145.10", "1317042145.20") == ["1317042145.10"]


def test_kittis_three_layouts_give_cameras(real_data):
    raw = read_camera(real_data / "kitti/flow/2011_09_26")
    tracking = read_camera(real_data / "kitti/tracking/training/calib/0000.txt")
    np.testing.assert_allclose(tracking.matrix, raw.matrix, atol=1e-3)
    other_day = read_camera(real_data / "kitti/object/training/calib/000000.txt")
    assert [(camera.width, camera.height) for camera in (tracking, other_day)] == [(1242, 375), (1224, 370)]
