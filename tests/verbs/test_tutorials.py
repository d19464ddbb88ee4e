"""The tutorials' commands, read from their Markdown and run at toy size on simulated stand-ins for their inputs."""

import csv
import gc
import json
import logging
import re
import runpy
import shlex
import shutil
import sys
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from bag_files import write_bag
from scipy.spatial import KDTree

from lidar_sim2real import Detector, progress
from lidar_sim2real.challenges.urbantwin import entry, report
from lidar_sim2real.challenges.urbantwin.declaration import STATEMENT
from lidar_sim2real.cli import sweep
from lidar_sim2real.cli.main import main
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import ENDPOINTS
from lidar_sim2real.formats.lumpi import CLASSES
from lidar_sim2real.formats.predictions import read_predictions
from lidar_sim2real.geometry.points import crop
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin import fitting, tuning
from lidar_sim2real.training.checkpoint import Checkpoint

ROOT = Path(__file__).parents[2]
TOY_TRAINING = "steps=1 batch_size=1 frames_per_scene=1 repeats=1 variants=[] optimizer=sgd trainer.workers=0"
ONE_STAGE = "model.second_stage=null model.widths=[32,32,32]"


def blocks_of(tutorial, language):
    text = (ROOT / "docs/tutorials" / tutorial).read_text()
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)


def read_json(path):
    return json.loads(Path(path).read_text())


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a tutorial in this process, and gives what each of our commands printed.

    `toy` has the options that shrink a command, under a pattern that it matches.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LIDAR_SIM2REAL_PLUGINS", raising=False)
    # A process for each run of a sweep would take most of the time.
    monkeypatch.setattr(sweep._Job, "_start", lambda job, record, **_: main([job.loader.verb, f"--job={record}"]))

    def run(words, toy_options, patch):
        match words:
            case ["lidar-sim2real", *given]:
                replaced = {option.partition("=")[0] for option in toy_options}
                status = main([word for word in given if word.partition("=")[0] not in replaced] + toy_options)
                printed = capsys.readouterr()
                assert status == 0, f"{shlex.join(words)}\n{printed.err}"
                return printed.out
            case ["python", "-m", module, *arguments]:
                patch.setattr(sys, "argv", [module, *arguments])
                runpy.run_module(module, run_name="__main__")
            case ["cp", "-r", source, target]:
                shutil.copytree(ROOT / source, target)
            case ["cd", folder]:
                monkeypatch.chdir(folder)
                monkeypatch.syspath_prepend(Path.cwd())
            case ["pip", "install", _]:
                pass
            case [variable, *command]:
                patch.setenv(*variable.split("="))
                return run(command, toy_options, patch)

    def run_all(tutorial, toy):
        printed = []
        for line in "".join(blocks_of(tutorial, "sh")).splitlines():
            toy_options = [option for pattern in toy if re.search(pattern, line) for option in toy[pattern].split()]
            with monkeypatch.context() as patch:
                printed.append(run(shlex.split(line), toy_options, patch))
        return list(filter(None, printed))

    gc.freeze()  # as the real command does, since going through torch's objects again and again is slow
    yield run_all
    gc.unfreeze()
    for name in [name for name in sys.modules if name.startswith("my_detector")]:
        del sys.modules[name]
    progress.show(False)
    logger = logging.getLogger("lidar_sim2real")
    logger.handlers = []
    logger.propagate = True
    logger.setLevel(logging.NOTSET)


def write_lumpi_downloads():
    """`starting_kit` and `Measurement4`, of a small site with one sensor. The first two frames are the kit's too."""
    beams = [{"first_deg": -35, "last_deg": 0, "count": 24}]
    lidar = {"elevations_deg": beams, "steps_per_turn": 500, "position_m": [8, 9, 2]}
    rig = {"mount": "fixed", "ground_z_m": -2, "tilt_deg": 0, "variation": 0, "lidars": [lidar]}
    Path("pole.yaml").write_text(json.dumps(rig))
    bounds_m = (-16, -16, -5, 16, 16, 5)
    simulation = Simulation(site="lumpi", sensor=rig, seed=1)
    scene = Generator(simulation.replace(site=simulation.site.replace(bounds_m=bounds_m))).scene(0)
    scans = (scene.scan(scene.snapshot()) for _ in range(100))
    frames = list(islice((frame for frame in scans if len(frame.boxes)), 14))
    clouds = [frame.points[:, :3].astype("<f4") for frame in frames]

    Path("Measurement4/lidar").mkdir(parents=True)
    lines = ["time,id,x,y,w,h,score,class,visibility,x,y,z,l,w,h,heading"]
    for number, frame in enumerate(frames):
        np.save(f"Measurement4/lidar/{number:06d}.npy", clouds[number])
        for row, (name, box) in enumerate(zip(frame.boxes.names, frame.boxes.values, strict=True)):
            lines.append(f"{number / 10},{row},0,0,0,0,1,{CLASSES.index(name)},1,{','.join(map(str, box))},")
    Path("Measurement4/Label.csv").write_text("\n".join(lines))

    config = {
        "track_name": "LUMPI",
        "point_cloud_range": bounds_m,
        "detection_test_frame_ids": ["007000"],
        "class_names": list(CLASSES),
        "normalization": ENDPOINTS,
    }
    files = {
        "forbidden_frames.txt": b"007000",
        "detection_test_frames/007000.bin": clouds[0].tobytes(),
        "reference_data_dummy/config.json": json.dumps(config).encode(),
        "reference_data_dummy/realism_reference/1.bin": clouds[1].tobytes(),
    }
    Path("kit.zip").write_bytes(zip_bytes(files))
    shutil.unpack_archive("kit.zip", "starting_kit")
    return clouds[1]


@pytest.mark.usefixtures("quick_checks")
def test_entering_lumpi(follow, monkeypatch):
    simulate_frames = entry.submitted_frames
    monkeypatch.setattr(entry, "FRAME_COUNT", 1)
    monkeypatch.setattr(entry, "_RAYS_PER_FRAME", 12_000)
    monkeypatch.setattr(entry, "POINTS_PER_FRAME", 2_000)
    monkeypatch.setattr(fitting, "_SCENE_CORRECTIONS", 1)
    monkeypatch.setattr(tuning, "_SCENES", 1)
    monkeypatch.setattr(tuning, "_DENSITY_SCENES", 1)
    monkeypatch.setattr(entry, "submitted_frames", lambda *arguments: simulate_frames(*arguments) * 50)
    monkeypatch.setattr(report, "_pictures", lambda *_: [])
    real_points = write_lumpi_downloads()
    training = f"{TOY_TRAINING} simulation.sensor=pole.yaml densities=[1] validation.frames=0 {ONE_STAGE}"
    toy = {" twin ": "sensor=pole.yaml", " submit ": "thorough=false", " train | submit .* real=": training}
    trial, _, first, fitted, _, fused = follow("lumpi.md", toy)

    assert "is not signed" in trial
    assert "already fitted" in first and "already trained" not in first and first.startswith("Check failed")
    assert "already trained" in fitted and "validation_mAP_with_defaults" in fitted and "validation_mAP" in fused
    for folder in ("entry", "fused"):
        with zipfile.ZipFile(f"outputs/{folder}/submission.zip") as archive:
            assert archive.read("declaration.txt").decode() == f"{STATEMENT}\n\nSigned: Your Name\n"
            submitted = np.frombuffer(archive.read("synthetic/0001.bin"), "<f4").reshape(-1, 3)
        assert np.median(KDTree(real_points).query(submitted)[0]) < 0.1

    assert list(read_json("outputs/entry/provenance.json")["left_out"]) == ["000000.npy", "000001.npy"]
    coverage = read_json("outputs/entry/health.json")["checks"]["coverage"]
    assert coverage["ok"] is False and coverage["shipped"] > 0.5
    data_use = Path("outputs/entry/data_use.md").read_text()
    assert "(12 frames, from `Measurement4/000002.npy` to" in data_use and "2 were recognised as forbidden" in data_use
    assert Detector.load("outputs/entry/training").simulation.twin == Path("outputs/entry/twin").resolve()


def test_plugging_in_a_model(follow, capsys):
    training = f"{TOY_TRAINING} densities=[0.1] validation.frames=1 labelled_share=1 seed=0 {ONE_STAGE}"
    follow("own-model.md", {" train ": training})
    for block in blocks_of("own-model.md", "python|yaml"):
        path, excerpt = block.removeprefix("# ").split("\n", 1)
        assert excerpt in Path(path).read_text()

    checkpoint = Checkpoint.load("outputs/mine")
    model = checkpoint.model["model"]
    assert model["head"] == {
        "_target_": "my_detector.head.CarAnchorHead",
        "anchor_m": [3.9, 1.6, 1.56],
        "prior_logit": -2,
    }
    assert "jitter" in checkpoint.experiment["augmentations"]
    assert {frame.use for frame in checkpoint.provenance.real_frames} == {"training"}
    rows = list(csv.DictReader(Path("outputs/blocks/sweep.csv").read_text().splitlines()))
    sizes = {row["model.backbone.blocks"]: len(Checkpoint.load(row["folder"]).weights) for row in rows}
    assert sizes["1"] < len(checkpoint.weights) < sizes["3"]

    assert len(read_predictions(Path("outputs/detect/predictions.json"))["0"])
    assert main(["detect", "checkpoint=outputs/mine", "frames=data"]) == 1
    assert "LIDAR_SIM2REAL_PLUGINS=my_detector" in capsys.readouterr().err


def test_labelling_a_recording_and_fine_tuning(follow):
    simulation = Simulation(site="street", sensor="kitti", labels="physical", seed=1)
    clouds = [frame.points for frame in Generator(simulation).sequence(0, 6, density=0.5)]
    clouds = [crop(points, (-20, -20, -5, 20, 20, 5)) for points in clouds]
    write_bag(Path("drive.bag"), clouds, [1_700_000_000 * 10**9 + step * 10**8 for step in range(len(clouds))])
    Path("next_drive.bag").symlink_to("drive.bag")
    for exported in ("corrected.zip", "held_out.zip"):
        Path(exported).symlink_to("for_cvat.zip")
    training = f"{TOY_TRAINING} densities=[0.1] validation.frames=0 validation.reference_frames=1 labelled_share=1"
    follow("own-recording.md", {" view | validate | calibrate ": "count=2", " train ": training})

    assert list(Path("outputs/view").glob("*.gif"))
    for folder in ("before", "calibrated", "mine/validation"):
        assert read_json(f"outputs/{folder}/scores.json")["AP_vehicle"] > 0.5
    assert {frame.use for frame in Checkpoint.load("outputs/mine").provenance.real_frames} >= {"training"}
    assert "Car" in Path("next_labels/road_users.csv").read_text()
