"""Configs, and the networks that are built from them."""

import inspect

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from lidar_sim2real import Boxes, InputError
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.coders import ResidualCoder
from lidar_sim2real.detection.config import Model, NetworkSpec
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.postprocessing import BoxVoting
from lidar_sim2real.detection.structures import Candidates, Predictions
from lidar_sim2real.detection.views import View
from lidar_sim2real.parts import Part
from lidar_sim2real.settings import CONFIGS
from lidar_sim2real.settings.yaml_files import read_yaml
from lidar_sim2real.simulation.config import Rig, Simulation

FORMAT_1 = {
    "sparse_unet": {"backbone": "sparse_unet"},
    "second": {"backbone": "second", "cell_m": 0.1, "widths": [16, 32, 64], "refiner_widths": None, "reach_m": 51.2},
    "pointpillars": {"backbone": "pointpillars", "widths": [64, 128, 256], "refiner_widths": None, "reach_m": 51.2},
}


def network(model, **changes):
    torch.manual_seed(0)
    model = Model.load(model).replace(sensor_at_origin=True, **changes)
    return Network(NetworkSpec(model=model, classes=("Car",), kinds=("car",)))


def car_on_a_road(intensity=0.5):
    rng = np.random.default_rng(0)
    road = rng.uniform((-3, -3, -1.7), (3, 3, -1.69), (800, 3))
    car = rng.uniform((0, 1, -1.4), (3, 2.6, -0.2), (300, 3))
    intensities = np.repeat([0.3, intensity], [len(road), len(car)])  # normalisation would remove a uniform one
    points = np.column_stack([np.vstack([road, car]), intensities])
    return points, Boxes.of([1.5, 1.8, -0.95, 3, 1.6, 1.5, 0], ["Car"])


@pytest.fixture(scope="module")
def presets():
    return {name: Model.load(name) for name in FORMAT_1}


@pytest.mark.parametrize(
    ("name", "weights", "spread"), [("pointpillars", 4_832_524, 0.00981614), ("second", 5_157_532, 0.00841686)]
)
def test_a_baseline_that_was_stored_with_a_centre_head_predicts_what_it_always_did(name, weights, spread):
    model = network(FORMAT_1[name])
    _, predictions = model(Batch([model.preprocessor()(car_on_a_road()[0])]))
    assert sum(weight.numel() for weight in model.parameters()) == weights
    assert predictions.quality_logits.double().std().item() == pytest.approx(spread, rel=1e-3)


def test_a_model_file_of_format_1_builds_the_network_that_it_always_did(presets):
    loss = {"iou_weight": 0.0, "quality_offset": -0.5, "quality_slope": 2.0}  # the preset has moved on
    second_stage = {"sight_lines": False, "repeat_weight": 1.0, "min_repeat_quality": 0.02, "loss": loss}
    second_stage |= {"trusted_quality": 0.35, "mirror_repeats": False, "jittered_share": 0.34}
    post_processing = {"faint_quality": 0.0, "faint_share": 0.0, "score_curve": [[0, 0], [1, 1]]}
    earlier = {"second_stage": second_stage, "post_processing": post_processing}
    preset = presets["sparse_unet"].replace(cautious_ground=False).model_dump(mode="json")
    preset = OmegaConf.to_container(OmegaConf.merge(preset, earlier))
    kin = presets["sparse_unet"].post_processing.root["confusable_classes"]
    assert network(FORMAT_1["sparse_unet"] | {"kin": kin}).stored_spec() == network(preset).stored_spec()


def test_overrides_in_one_style_apply_to_a_model_in_the_other(presets):
    old_file = Model.load(FORMAT_1["second"] | {"kin": [["Car", "Van"]], "loss": {"box": {"beta": 0.5}}})
    assert old_file.loss.root["box"]["beta"] == 0.5 and old_file.loss.root["quality_slope"] == 0
    assert old_file.post_processing.root["confusable_classes"] == [["Car", "Van"]]
    old_keys = {"backbone": "second", "refiner_widths": None, "second_class": True}
    new_file = Model.load(presets["sparse_unet"].model_dump() | old_keys)
    assert (new_file.encoder.target, new_file.second_stage) == (presets["second"].encoder.target, None)
    assert new_file.post_processing.root == presets["sparse_unet"].post_processing.root | {"multi_label": True}


def test_the_configs_of_parts_list_all_their_settings():
    supplied = {*Model.model_fields, "in_channels", "in_layers", "stride_m", "classes", "class_kinds"}
    for path in (CONFIGS / "model").glob("*/*.yaml"):
        if "_target_" in (config := read_yaml(path)):
            assert set(inspect.signature(Part(config).locate()).parameters) - supplied <= set(config), path


@pytest.mark.parametrize("name", FORMAT_1)
def test_every_weight_learns_from_intensity_and_an_empty_frame_does_no_harm(name, presets):
    model = network(presets[name], extra_channels=1, widths=(8, 8, 8))
    prepare = model.preprocessor()
    empty = prepare(np.empty((0, 4)))
    dark, bright = (model.losses(Batch([prepare(*car_on_a_road(level)), empty])) for level in (0, 1))
    sum(bright.values()).backward()
    assert dark["box"] != bright["box"]
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())
    assert sum(model.losses(Batch([empty])).values()).isfinite()


def test_a_batch_gives_each_frame_the_boxes_that_it_gets_alone(presets):
    model = network(presets["sparse_unet"], widths=(8, 8, 8)).eval()
    points, _ = car_on_a_road()
    frames = [model.preprocessor()(each) for each in (points, points[:0], points * (-2, 1, 1, 1))]
    together = model.predict(Batch(frames))
    assert len(together[0]) and not len(together[1])
    for frame, boxes in zip(frames, together, strict=True):
        np.testing.assert_allclose(model.predict(Batch([frame]))[0].values, boxes.values, atol=1e-4)


def test_under_autocast_losses_stay_float32(presets):
    model = network(presets["sparse_unet"], widths=(8, 8, 8))
    batch = Batch([model.preprocessor()(*car_on_a_road())])
    with torch.autocast("cpu", torch.bfloat16):
        assert model(batch)[0].features.dtype == torch.bfloat16
        assert {loss.dtype for loss in model.losses(batch).values()} == {torch.float32}


@pytest.mark.parametrize(
    ("site", "other_rig", "given", "expected"),
    [
        ("street", "random", None, True),
        ("lumpi", "random_roadside", None, False),
        ("street", "random_roadside", None, False),
        ("lumpi", "lumpi", True, True),
    ],
)
def test_the_sensor_is_at_the_origin_only_if_the_training_rigs_have_it_there(site, other_rig, given, expected, presets):
    model = presets["second"].replace(sensor_at_origin=given)
    assert NetworkSpec.of(model, Simulation(site=site), [Rig.load(other_rig)]).model.sensor_at_origin is expected


@pytest.mark.parametrize(
    ("role", "change", "message"),
    [
        ("loss", {"box_wieght": 2}, "box_wieght.*It takes box_weight"),
        ("loss", {"box_weight": -1}, "box_weight=-1.*greater than or equal to 0"),
        ("head", {"_target_": "no_such_package.Head"}, "no_such_package.Head' can't be imported"),
        ("encoder", {"cell_m": 0.05}, "model.encoder.cell_m can't differ"),
        ("head", {"_target_": "torch.nn.Identity"}, "must be a subclass of .*heads.Head"),
        ("backbone", {"_target_": "lidar_sim2real.detection.dense_backbones.Second"}, "voxels"),
    ],
)
def test_a_part_that_cannot_work_is_named(role, change, message, presets):
    model = presets["sparse_unet"]
    with pytest.raises(InputError, match=message):
        network(model, **{role: getattr(model, role).root | change})


def test_detection_takes_faint_proposals_only_to_fill_up():
    qualities = torch.tensor([0.9, 0.5, 0.2, 0.1, 0.09, 0.08])
    references = torch.tensor([[10.0 * row, 0, 0, 2, 2, 2, 0] for row in range(6)], dtype=torch.float64)
    coder = ResidualCoder()
    rows = torch.arange(6)
    codes = coder.encode(references, references).float()
    predictions = Predictions(references, qualities.logit(), codes, torch.zeros(6, 1), rows * 0, rows, coder)

    def count(max_with_faint, limit=None):
        voting = BoxVoting({"Car": "car"}, False, faint_quality=0.12, max_with_faint=max_with_faint)
        return len(voting.propose(predictions, limit).boxes)

    assert [count(0), count(4), count(100), count(0, limit=5)] == [3, 4, 6, 5]


def test_a_mirrored_pass_sees_what_a_plain_one_sees_of_the_mirrored_frame():
    net = network("sparse_unet").eval()
    torch.nn.init.normal_(net.second_stage.sight_projection.weight, std=0.1)
    torch.nn.init.normal_(net.second_stage.output.weight, std=0.1)
    points, _ = car_on_a_road()
    points[:800, 2] = -1.7  # so that both frames have the same ground
    box = np.array([[1.4, 1.7, -0.9, 3.2, 1.5, 1.4, 0.2]])

    @torch.inference_mode()
    def codes(view, mirrored):
        batch = Batch([net.preprocessor()(view.points(points))]).to("cpu")
        features, _ = net(batch)
        blank = features.with_features(torch.zeros_like(features.features))
        proposal = Candidates(view.boxes(box), np.ones(1), np.ones((1, 1)), np.zeros(1, np.int64))
        return net.second_stage(batch, blank, [proposal], mirrored).box_codes

    assert torch.allclose(codes(View(), True), codes(View(mirror=True), False), atol=2e-3)
    assert not torch.allclose(codes(View(), True), codes(View(), False), atol=2e-2)


def test_a_short_fine_tuning_has_a_lower_rate_unless_one_is_given():
    short = DetectionExperiment.load("street").replace(steps=1000)
    assert short.peak_learning_rate == short.replace(start_from="street", steps=50_000).peak_learning_rate == 0.004
    assert short.replace(start_from="street").stored_settings()["learning_rate"] == 0.001
    assert short.replace(start_from="street", learning_rate=0.003).peak_learning_rate == 0.003
