import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from lidar_sim2real import InputError, simulate, view
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.formats.predictions import predictions_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.report import overlays
from lidar_sim2real.report.playback import Playback

BOX = [5, 5, 0, 4, 2, 1.5, 0]
LINE = " ".join(map(str, BOX))
PREDICTIONS = predictions_bytes({"000005": Boxes.of([BOX], ["Car"], [0.9])})


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path / "frames").mkdir()
    for number, count in ((0, 500), (5, 500), (10, 0)):
        np.save(folder / f"{number}.npy", np.random.default_rng(number).uniform(0, 20, (count, 3)).astype(np.float32))
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def test_without_a_display_there_are_pictures_and_a_film(frames, tmp_path):
    write(tmp_path / "predictions.json", PREDICTIONS)
    shown = view(frames=frames, boxes=tmp_path / "predictions.json", out=tmp_path / "a", extent_m=(0, 0, 20, 20))
    pictures, film = shown.written
    assert {path.name for path in pictures.iterdir()} == {"0.png", "5.png", "10.png"}
    assert Image.open(film).n_frames == 3
    assert "no entry for 2 of the 3 frames" in shown.notes[0]
    (plain,) = view(frames=frames, to="png", out=tmp_path / "b", extent_m=(0, 0, 20, 20)).written
    assert [(pictures / name).read_bytes() == (plain / name).read_bytes() for name in ("0.png", "5.png")] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("kind", "source", "name", "content"),
    [
        ("boxes", "entry", "entry/submission.zip", zip_bytes({"predictions.json": PREDICTIONS})),
        ("boxes", "run", "run/detection_result/1_1/5.txt", f"1 {LINE} 0.9"),
        ("tracks", "tracking_result.zip", "tracking_result.zip", zip_bytes({"1_1/5.txt": f"3 1 {LINE} 1".encode()})),
        ("labels", "label", "label/1_1/5.txt", f"1 {LINE}"),
        ("labels", "lbl", "lbl/5.txt", f"{LINE} Car 3"),
        ("labels", "reference", "reference/detection_gt.json", PREDICTIONS),
        ("labels", "Label.csv", "Label.csv", f"time\n0.5,3,0,0,0,0,1,1,1,{LINE.replace(' ', ',')},"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_boxes_are_found_in_every_format(frames, tmp_path, kind, source, name, content):
    write(tmp_path / name, content)
    clouds = find_frames(frames)
    if kind == "labels":
        found = overlays.read_labels(tmp_path / source, clouds)
    else:
        found = overlays.read_results(tmp_path / source, clouds, tracks=kind == "tracks")
    assert {cloud.path.name: boxes.values.tolist() for cloud, boxes in found.items()} == {"5.npy": [BOX]}


def test_a_simulated_set_brings_its_labels(tmp_path):
    simulate(site="street", sensor="beams32", count=1, density=0.2, workers=1, out=tmp_path)
    (boxes,) = overlays.own_labels(tmp_path, find_frames(tmp_path), []).values()
    assert len(boxes) == len((tmp_path / "labels" / "000000.txt").read_text().splitlines()) > 0


@pytest.mark.parametrize(("pitch", "offset"), [(0.35, (0, 0, 0)), (0, (500_000, 5_800_000, 50))])
def test_tilted_frames_and_map_coordinates_are_shown_level(tmp_path, pitch, offset):
    ground = np.random.default_rng(0).uniform((-20, -20, -2), (20, 20, -1.99), (2000, 3))
    pose = make_pose(offset, pitch=pitch)
    np.save(tmp_path / "0.npy", transform_points(ground, pose))
    (frame,) = find_frames(tmp_path)
    label = Levelling(np.linalg.inv(pose)).to_frame(Boxes.of([BOX], ["Car"]))
    shown = Playback([frame], {}, {frame: label}, 0.3, 5).load(0)
    shift = (shown.points - ground).mean(axis=0)
    np.testing.assert_allclose(shown.points - shift, ground, atol=0.01)
    np.testing.assert_allclose(shown.labels.values[0] - [*shift, 0, 0, 0, 0], BOX, atol=0.01)


def test_boxes_of_other_frames_are_refused(frames, tmp_path):
    write(tmp_path / "predictions.json", predictions_bytes({"77": Boxes.of()}))
    with pytest.raises(InputError, match="no entry for any"):
        view(frames=frames, boxes=tmp_path / "predictions.json", out=tmp_path)


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_keys_step_through_the_window(frames, tmp_path):
    if not find_spec("open3d"):
        pytest.skip("needs the viewer extra")
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24"], stdout=subprocess.PIPE) as screen:
        env = os.environ | {"DISPLAY": f":{int(screen.stdout.readline())}"}
        command = ["timeout", "120", sys.executable, "-m", "lidar_sim2real", "view", f"frames={frames}", "to=window"]
        with subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as window:
            try:
                shown = (line.split(":")[0] for line in window.stderr if line.startswith("Frame"))
                assert next(shown) == "Frame 1 of 3"
                for key, number in (("Right", 2), ("End", 3), ("Left", 2)):
                    subprocess.run(["xdotool", "mousemove", "400", "400", "key", key], env=env, check=True)
                    assert next(shown) == f"Frame {number} of 3"
                subprocess.run(["xdotool", "key", "q"], env=env, check=True)
                assert window.wait() == 0
            finally:
                window.terminate()
                screen.terminate()
