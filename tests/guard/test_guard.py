import numpy as np
import pytest
import torch

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_clouds, read_cloud
from lidar_sim2real.guard.guard import ForbiddenFrame, Guard
from lidar_sim2real.guard.ids import ForbiddenIds, PathClues
from lidar_sim2real.guard.provenance import Provenance, RealFrame
from lidar_sim2real.guard.shipped import marked
from lidar_sim2real.training.checkpoint import SHIPPED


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


def objection(ids, name, is_lumpi=False):
    """The same for a path as for what a record keeps of it."""
    frame_id = PathClues.of(name)
    reason = ForbiddenIds(ids).objection(frame_id, is_lumpi)
    assert ForbiddenIds(ids).objection(PathClues.of(frame_id.short), is_lumpi) == reason
    return reason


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
        "Measurement_6498.pcd",
        "scan6498_os1.bin",
        "006498/cloud.ply",
        "frame_006498/lidar/0.ply",
        "sample_006498/lidar/top.npy",
        "2024-05-01-6498.npy",
        "006498-01-01.npy",
    ],
)
def test_an_id_is_known_however_it_is_spelt(name):
    assert "forbidden frame 006498" in objection(["006498"], name)
    assert "window" in objection([], name, is_lumpi=True)


def test_twenty_frames_are_kept_clear_on_each_side():
    ids = ForbiddenIds(["000100"])
    forbidden = [n for n in range(10_000) if ids.objection(PathClues.of(f"{n:06d}.ply"), is_lumpi=True)]
    assert forbidden == [*range(80, 121), *range(6477, 8130)]


@pytest.mark.parametrize("name", ["Measurement3/lidar/006498.ply", "run_6498/000001.ply", "1700000000.006498.pcd"])
def test_other_numbers_are_not_taken_for_ids(name):
    assert not objection(["006498"], name, is_lumpi=True)


def test_scene_ids():
    forbidden = [
        "10_000043",
        "10_63.bin",
        "10/000023.bin",
        "000043.bin",
        "10/000043 (2).bin",
        "10/000043_os1.bin",
        "10/os1-64_000043.bin",
        "scene_10/000043/cloud.bin",
        "10_000043/cloud.bin",
        "Measurement3/10_000043.bin",
        "train/2023-04-04-15-58-18_30_0/-1/000043.bin",
        "2023-04-04-15-58-18_30_0/1/000043.bin",
        "val/x/-1/10_000043.npy",
        "2023/000043.npy",
        "10/0/000043.npy",
        "10_1_000043.npy",
    ]
    allowed = [
        "11_000043.bin",
        "10_000064.bin",
        "1/000043.bin",
        "000064.bin",
        "10/000100_os1 (2).bin",
        "val/2023-04-04-15-58-18_30_0/-1/000043.bin",
    ]
    assert [name for name in forbidden + allowed if objection(["10_000043", "10_000003"], name)] == forbidden


def test_without_a_kit_only_lumpis_own_frames_are_held_to_its_window(tmp_path):
    fields = "".join(f"property float {name}\n" for name in ("x", "y", "z", "time", "id", "ray", "azimuth", "distance"))
    (tmp_path / "007000.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex 0\n{fields}end_header\n")
    lumpis = [save(tmp_path / name, frame(1)) for name in ("Measurement4/lidar/007000.npy", "LUMPI/007000.npy")]
    own = save(tmp_path / "depot/007000.npy", frame(1))
    assert [item.path for item in Guard().admit([*lumpis, tmp_path / "007000.ply", own])] == [own]
    with pytest.raises(ForbiddenFrame, match="window"):
        Guard(dataset="lumpi").read(own)


def test_a_test_frames_points_tell_which_scenario_its_scene_is(tmp_path):
    save(tmp_path / "kit/detection_test_frames/10_000043.npy", thinned(frame(1), 0))
    (tmp_path / "kit/forbidden_frames.txt").write_text("10_000043\n10_000100\n11_000200")
    seeds = {"train/same": 1, "train/other": 2, "train/unknown": None, "val/any": 3}
    for scenario, seed in seeds.items():
        for number in (43, 100, 200)[seed is None :]:
            save(tmp_path / f"{scenario}/-1/{number:06d}.npy", frame(seed if number == 43 else number))
    guard = Guard(tmp_path / "kit")
    records = [item.record for item in guard.admit(sorted(tmp_path.glob("*/*/-1/*.npy")))]
    assert [record.id.removesuffix(".npy").replace("/-1/000", " ") for record in records] == [
        "train/other 043",
        "train/other 100",
        "train/same 200",
        *(f"val/any {number}" for number in ("043", "100", "200")),
    ]
    guard.check_entry(Provenance(real_frames=records), "The twin")


def test_every_shipped_checkpoint_is_known_by_its_weights():
    for path in SHIPPED.glob("*.pt"):
        weights = [weight.float().numpy() for weight in torch.load(path, weights_only=True)["weights"].values()]
        assert marked(Provenance(), reversed(weights)).shipped_checkpoints == [path.stem]
    assert not marked(Provenance(), weights[: len(weights) // 2]).shipped_checkpoints


def test_a_folder_loses_its_forbidden_frames_and_each_is_named(kit, tmp_path, caplog):
    frames = {
        "renamed": (thinned(frame(1), 0), "900001"),
        "shuffled": (thinned(thinned(frame(2), 0), 1, 1), "900100"),
        "full": (frame(1), "900001"),
        "thinner": (thinned(thinned(frame(2), 0), 1, 0.1), "900100"),
        "thinned again": (thinned(frame(1), 1), "900001"),
        "rounded": (frame(2).round(4), "900100"),
        "two decimals": (thinned(frame(2), 0).round(2), "900100"),
        "whole centimetres": ((frame(2) * 100).astype(np.int16) / 100, "900100"),
        "four millimetres": ((frame(2).astype(np.float64) * 250).round() / 250, "900100"),
        "two centimetres": ((frame(2).astype(np.float64) * 50).round() / 50, "900100"),
        "rounded twice": (frame(1).round(2).astype(np.float16), "900001"),
        "half precision": (frame(1).astype(np.float16), "900001"),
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
    (tmp_path / "harmless.npy").symlink_to(save(tmp_path / "lidar/007000.npy", frame(7)))
    for path in ("harmless.npy", "lidar/007000.npy"):
        with pytest.raises(ForbiddenFrame, match="007000"):
            Guard(kit, "kitti").read(tmp_path / path)
        with pytest.raises(InputError, match="007000"):
            Guard(kit).check_entry(Provenance(real_frames=[Guard(None, "kitti").read(tmp_path / path).record]), "It")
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
        ("c.npy", frame(1).round(2), "900001"),
        ("d.npy", thinned(frame(2), 0).astype(np.float16), "900100"),
        ("007000.npy", frame(8), "window"),
        ("900490.npy", frame(8), "900500"),
    ]:
        with pytest.raises(InputError, match=f"The twin can't be submitted.*{match}"):
            Guard(kit).check_entry(fitted_to(name, points), "The twin")


def test_real_training_data_is_refused_even_from_a_parent():
    trained = Provenance(real_frames=[RealFrame(id="1.ply", use="training", sha256="0")])
    for parent in (trained, Provenance(other_training_data=["real KITTI labels"])):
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
    for rounded in (lambda points: points.round(2), lambda points: points.astype(np.float16)):
        copies = [save(tmp_path / f"saved/{row}.npy", rounded(read_cloud(paths[row]))) for row in (2, 3, 4)]
        assert [frame.path for frame in Guard(tmp_path).admit(copies)] == copies[::2]
