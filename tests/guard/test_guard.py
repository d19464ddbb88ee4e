import numpy as np
import pytest

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_clouds, read_cloud
from lidar_sim2real.guard.guard import ForbiddenFrame, Guard
from lidar_sim2real.guard.ids import ForbiddenIds, short_id
from lidar_sim2real.guard.provenance import Provenance, RealFrame


def frame(seed):
    """Frames of one site: they share 5 % of their points, and a third are null returns."""
    points = np.random.default_rng(seed).uniform(-40, 40, (30_000, 3)).astype(np.float32)
    points[:1000] = np.random.default_rng(0).uniform(-40, 40, (1000, 3))
    points[20_000:] = 0
    return points


def thinned(points, seed, share=0.25):
    return np.random.default_rng(seed).permutation(points)[: int(share * len(points))]


def save(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, points)
    return path


@pytest.fixture
def kit(tmp_path):
    save(tmp_path / "kit/detection_test_frames/900001.npy", thinned(frame(1), 0))
    save(tmp_path / "kit/detection_test_frames/900100.npy", thinned(frame(2), 0))
    save(tmp_path / "kit/dummy/realism_reference/0001.npy", thinned(frame(3), 0))
    (tmp_path / "kit/forbidden_frames.txt").write_text("# no\n006498\n900500\n")
    return tmp_path / "kit"


@pytest.mark.parametrize(
    "name",
    [
        "6498",
        "006498",
        "Measurement4/lidar/006498.ply",
        r"D:\Measurement4\lidar\006498.PLY",
        "frame_6498 (2).bin",
        "Measurement4_006498.npy",
        "Measurement3/copy/of/6498.bin",
    ],
)
def test_an_id_is_known_however_it_is_spelt_and_without_a_kit(name):
    assert "forbidden frame 006498" in ForbiddenIds(["006498"]).objection(name)
    assert "window" in ForbiddenIds().objection(name)
    assert ForbiddenIds().objection(short_id(name))


def test_twenty_frames_are_kept_clear_on_each_side():
    forbidden = [n for n in range(10_000) if ForbiddenIds(["000100"]).objection(f"{n:06d}.ply")]
    assert forbidden == [*range(80, 121), *range(6477, 8130)]


def test_other_recordings_numbers_are_their_own():
    ids = ForbiddenIds(["006498"])
    assert not ids.objection("Measurement3/lidar/006498.ply")
    assert not ids.objection("velodyne/006498.bin", "kitti")
    assert ids.objection("Measurement4/lidar/006498.ply", "kitti")


def test_scene_ids():
    ids = ForbiddenIds(["10_000043"])
    for name in ("10_000043", "10_63.bin", "10/000023.bin", "000043.bin"):
        assert "10_000043" in ids.objection(name)
    for name in ("11_000043.bin", "10_000064.bin", "1/000043.bin", "000064.bin"):
        assert not ids.objection(name)


def test_a_folder_loses_its_forbidden_frames_and_each_is_named(kit, tmp_path, caplog):
    frames = {
        "renamed": (thinned(frame(1), 0), "900001"),
        "shuffled": (thinned(thinned(frame(2), 0), 1, 1), "900100"),
        "full": (frame(1), "900001"),
        "thinner": (thinned(thinned(frame(2), 0), 1, 0.1), "900100"),
        "thinned again": (thinned(frame(1), 1), "900001"),
        "rounded": (frame(2).round(4), "900100"),
        "reference": (frame(3), "0001"),
        "900510": (frame(4), "900500"),
    }
    for name, (points, _) in {**frames, "clean": (frame(5), ""), "empty": (frame(5)[:0], "")}.items():
        save(tmp_path / f"real/{name}.npy", points)
    guard = Guard(kit)
    admitted = list(guard.admit(tmp_path / "real"))
    assert [(item.record.id, len(item.points)) for item in admitted] == [
        ("real/clean.npy", 20_000),
        ("real/empty.npy", 0),
    ]
    for name, (_, match) in frames.items():
        path = tmp_path / f"real/{name}.npy"
        assert match in guard.left_out[path]
        assert str(path) in caplog.text
        with pytest.raises(ForbiddenFrame, match=match):
            list(Guard(kit).admit(path))


def test_links_kit_folders_and_other_data_sets_are_no_way_round(kit, tmp_path):
    (tmp_path / "harmless.npy").symlink_to(save(tmp_path / "007000.npy", frame(7)))
    with pytest.raises(ForbiddenFrame, match="007000"):
        Guard().read(tmp_path / "harmless.npy")
    with pytest.raises(InputError, match="Every frame is forbidden"):
        list(Guard().admit(kit / "detection_test_frames"))
    with pytest.raises(ForbiddenFrame, match="900001"):
        Guard(kit, "kitti").read(save(tmp_path / "velodyne/000001.npy", frame(1)))


def test_provenance_gives_away_a_test_frame_that_was_fitted_to_without_a_kit(kit, tmp_path):
    def fitted_to(name, points):
        return Provenance(real_frames=[Guard().read(save(tmp_path / name, points)).record])

    for seed in range(10, 30):
        Guard(kit).check_entry(fitted_to("clean.npy", frame(seed)), "The twin")
    for name, points, match in [
        ("a.npy", frame(1), "900001"),
        ("b.npy", thinned(frame(2), 0), "900100"),
        ("900490.npy", frame(8), "900500"),
    ]:
        with pytest.raises(InputError, match=f"The twin can't be submitted.*{match}"):
            Guard(kit).check_entry(fitted_to(name, points), "The twin")


def test_real_training_data_is_refused_even_from_a_parent():
    trained = Provenance(real_frames=[RealFrame(id="1.ply", use="training", sha256="0")])
    for parent in (trained, Provenance(other_training_data=["UT-LUMPI"])):
        with pytest.raises(InputError, match="trained on"):
            Guard().check_entry(Provenance(seeds=[1]).including(parent), "The checkpoint")


def test_real_frames_are_told_apart(real_data, tmp_path):
    paths = find_clouds(real_data / "lumpi/frames")
    assert len(list(Guard(real_data / "lumpi/practice_kit").admit(paths))) == 16
    save(tmp_path / "detection_test_frames/900001.npy", thinned(read_cloud(paths[3]), 0, 0.23))
    (tmp_path / "forbidden_frames.txt").write_text("900001")
    guard = Guard(tmp_path)
    assert len(list(guard.admit(paths))) == 15
    assert list(guard.left_out) == [paths[3]]
