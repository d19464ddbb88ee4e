import errno
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lidar_sim2real.challenges import lumpi, lumpi_demo
from lidar_sim2real.detection.config import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import ENDPOINTS, Track
from lidar_sim2real.formats.submission import STATEMENT
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.guard.provenance import Provenance, RealFrame
from lidar_sim2real.metrics import realism
from lidar_sim2real.outcome import Outcome
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.verbs import lumpi_report, lumpi_submit
from lidar_sim2real.verbs.submit import submit

LOAD = lumpi_submit._load
BOX = [5, 5, -1, 4, 2, 1.5, 0.3]
CONFIG = {
    "track_name": "V2X-Real",
    "point_cloud_range": [-40, -40, -8, 40, 40, 2],
    "detection_test_frame_ids": ["10_000043"],
    "class_names": ["vehicle", "pedestrian", "truck"],
    "normalization": ENDPOINTS,
}


def cloud(seed):
    return np.random.default_rng(seed).uniform((-40, -40, -2), (40, 40, 1), (1201, 3)).astype("<f4")


@dataclass
class StandIn:
    """Sees one vehicle, and can't tell whether it is a Car or a Van."""

    provenance: Provenance = field(default_factory=Provenance)
    simulation: Simulation = field(default_factory=lambda: Simulation(site="lumpi", sensor="beams32"))
    classes: tuple = ("Car", "Van", "Unknown")

    def __call__(self, points):
        assert points.any(axis=1).all()
        return Boxes.of([BOX] * 3, self.classes, [0.5, 0.75, 0.25])


@pytest.fixture(autouse=True)
def detector(monkeypatch):
    """With the slow stages made small."""
    stand_in = StandIn()
    monkeypatch.setattr(lumpi_submit, "_load", lambda *_: stand_in)
    monkeypatch.setattr(lumpi, "submitted_frames", lambda _, __, seed: [cloud(seed + n) for n in range(50)])
    monkeypatch.setattr(lumpi_demo, "FRAMES", 1)
    monkeypatch.setattr(lumpi_report, "_pictures", lambda *_: [])
    monkeypatch.setattr(realism, "SAMPLE_POINTS", 300)
    monkeypatch.setattr(realism, "BANDWIDTH_POINTS", 100)
    return stand_in


@pytest.fixture
def options(tmp_path):
    files = {
        "forbidden_frames.txt": b"10_000043\n",
        "detection_test_frames/10_000043.bin": np.pad(cloud(100), ((0, 399), (0, 0))).tobytes(),
        "reference_data_dummy/config.json": json.dumps(CONFIG).encode(),
        "reference_data_dummy/detection_gt.json": b'{"10_000043": []}',
        "reference_data_dummy/realism_reference/1.bin": cloud(101).tobytes(),
    }
    (tmp_path / "kit, é=1.zip").write_bytes(zip_bytes({f"starting kit/{name}": data for name, data in files.items()}))
    return {"kit": tmp_path / "kit, é=1.zip", "signer": "A. Tester", "checkpoint": "lumpi", "out": tmp_path / "out"}


def results(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def test_an_entry_is_valid_signed_and_the_same_every_time(options, tmp_path):
    outcome = submit(**options)
    assert [path.name for path in outcome.written] == [
        "submission.zip",
        "scores.json",
        "provenance.json",
        "report.html",
    ]
    assert next(iter(outcome.scores)) == "score_realism"
    assert "realism only" in " ".join(outcome.notes)
    with zipfile.ZipFile(outcome.written[0]) as archive:
        assert archive.namelist()[2:] == [f"synthetic/{number:04d}.bin" for number in range(1, 51)]
        assert archive.read("declaration.txt").decode() == f"{STATEMENT}\n\nSigned: A. Tester\n"
        found = json.loads(archive.read("predictions.json"))
    assert found == {"10_000043": [{"box": BOX, "score": 0.75, "class": "vehicle"}]}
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


@pytest.mark.parametrize(
    "provenance",
    [
        Provenance(other_training_data=["real labels"]),
        Provenance(real_frames=[RealFrame(id="10_000050.bin", sha256="0")]),
    ],
)
def test_a_tainted_checkpoint_is_refused(options, detector, provenance):
    detector.provenance = provenance
    with pytest.raises(InputError, match="can't be submitted"):
        submit(**options)
    assert not options["out"].exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"real": "frames"}, "skips training"),
        ({"poses": "pose"}, "option of challenge=apollo"),
        (
            {"checkpoint": None, "experiment": DetectionExperiment.load("lumpi").replace(labelled="x")},
            "synthetic data alone",
        ),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, changes, cause):
    with pytest.raises(InputError, match=cause):
        submit(**options | changes)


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


def test_without_a_checkpoint_it_trains_on_a_twin_that_is_refitted_only_when_its_frames_change(
    options, monkeypatch, tmp_path
):
    fits, trainings = [], []

    def twin(*, out, **_):
        fits.append(out)
        out.mkdir(parents=True, exist_ok=True)
        (out / "twin.zip").write_text(str(len(fits)))
        return Outcome()

    monkeypatch.setattr("lidar_sim2real.verbs.twin.twin", twin)
    monkeypatch.setattr(
        "lidar_sim2real.verbs.train.train", lambda _, simulation, **__: trainings.append(simulation) or Outcome()
    )
    monkeypatch.setattr(lumpi_submit, "Generator", lambda _: SimpleNamespace(provenance=Provenance))
    (tmp_path / "real").mkdir()
    cloud(100).tofile(tmp_path / "real/3_000001.bin")
    for seed, fit_count in ((1, 1), (1, 1), (2, 2)):
        cloud(seed).tofile(tmp_path / "real/3_000002.bin")
        submit(**options | {"checkpoint": None, "real": tmp_path / "real"})
        assert len(fits) == fit_count
    simulation = trainings[-1]
    assert (simulation.twin, simulation.sensor.mount) == (options["out"] / "twin", "fixed")
    assert set(simulation.labels.classes()) == set(CONFIG["class_names"])
    assert "10_000043" in json.loads((options["out"] / "provenance.json").read_text())["left_out"]["3_000001.bin"]


def test_a_twin_that_was_fitted_again_since_training_is_refused(options, detector, monkeypatch, tmp_path):
    refitted = Provenance(real_frames=[RealFrame(id="3_000001.bin", sha256="0")])
    monkeypatch.setattr(lumpi_submit, "Generator", lambda _: SimpleNamespace(provenance=lambda: refitted))
    for twin, cause in ((tmp_path, "has changed"), (tmp_path / "gone", "must still be there")):
        detector.simulation = detector.simulation.replace(twin=twin)
        with pytest.raises(InputError, match=cause):
            submit(**options)


def test_the_demo_runs_the_shipped_detector_on_its_own_kit_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(lumpi_submit, "_load", LOAD)
    outcome = submit(out=tmp_path)
    assert "simulated data" in outcome.notes[0]
    assert outcome.scores["AP_3d_0.5_R40_Car"] > 0.2
    assert b"Not signed" in zipfile.ZipFile(tmp_path / "submission.zip").read("declaration.txt")


def test_frames_are_stored_like_the_tracks_own():
    v2x = Track.model_validate(CONFIG)
    plain = v2x.replace(track_name="LUMPI", class_names=["Car"])
    for track, null_share in ((plain, 0), (v2x, 0.31)):
        simulation = lumpi.for_track(Simulation(site="lumpi"), track)
        first, again = (frame.points for frame in lumpi.frames_like_the_kit(simulation, track, [0, 0]))
        assert np.array_equal(first, again)
        assert np.array_equal(track.crop(first), first)
        assert 30_000 < len(first) <= 50_000
        assert (~first.any(axis=1)).mean() == pytest.approx(null_share, abs=0.01)
