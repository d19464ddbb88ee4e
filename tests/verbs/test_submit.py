import errno
import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lidar_sim2real import Detector, InputError, submit
from lidar_sim2real.challenges.urbantwin import assembly, demo, duration, entry, health, report
from lidar_sim2real.challenges.urbantwin.declaration import STATEMENT
from lidar_sim2real.cli.terminal import print_outcome
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import ENDPOINTS, Track
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.levelling import Levelling, find_levelling
from lidar_sim2real.geometry.points import crop
from lidar_sim2real.geometry.poses import make_pose
from lidar_sim2real.guard.provenance import RealFrame
from lidar_sim2real.processes import SWEEP_VARIABLE
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.store import load_twin, save_twin
from lidar_sim2real.training.checkpoint import SHIPPED

FIXTURES = Path(__file__).parents[1] / "fixtures"
BOX = [5, 5, -1, 4, 2, 1.5, 0.3]
TOY = {
    "task": "detection",
    "model": {"backbone": "sparse_unet", "widths": [32, 32, 32], "refiner_widths": [32, 32, 32, 32]},
    "frames_per_scene": 2,
    "batch_size": 2,
    "steps": 2,
    "trainer": {"workers": 0, "threads": 1},
}
CONFIG = {
    "track_name": "V2X-Real",
    "point_cloud_range": [-40, -40, -8, 40, 40, 2],
    "detection_test_frame_ids": ["10_000043"],
    "class_names": ["vehicle", "pedestrian", "truck"],
    "normalization": ENDPOINTS,
}


def cloud(seed):
    return np.random.default_rng(seed).uniform((-25, -25, -2), (25, 25, -1.95), (1201, 3)).astype("<f4")


def checkpoint_at(path, start_from=None, **provenance):
    """A small detector of a user's own, as the first release stored it."""
    stored = torch.load(FIXTURES / "checkpoint_v1.pt", weights_only=True)
    stored["provenance"] |= provenance
    stored["experiment"]["start_from"] = start_from
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(stored, path)
    return path


def declaration_in(outcome):
    return zipfile.ZipFile(outcome.written[0]).read("declaration.txt").decode()


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch, quick_checks):
    monkeypatch.setattr(demo, "FRAMES", 1)


@pytest.fixture
def _quick_frames(monkeypatch):
    monkeypatch.setattr(entry, "submitted_frames", lambda _, __, seed: [cloud(seed + n)[:100] for n in range(50)])
    monkeypatch.setattr(report, "_pictures", lambda *_: [])
    monkeypatch.setattr(assembly, "check_health", lambda *_: health.Health.of({}, {}, 0))


@pytest.fixture
def options(tmp_path, _quick_frames):
    files = {
        "forbidden_frames.txt": b"10_000043\n",
        "detection_test_frames/10_000043.bin": np.pad(cloud(100), ((0, 399), (0, 0))).tobytes(),
        "reference_data_dummy/config.json": json.dumps(CONFIG).encode(),
        "reference_data_dummy/detection_gt.json": b'{"10_000043": []}',
        "reference_data_dummy/realism_reference/1.bin": cloud(101).tobytes(),
    }
    (tmp_path / "kit, é=1.zip").write_bytes(zip_bytes({f"starting kit/{name}": data for name, data in files.items()}))
    checkpoint = checkpoint_at(tmp_path / "own/checkpoint.pt")
    return {"kit": tmp_path / "kit, é=1.zip", "signer": "A. Tester", "checkpoint": checkpoint, "out": tmp_path / "out"}


def results(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def test_an_entry_is_valid_signed_and_the_same_every_time(options, tmp_path):
    outcome = submit(**options)
    assert [path.name for path in outcome.written] == [
        "submission.zip",
        "scores.json",
        "provenance.json",
        "report.html",
        "health.json",
        "data_use.md",
    ]
    assert next(iter(outcome.scores)) == "score_realism"
    assert "realism only" in " ".join(outcome.notes)
    assert "Detection on the test frames is unmeasured here, and is 60% of the score." in outcome.notes
    assert "None was used" in outcome.written[5].read_text()
    with zipfile.ZipFile(outcome.written[0]) as archive:
        assert archive.namelist()[2:] == [f"synthetic/{number:04d}.bin" for number in range(1, 51)]
        assert archive.read("declaration.txt").decode() == f"{STATEMENT}\n\nSigned: A. Tester\n"
        found = json.loads(archive.read("predictions.json"))
    assert list(found) == ["10_000043"]
    assert any(note.startswith("1 frame, ") for note in outcome.notes)
    submit(**options | {"out": tmp_path / "again"})
    assert results(tmp_path / "again") == results(tmp_path / "out")


def test_the_declaration_is_never_made_up(options, tmp_path):
    own = tmp_path / "mine.PDF"
    own.write_bytes(b"%PDF".ljust(200))
    (tmp_path / "blank.txt").write_text("Signed")
    for changes in (
        {"signer": None},
        {"signer": " "},
        {"declaration": own},
        {"signer": None, "declaration": tmp_path / "blank.txt"},
    ):
        with pytest.raises(InputError, match=r"signer|statement"):
            submit(**options | changes)
    assert not options["out"].exists()
    written = submit(**options | {"signer": None, "declaration": own}).written
    assert zipfile.ZipFile(written[0]).read("declaration.pdf") == own.read_bytes()


def test_classes_that_become_one_keep_the_surer_box():
    names = ["Bus", "DeliveryVan", "Unknown", "Rider"]
    boxes = entry.in_track_classes(Boxes.of([BOX] * 4, names, [0.5, 0.75, 0.9, 0.25]), Track.model_validate(CONFIG))
    assert (boxes.names.tolist(), boxes.scores.tolist()) == (["truck", "pedestrian"], [0.75, 0.25])


def test_weights_that_the_signer_did_not_train_are_scored_but_not_signed_for(options, tmp_path):
    copy = shutil.copy(SHIPPED / "street.pt", tmp_path / "mine.pt")
    (tmp_path / "signed.txt").write_text(f"{STATEMENT} A. Tester")
    for changes in (
        {"checkpoint": "street"},
        {"checkpoint": copy, "signer": None, "declaration": tmp_path / "signed.txt"},
        {"checkpoint": checkpoint_at(tmp_path / "child.pt", start_from=str(copy))},
        {"checkpoint": checkpoint_at(tmp_path / "orphan.pt", start_from="gone.pt")},
        {"checkpoint": checkpoint_at(tmp_path / "recorded.pt", shipped_checkpoints=["street"])},
    ):
        outcome = submit(**options | changes)
        text = declaration_in(outcome)
        assert "Not signed" in text and "Tester" not in text and "I generated" not in text
        assert "not signed" in outcome.notes[0] and outcome.scores["valid_submission"] == 1


def test_training_on_ut_lumpi_is_allowed_and_declared(options):
    checkpoint_at(options["checkpoint"], other_training_data=["UT-LUMPI (3 frames)"])
    text = declaration_in(submit(**options))
    assert "UT-LUMPI" in text and "Signed: A. Tester" in text and "I generated" not in text


@pytest.mark.parametrize(
    "provenance",
    [
        {"other_training_data": ["real labels"]},
        {"real_frames": [RealFrame(id="10_000050.bin", sha256="0").model_dump()]},
    ],
)
def test_a_tainted_checkpoint_is_refused(options, provenance):
    checkpoint_at(options["checkpoint"], **provenance)
    with pytest.raises(InputError, match="can't be submitted"):
        submit(**options)
    assert not options["out"].exists()


@pytest.mark.parametrize(
    ("changes", "cause"), [({"real": "frames"}, "skips training"), ({"poses": "pose"}, "option of challenge=apollo")]
)
def test_options_that_cannot_be_honoured_are_refused(options, changes, cause):
    with pytest.raises(InputError, match=cause):
        submit(**options | changes)


def test_real_labels_are_refused_before_training(options, tmp_path):
    (tmp_path / "set/label").mkdir(parents=True)
    (tmp_path / "set/label/900.txt").write_text("1 5 5 -1 4 2 1.5 0")
    np.save(tmp_path / "set/900.npy", cloud(0))
    experiment = DetectionExperiment.load("lumpi").replace(labelled=tmp_path / "set")
    with pytest.raises(InputError, match="synthetic data alone"):
        submit(**options | {"checkpoint": None, "experiment": experiment})


def test_a_sweep_builds_the_zip_and_sees_no_score_against_the_dummy(options, monkeypatch):
    monkeypatch.setenv(SWEEP_VARIABLE, "1")
    outcome = submit(**options)
    assert outcome.scores == json.loads(outcome.written[1].read_text()) == {"valid_submission": 1}
    assert zipfile.is_zipfile(outcome.written[0]) and "dummy" in outcome.notes[-1]


def test_a_full_disk_leaves_the_earlier_entry_and_users_files_are_kept(options, monkeypatch):
    submit(**options)
    before, write_bytes = results(options["out"]), Path.write_bytes
    for victim in before:

        def failing(path, data, victim=victim):
            write_bytes(path, data[:10] if path.name == victim else data)
            if path.name == victim:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(Path, "write_bytes", failing)
            submit(**options, seed=1)
        assert results(options["out"]) == before
    (options["out"] / "submission.zip").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        submit(**options)


def test_the_twin_is_found_from_any_folder_and_must_be_the_one_that_was_trained_on(options, monkeypatch, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(FIXTURES / "twin_v1", project / "outputs/twin")
    monkeypatch.chdir(project)
    provenance = Generator(Simulation(twin="outputs/twin")).provenance().model_dump(mode="json")
    frames = [frame | {"id": "3_000001.bin"} for frame in provenance["real_frames"]]
    twin = load_twin("outputs/twin")
    twin = replace(twin, provenance=twin.provenance.replace(real_frames=frames))
    shutil.rmtree("outputs/twin")
    save_twin(twin, "outputs/twin")
    provenance = Generator(Simulation(twin="outputs/twin")).provenance().model_dump(mode="json")
    checkpoint_at(project / "outputs/train/new.pt", **provenance)
    relative = provenance["generator"] | {"twin": "outputs/twin"}
    checkpoint_at(project / "outputs/train/old.pt", generator=relative, real_frames=frames)

    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "moved") / "outputs"
    for name in ("new.pt", "old.pt"):
        assert "Signed" in declaration_in(submit(**options | {"checkpoint": moved / "train" / name}))
    save_twin(replace(twin, rig=twin.rig.replace(variation=0.123)), moved / "twin")
    with pytest.raises(InputError, match="has changed"):
        submit(**options | {"checkpoint": moved / "train/new.pt"})
    shutil.rmtree(moved / "twin")
    with pytest.raises(InputError, match="must still be there"):
        submit(**options | {"checkpoint": moved / "train/new.pt"})


@pytest.mark.usefixtures("_quick_frames")
def test_the_demo_runs_the_shipped_detector_on_its_own_kit_and_says_so(tmp_path):
    outcome = submit(out=tmp_path)
    assert "simulated data" in outcome.notes[0]
    assert outcome.scores["AP_3d_0.5_R40_Car"] > 0.2
    assert "Not signed" in declaration_in(outcome)
    assert json.loads((tmp_path / "health.json").read_text())["ok"] and not outcome.alerts


@pytest.mark.usefixtures("_quick_frames")
def test_an_experiment_without_a_kit_is_trained_for_the_demo_and_fails_its_checks(tmp_path, capsys):
    experiment = DetectionExperiment.model_validate(TOY | {"simulation": {"site": "street"}, "densities": [0.1]})
    outcome = submit(experiment=experiment, out=tmp_path)
    record = json.loads((tmp_path / "provenance.json").read_text())
    assert "simulated data" in outcome.notes[0] and not record["shipped_checkpoints"]
    assert record["generator"] == Detector.load(tmp_path / "training").provenance.generator

    checked = json.loads((tmp_path / "health.json").read_text())
    assert (checked["format_version"], checked["ok"], checked["checks"]["coverage"]["ok"]) == (1, False, None)
    accuracy = checked["checks"]["simulated_mAP"]
    assert accuracy["value"] < accuracy["at_least"] < accuracy["shipped"]
    print_outcome(outcome)
    assert capsys.readouterr().out.startswith("Check failed: ")
    page = (tmp_path / "report.html").read_text()
    assert (
        page.index("Check failed") < page.index("This is a demo") < page.index("Train for longer", page.index("<ol>"))
    )
    assert "Training loss" in page


def test_a_long_training_is_timed_first(monkeypatch, tmp_path):
    said = []
    monkeypatch.setattr(duration.progress, "say", said.append)
    monkeypatch.setattr(duration, "_WARM_UP_STEPS", 1)
    monkeypatch.setattr(duration, "_TIMED_STEPS", 1)
    settings = TOY | {"simulation": {"site": "street"}, "densities": [0.1], "steps": 10**6}
    duration.say_duration(DetectionExperiment.model_validate(settings), tmp_path)
    hours, step_s = map(float, re.search(r"about (\S+) hours .* at (\S+) s", said[-1]).groups())
    assert hours == pytest.approx(10**6 * step_s / 3600, rel=0.06)
    assert not list(tmp_path.iterdir())


def test_another_track_needs_only_its_config(options, tmp_path):
    config = CONFIG | {"track_name": "Depot", "class_names": ["Car", "Person"], "detection_test_frame_ids": ["000500"]}
    files = {
        "forbidden_frames.txt": b"000500",
        "detection_test_frames/000500.bin": cloud(100).tobytes(),
        "reference/config.json": json.dumps(config).encode(),
        "reference/realism_reference/1.bin": cloud(101).tobytes(),
    }
    (tmp_path / "depot.zip").write_bytes(zip_bytes(files))
    outcome = submit(**options | {"kit": tmp_path / "depot.zip", "thorough": False})
    assert declaration_in(outcome) == f"{STATEMENT}\n\nSigned: A. Tester\n"
    assert list(json.loads(zipfile.ZipFile(outcome.written[0]).read("predictions.json"))) == ["000500"]
    page = (options["out"] / "report.html").read_text()
    assert "Depot" in page and "Published" not in page


def test_the_frames_are_the_same_on_any_number_of_cores_after_torch_has_run(monkeypatch):
    def frames(cores):
        monkeypatch.setattr("lidar_sim2real.processes.usable_cores", lambda: cores)
        made = entry.frames_like_the_kit(simulation, demo.demo_track(), range(5))
        return [(frame.points.tobytes(), frame.boxes.values.tobytes()) for frame in made]

    simulation = Simulation(twin=Path(__file__).parents[1] / "fixtures" / "twin_v1")
    torch.ones(500, 500) @ torch.ones(500, 500)
    alone = frames(1)
    assert frames(2) == alone and len(set(alone)) == 5


def test_frames_are_stored_like_the_tracks_own():
    v2x = Track.model_validate(CONFIG)
    plain = v2x.replace(track_name="LUMPI", class_names=["Car"])
    for track, null_share in ((plain, 0), (v2x, 0.31)):
        simulation = entry.for_track(Simulation(site="lumpi"), track)
        first, again = (frame.points for frame in entry.frames_like_the_kit(simulation, track, [0, 0]))
        assert np.array_equal(first, again)
        assert np.array_equal(crop(first, track.point_cloud_range), first)
        assert 30_000 < len(first) <= 50_000
        assert (~first.any(axis=1)).mean() == pytest.approx(null_share, abs=0.01)


def test_a_tilted_sites_frames_are_submitted_in_its_own_axes(tmp_path):
    twin = load_twin(FIXTURES / "twin_v1")
    levelling = Levelling(make_pose(pitch=0.2))
    save_twin(replace(twin, levelling=levelling), tmp_path)
    track = demo.demo_track()
    (frame,) = entry.frames_like_the_kit(Simulation(twin=tmp_path), track, [0])
    assert find_levelling(frame.points, sensor_at_origin=False).up == pytest.approx(levelling.up, abs=0.03)
