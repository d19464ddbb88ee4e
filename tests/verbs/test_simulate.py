import errno
import multiprocessing
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from lidar_sim2real import InputError, simulate, storage
from lidar_sim2real.formats.simulated_set import MANIFEST, SimulatedSet
from lidar_sim2real.guard.labelled import LabelledSet
from lidar_sim2real.shards import Parts
from lidar_sim2real.simulation.config import LabelConvention, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin import store

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SMALL = {"site": Site.load("street").replace(frames_per_scene=2), "count": 8, "density": 0.05}


def content(folder):
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path: (folder / path).read_bytes() for path in files if not path.parts[0].startswith(".")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    simulate(**SMALL, workers=1, out=(out := tmp_path_factory.mktemp("set")))
    return out


def test_a_saved_set_opens_as_it_was_simulated(saved):
    expected = next(Generator(Simulation(site=SMALL["site"])).frames(1, 5, 0.05))
    stored = SimulatedSet(saved)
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
    earlier = content(tmp_path)
    original = Parts.store
    made = []

    def failing_once(parts, scene, files):
        made.append(scene)
        if len(made) == 3:
            raise KeyboardInterrupt
        return original(parts, scene, files)

    monkeypatch.setattr(Parts, "store", failing_once)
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
    (tmp_path / "theirs" / MANIFEST).unlink()  # so that it passes for real
    simulate(**SMALL | {"count": 1}, fit_labels=tmp_path / "theirs", out=tmp_path / "ours")
    fitted = Simulation(labels=tmp_path / "ours" / "labels.yaml")
    assert fitted.labels.kinds["car"].size_m[0] < 3.9
    assert [frame.use for frame in Generator(fitted).provenance().real_frames] == ["label_statistics"] * 8


def test_it_says_what_it_made_and_remakes_it_only_after_the_simulator_changes(tmp_path, monkeypatch):
    def run():
        outcome = simulate(**SMALL | {"count": 2}, out=tmp_path)
        return outcome.notes, (tmp_path / "frames/000000.bin").stat().st_ino, content(tmp_path)

    notes, inode, files = run()
    assert notes == [f"2 frames, {sum(len(frame.boxes) for frame in SimulatedSet(tmp_path))} labels."]
    assert run() == (notes, inode, files)
    monkeypatch.setattr("lidar_sim2real.simulation.world.procedural.CAMBER_M", 0.3)
    assert run()[2][Path("frames/000000.bin")] != files[Path("frames/000000.bin")]


def test_a_failed_merge_keeps_the_scenes_and_the_earlier_set(saved, tmp_path, monkeypatch):
    simulate(**SMALL | {"count": 1}, seed=5, out=tmp_path)
    earlier = content(tmp_path)

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_json", full_disk)
        with pytest.raises(OSError, match="No space"):
            simulate(**SMALL, workers=1, out=tmp_path)
    assert content(tmp_path) == earlier
    monkeypatch.setattr(Parts, "store", lambda *_: pytest.fail("a finished scene was simulated again"))
    simulate(**SMALL, workers=1, out=tmp_path)
    assert content(tmp_path) == content(saved)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_end_when_the_run_is_killed(saved, tmp_path):
    def is_alive(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        return False

    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return condition()

    options = SMALL | {"count": 2000, "workers": 2, "out": tmp_path}
    run = multiprocessing.get_context("fork").Process(target=simulate, kwargs=options)
    run.start()
    try:
        assert wait_for(lambda: any(tmp_path.rglob("*.bin")))
        workers = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    finally:
        run.kill()
    assert len(workers) >= 2
    assert wait_for(lambda: not any(map(is_alive, workers)))


def test_a_twin_is_read_once_and_found_from_any_folder(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(store, "load_twin", lambda folder, load=store.load_twin: reads.append(folder) or load(folder))
    monkeypatch.chdir(FIXTURES)
    simulate(**SMALL | {"count": 4}, twin="twin_v1", workers=1, out=tmp_path)
    assert len(reads) == 1
    assert SimulatedSet(tmp_path).manifest["provenance"]["generator"]["twin"] == str(FIXTURES / "twin_v1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 10**12}, "count"),
        ({"rate_hz": 1e-6}, "rate_hz"),
        ({"rate_hz": 0.01, "count": 100}, "3,600 s"),
        ({"rate_hz": 0.1, "count": 100}, "5,000 m"),
        ({"density": 0}, "density"),
        ({"workers": 10**6}, "workers"),
        ({"labels": LabelConvention(kinds={"van": {"classes": {"Delivery van": 1}}})}, "Delivery van"),
    ],
)
def test_runaway_and_unwritable_sets_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**SMALL | options, out=tmp_path)
    assert not content(tmp_path)
