import numpy as np
import pytest

from lidar_sim2real import InputError, simulate
from lidar_sim2real.formats.simulated_set import MANIFEST, SimulatedSet
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.simulation import saving
from lidar_sim2real.simulation.config import Simulation, Site
from lidar_sim2real.simulation.generator import Generator

SMALL = {"site": Site.load("street").replace(frames_per_scene=2), "count": 8, "density": 0.05}


def content(folder):
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path: (folder / path).read_bytes() for path in files if not path.parts[0].startswith(".")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    simulate(**SMALL, workers=1, out=(out := tmp_path_factory.mktemp("set")))
    return out


def test_a_saved_set_opens_as_it_was_simulated(saved):
    expected, stored = next(Generator(Simulation(site=SMALL["site"])).frames(1, 5, 0.05)), SimulatedSet(saved)
    assert len(stored) == 8
    np.testing.assert_array_equal(stored[5].points, expected.points[:, :3])
    np.testing.assert_allclose(stored[5].boxes.values, expected.boxes.values, atol=1e-4)
    assert stored[5].boxes.names.tolist() == expected.boxes.names.tolist()


def test_workers_and_shards_give_the_same_files(saved, tmp_path):
    simulate(**SMALL, workers=2, out=tmp_path / "workers")
    assert not simulate(**SMALL, shard=1, shards=2, out=tmp_path / "shards").written
    assert not (tmp_path / "shards" / MANIFEST).exists()
    simulate(**SMALL, shard=0, shards=2, out=tmp_path / "shards")
    assert content(tmp_path / "workers") == content(tmp_path / "shards") == content(saved)


def test_an_interrupted_run_keeps_the_earlier_set_and_carries_on(saved, tmp_path, monkeypatch):
    simulate(**SMALL | {"count": 10}, seed=5, workers=1, out=tmp_path)
    earlier, original, made = content(tmp_path), saving._scene_files, []

    def failing_once(request, scene):
        made.append(scene)
        if len(made) == 3:
            raise KeyboardInterrupt
        return original(request, scene)

    monkeypatch.setattr(saving, "_scene_files", failing_once)
    with pytest.raises(KeyboardInterrupt):
        simulate(**SMALL, workers=1, out=tmp_path)
    assert content(tmp_path) == earlier
    simulate(**SMALL, workers=1, out=tmp_path)
    assert made == [0, 1, 2, 2, 3]
    assert content(tmp_path) == content(saved)


def test_users_files_are_not_replaced(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames" / "000000.bin").write_bytes(b"mine")
    with pytest.raises(InputError, match="in the way"):
        simulate(**SMALL, out=tmp_path)
    assert (tmp_path / "frames" / "000000.bin").read_bytes() == b"mine"


def test_other_layouts_hold_the_same_boxes(saved, tmp_path):
    expected = SimulatedSet(saved)[3]
    simulate(**SMALL, layout="openpcdet", workers=1, out=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "points/000003.npy")[:, :3], expected.points)
    np.testing.assert_allclose(
        np.loadtxt(tmp_path / "labels/000003.txt", usecols=range(7), ndmin=2), expected.boxes.values
    )
    assert "000003" in (tmp_path / "ImageSets/train.txt").read_text()
    simulate(**SMALL, layout="apollo", workers=1, out=tmp_path)
    assert not (tmp_path / "points").exists()
    np.testing.assert_allclose(LabelledSet(tmp_path)[3].boxes.values, expected.boxes.values)


def test_sequences_have_poses_and_motion(tmp_path):
    simulate(**SMALL | {"count": 3}, rate_hz=2, out=tmp_path)
    assert np.loadtxt(tmp_path / "poses/000002_pose.txt")[:2].tolist() == [2, 1.0]
    assert (tmp_path / "motion/000002.f32").stat().st_size == (tmp_path / "frames/000002.bin").stat().st_size


def test_a_fitted_convention_records_its_frames(tmp_path):
    simulate(**SMALL, labels="apollo", layout="apollo", workers=1, out=tmp_path / "theirs")
    simulate(**SMALL | {"count": 1}, fit_labels=tmp_path / "theirs", out=tmp_path / "ours")
    fitted = Simulation(labels=tmp_path / "ours" / "labels.yaml")
    assert fitted.labels.kinds["car"].size_m[0] < 3.9
    assert [frame.use for frame in Generator(fitted).provenance().real_frames] == ["label_statistics"] * 8
