"""Entries from simulated recordings in each track's own files."""

import json

import numpy as np
import pytest

from lidar_sim2real import InputError, submit, twin
from lidar_sim2real.challenges.urbantwin import entry, permitted_labels, report
from lidar_sim2real.challenges.urbantwin.submission import read_submission
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import ENDPOINTS, Track
from lidar_sim2real.formats.lumpi import CLASSES
from lidar_sim2real.formats.predictions import predictions_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.points import crop, without_null_returns
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.simulation.config import Rig, Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.store import load_twin

LUMPI_RANGE_M = (-20, -20, -5, 20, 20, 5)
V2X_RANGE_M = (-24, -24, -8, 24, 24, 2)


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch, quick_checks):
    monkeypatch.setattr(entry, "submitted_frames", lambda *_: [np.ones((10, 3), "<f4")] * 50)
    monkeypatch.setattr(report, "_pictures", lambda *_: [])


def write_kit(path, name, range_m, classes, test_id, points, labels):
    track = Track(
        track_name=name,
        point_cloud_range=range_m,
        detection_test_frame_ids=[test_id],
        class_names=classes,
        normalization=ENDPOINTS,
    )
    files = {
        "forbidden_frames.txt": test_id.encode(),
        f"detection_test_frames/{test_id}.bin": points[:, :3].astype("<f4").tobytes(),
        "reference/config.json": track.model_dump_json().encode(),
        "reference/detection_gt.json": predictions_bytes({test_id: labels}, scored=False),
    }
    path.write_bytes(zip_bytes(files))
    return track


def ply_bytes(points):
    fields = {"x": "f4", "y": "f4", "z": "f4", "time": "u4", "id": "u1", "intensity": "u1", "ray": "u1"}
    table = np.zeros(len(points), [(name, f"<{kind}") for name, kind in fields.items()])
    table["x"], table["y"], table["z"] = points[:, :3].T
    types = {"f4": "float", "u4": "uint", "u1": "uchar"}
    properties = "".join(f"property {types[kind]} {name}\n" for name, kind in fields.items())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    return header.encode() + table.tobytes()


def drifted(labels, is_late, rng):
    """Early labels have many person-sized vans. Late ones have a few, long and low walkers, and riders as people."""
    names, values, draws = labels.names.astype(object), labels.values.copy(), rng.random(len(labels))
    walkers = labels.names == "Person"
    names[walkers & (draws < (0.1 if is_late else 0.7))] = "Van"
    if is_late:
        names[(labels.categories == "cyclist") & (draws < 0.4)] = "Person"
        values[walkers, 3] = 1.2
        values[walkers, 2] -= 0.35
    return Boxes.of(values, names.tolist())


def write_measurement(folder, scene, numbers, rng):
    (folder / "lidar").mkdir(parents=True)
    lines = ["time,id,x,y,w,h,score,class,visibility,x,y,z,l,w,h,heading"]
    for number in numbers:
        is_late = number >= 4800
        if is_late or number == numbers[0]:
            frame = scene.scan(scene.snapshot())
        labels = drifted(frame.boxes, is_late, rng)
        (folder / f"lidar/{number:06d}.ply").write_bytes(ply_bytes(crop(frame.points, LUMPI_RANGE_M)))
        for row, (name, box) in enumerate(zip(labels.names, labels.values, strict=True)):
            lines.append(f"{number / 10},{row},0,0,0,0,1,{CLASSES.index(name)},1,{','.join(map(str, box))},")
    (folder / "Label.csv").write_text("\n".join(lines))
    return crop(frame.points, LUMPI_RANGE_M), labels


def test_the_latest_permitted_labels_fit_an_entry_and_others_measure_it(tmp_path):
    scene = Generator(Simulation(site="lumpi", seed=3)).scene(0, density=0.25)
    numbers = [*range(0, 3200, 400), *range(5000, 6200, 100), 6490, 7000]
    points, labels = write_measurement(tmp_path / "Measurement4", scene, numbers, np.random.default_rng(0))
    labels = labels[(np.abs(labels.values[:, :2]) < 20).all(axis=1)]
    write_kit(tmp_path / "kit.zip", "LUMPI", LUMPI_RANGE_M, list(CLASSES), "007000", points, labels)
    options = {"kit": tmp_path / "kit.zip", "signer": "A. Tester", "checkpoint": "lumpi", "thorough": False}

    outcome = submit(**options, validation=tmp_path / "Measurement4", out=tmp_path / "out")
    record = json.loads((tmp_path / "out/provenance.json").read_text())
    *_, chosen_on, held_out = ({int(frame["id"][-10:-4]) for frame in use["frames"]} for use in record["further_uses"])
    assert chosen_on | held_out == set(range(5000, 6200, 100)) and not chosen_on & held_out
    assert {frame["use"] for frame in record["real_frames"]} == {"label_statistics"}
    assert {int(frame["id"][-10:-4]) for frame in record["real_frames"]} == chosen_on
    walker = record["convention"]["kinds"]["person"]
    assert walker["size_m"][0] == pytest.approx(1.2, abs=0.15) and "Van" not in walker["classes"]
    assert outcome.scores["validation_mAP"] > outcome.scores["validation_mAP_with_defaults"]
    assert outcome.scores["validation_AP_Person"] > 0.5 and outcome.scores["AP_3d_0.5_R40_Person"] > 0.5
    assert any("a person's size" in note for note in outcome.notes)
    assert "cross-validation" in (tmp_path / "out/data_use.md").read_text()

    (tmp_path / "Measurement4/lidar").rename(tmp_path / "all")
    (tmp_path / "Measurement4/lidar").mkdir()
    (tmp_path / "all/005000.ply").rename(tmp_path / "Measurement4/lidar/005000.ply")
    with pytest.raises(InputError, match=f"at least {permitted_labels.FEWEST_FRAMES} permitted"):
        submit(**options, validation=tmp_path / "Measurement4", out=tmp_path / "out")


def test_v2x_reals_own_folders_lead_to_a_tilted_twin_and_a_zip_in_its_classes(tmp_path):
    rig = Rig.load("v2x_real").replace(tilt_deg=0)
    rig = rig.replace(lidars=[rig.lidars[0].replace(rotation_deg=(0, 8, 0), steps_per_turn=512)])
    simulation = Simulation(site="lumpi", sensor=rig, labels="v2x_real", seed=5)
    scene = Generator(simulation.replace(site=simulation.site.replace(bounds_m=V2X_RANGE_M))).scene(0)
    axes = Levelling(make_pose(pitch=np.radians(8)))  # frames are in the sensor's axes, 8° from the ground's
    for number in range(6):
        frame = scene.scan(scene.snapshot())
        points = axes.frame_points(frame.points)
        organised = np.zeros((64 * 512, 4), "<f4")
        organised[: len(points), :3] = points
        for sensor, cloud in (("-1", organised), ("-2", organised[:, [1, 0, 2, 3]]), ("1", organised + 1)):
            path = tmp_path / f"V2X-Real/val/2023-03-17-16-12-12_3_0/{sensor}/{number:06d}.bin"
            path.parent.mkdir(parents=True, exist_ok=True)
            cloud.tofile(path)
    labels = axes.to_frame(frame.boxes)
    labels = labels[(np.abs(labels.values[:, :2]) < 22).all(axis=1)]
    classes = ["vehicle", "pedestrian", "truck"]
    test_frame = crop(organised, V2X_RANGE_M)
    track = write_kit(tmp_path / "kit.zip", "V2X-Real", V2X_RANGE_M, classes, "10_000043", test_frame, labels)

    upright = rig.replace(lidars=[rig.lidars[0].replace(rotation_deg=(0, 0, 0))])  # as it is in its own axes
    fitted = twin(real=tmp_path / "V2X-Real", kit=tmp_path / "kit.zip", sensor=upright, out=tmp_path / "twin")
    assert fitted.scores["frames"] == 5  # the last is the test frame
    assert load_twin(tmp_path / "twin").levelling.up == pytest.approx(axes.up, abs=0.03)
    with_twin = entry.for_track(Simulation(site="lumpi"), track).replace(twin=tmp_path / "twin")
    (submitted,) = entry.frames_like_the_kit(with_twin, track, [0])
    assert not submitted.points.all(axis=1).all() and set(submitted.boxes.names) <= set(classes)
    assert find_levelling(without_null_returns(submitted.points), False).up == pytest.approx(axes.up, abs=0.03)

    outcome = submit(
        kit=tmp_path / "kit.zip", signer="A. Tester", checkpoint="lumpi", thorough=False, out=tmp_path / "out"
    )
    assert any("convention v2x_real" in note for note in outcome.notes)
    assert outcome.scores["AP_3d_0.5_R40_vehicle"] > 0.3
    assert set(read_submission(outcome.written[0], track).predictions["10_000043"].names) <= set(classes)
