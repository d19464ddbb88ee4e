"""The parts of the published detectors, each against a plain reading of its paper."""

import itertools
import math

import numpy as np
import pytest
import torch

from lidar_sim2real import Boxes, InputError
from lidar_sim2real.detection.anchors import Anchor, AnchorCoder, AnchorHead, AnchorLoss, IouThresholds, MaxIouAssigner
from lidar_sim2real.detection.batch import Batch
from lidar_sim2real.detection.config import NetworkSpec, by_class
from lidar_sim2real.detection.encoders import MeanVoxelEncoder, PillarFeatureNet
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.detection.heat_maps import CentreCoder, HeatMapAssigner, HeatMapHead, HeatMapLoss
from lidar_sim2real.detection.network import Network
from lidar_sim2real.detection.postprocessing import PlainNms
from lidar_sim2real.detection.structures import BACKGROUND, Labels, Predictions
from lidar_sim2real.geometry.boxes import wrap_angle
from lidar_sim2real.geometry.iou import iou_matrix
from lidar_sim2real.sparse.tensor import SparseTensor

KINDS = {"Car": "car", "Pedestrian": "person"}
SIZES = [(3.9, 1.6, 1.56), (0.8, 0.6, 1.73)]
THRESHOLDS = [(0.6, 0.45), (0.5, 0.35)]
STRIDE_M = 0.4
SIDE = 20


def random_labels(rng, frames):
    count = len(frames)
    classes = rng.integers(2, size=count)
    sizes = np.array(SIZES)[classes] * rng.uniform(0.7, 1.4, (count, 3))
    centres = rng.uniform((0, 0, -2), (SIDE * STRIDE_M, SIDE * STRIDE_M, 0), (count, 3))
    boxes = np.column_stack([centres, sizes, rng.uniform(-np.pi, np.pi, count)])
    return Labels(*map(torch.as_tensor, (boxes, classes, frames)))


def predicted(head, frame_count=1):
    features = SparseTensor.from_dense(torch.randn(frame_count, 4, SIDE, SIDE))
    return head(features, torch.nn.functional.pad((features.coordinates[:, 1:].double() + 0.5) * STRIDE_M, (0, 1)))


def anchor_parts():
    torch.manual_seed(0)
    anchors = {kind: Anchor(size_m=size, bottom_m=-1.7) for kind, size in zip(KINDS.values(), SIZES, strict=True)}
    thresholds = {name: IouThresholds(positive=p, negative=n) for name, (p, n) in zip(KINDS, THRESHOLDS, strict=True)}
    return AnchorHead(4, KINDS, AnchorCoder(), anchors), MaxIouAssigner(KINDS, thresholds)


def heat_map_parts():
    torch.manual_seed(0)
    return HeatMapHead(4, tuple(KINDS), CentreCoder(STRIDE_M), width=4), HeatMapAssigner(STRIDE_M)


def snapped(boxes):
    return np.column_stack([boxes[:, :6], np.round(boxes[:, 6] / (np.pi / 2)) * np.pi / 2])


@pytest.mark.parametrize("seed", range(4))
def test_anchors_are_assigned_as_a_plain_loop_assigns_them(seed):
    head, assigner = anchor_parts()
    predictions = predicted(head, frame_count=3)
    labels = random_labels(np.random.default_rng(seed), [0] * 8 + [2] * 3)
    targets = assigner(predictions, labels)

    ious = iou_matrix(predictions.references.numpy(), snapped(labels.boxes.numpy()), bev=True)
    ious *= (predictions.reference_classes[:, None] == labels.classes).numpy()
    ious *= (predictions.frames[:, None] == labels.frames).numpy()
    is_best = (ious > 0) & np.isclose(ious, ious.max(axis=0), rtol=0, atol=1e-9)
    matches, weights = [], []
    for own, best, anchor_class in zip(ious, is_best, predictions.reference_classes.tolist(), strict=True):
        positive, negative = THRESHOLDS[anchor_class]
        is_positive = own.max() >= positive or best.any()
        matches.append(own.argmax() if is_positive else BACKGROUND)
        weights.append(is_positive or own.max() < negative)
    assert targets.matches.tolist() == matches
    assert targets.weights.tolist() == weights and not all(weights)


@pytest.mark.parametrize("coder", [AnchorCoder(), AnchorCoder(0), CentreCoder(STRIDE_M)])
def test_a_code_gives_its_box_back(coder):
    rng = np.random.default_rng(0)
    boxes, references = (random_labels(rng, [0] * 300).boxes for _ in range(2))
    errors = (coder.decode(coder.encode(boxes, references), references) - boxes).numpy()
    errors[:, 6] = wrap_angle(errors[:, 6])
    assert np.abs(errors).max() < 1e-9


def test_the_residuals_are_voxelnets_and_the_bins_alone_tell_front_from_back():
    coder = AnchorCoder()
    degrees = torch.tensor([0, 44, 46, 90, 180, -136, -134, -90], dtype=torch.float64)
    anchors = torch.tensor([[1, 1, 1, 4, 3, 2, math.pi / 2]], dtype=torch.float64).repeat(8, 1)
    boxes = torch.column_stack([torch.tensor([[6, -9, 2, 4 * math.e, 3, 2]]).repeat(8, 1), degrees.deg2rad()])
    codes = coder.encode(boxes, anchors)
    assert codes[0, :7].tolist() == pytest.approx([1, -2, 0.5, 1, 0, 0, -math.pi / 2])
    assert codes[:, coder.DIRECTION].argmax(dim=1).tolist() == [1, 1, 0, 0, 0, 0, 1, 1]
    codes[:, coder.TURN] += math.pi
    assert (coder.decode(codes, anchors) - boxes)[:, 6].cos().tolist() == pytest.approx([1] * 8)
    codes[:, coder.DIRECTION] *= -1
    assert (coder.decode(codes, anchors) - boxes)[:, 6].cos().tolist() == pytest.approx([-1] * 8)


def test_the_anchor_loss_is_seconds():
    head, assigner = anchor_parts()
    with torch.no_grad():
        predictions = predicted(head, frame_count=3)
    targets = assigner(predictions, random_labels(np.random.default_rng(0), [0] * 5 + [1]))
    expected = np.zeros(3)
    counts = np.bincount(predictions.frames[targets.positives], minlength=3).clip(1)
    chances = predictions.class_logits.double().sigmoid().tolist()
    for row in targets.weights.nonzero()[:, 0].tolist():
        terms = np.zeros(3)
        label = targets.batch_labels[targets.matches[row : row + 1]] if targets.matches[row] >= 0 else None
        for index, p in enumerate(chances[row]):
            is_wanted = label is not None and label.classes.item() == index
            terms[0] -= 0.25 * (1 - p) ** 2 * math.log(p) if is_wanted else 0.75 * p**2 * math.log(1 - p)
        if label is not None:
            code = predictions.box_codes[row]
            wanted = head.coder.encode(label.boxes, predictions.references[row : row + 1])[0]
            errors = np.abs([*(code - wanted)[:6], math.sin(code[6] - wanted[6])])
            terms[1] = 2 * np.where(errors < 1 / 9, 4.5 * errors**2, errors - 1 / 18).sum()
            terms[2] = -0.2 * code[7:].log_softmax(0)[wanted[7:].argmax()]
        expected += terms / counts[predictions.frames[row]] / 3
    assert [loss.item() for loss in AnchorLoss()(predictions, targets).values()] == pytest.approx(expected, rel=1e-4)


def cornernets_radius(height, width, overlap=0.1):
    quadratics = [
        (1, height + width, width * height * (1 - overlap) / (1 + overlap)),
        (4, 2 * (height + width), (1 - overlap) * width * height),
        (4 * overlap, -2 * overlap * (height + width), (overlap - 1) * width * height),
    ]
    return min((b + math.sqrt(b * b - 4 * a * c)) / 2 for a, b, c in quadratics)


@pytest.mark.parametrize("seed", range(3))
def test_heat_maps_and_their_loss_are_centerpoints(seed):
    head, assigner = heat_map_parts()
    with torch.no_grad():
        predictions = predicted(head, frame_count=2)
    labels = random_labels(np.random.default_rng(seed), [0, 0, 0, 1, 1])
    labels.boxes[0, :5] = torch.tensor([2.0, 4.0, -1, 12, 2.5])  # a wide Gaussian, from the very corner of a cell
    targets = assigner(predictions, labels)

    heat = np.zeros((2, SIDE, SIDE, 2))
    matches = np.full(heat.shape, BACKGROUND)
    for row, (box, index, frame) in enumerate(zip(*(each.tolist() for each in vars(labels).values()), strict=True)):
        radius = max(int(cornernets_radius(box[3] / STRIDE_M, box[4] / STRIDE_M)), 2)
        i, j = int(box[0] / STRIDE_M), int(box[1] / STRIDE_M)
        matches[frame, i, j, index] = row
        for u, v in itertools.product(range(SIDE), repeat=2):
            if max(abs(u - i), abs(v - j)) <= radius:
                gaussian = math.exp(-((u - i) ** 2 + (v - j) ** 2) / (2 * ((2 * radius + 1) / 6) ** 2))
                heat[frame, u, v, index] = max(heat[frame, u, v, index], gaussian)
    heat = heat.ravel()
    assert targets.matches.tolist() == matches.ravel().tolist()
    np.testing.assert_allclose(targets.weights, np.where(heat == 1, 1, (1 - heat) ** 4), atol=1e-6)

    p = predictions.quality_logits.double().sigmoid().numpy()
    focal = np.where(heat == 1, (1 - p) ** 2 * np.log(p), (1 - heat) ** 4 * p**2 * np.log(1 - p))
    assert HeatMapLoss()(predictions, targets)["heat"].item() == pytest.approx(-focal.sum() / 5, rel=1e-4)


@pytest.mark.parametrize(("by_own_class", "names"), [(False, ["Car"]), (True, ["Car", "Pedestrian"])])
def test_suppression_is_across_classes_or_within_each(by_own_class, names):
    references = torch.tensor([[x, 0, 0, 2, 2, 2, 0] for x in (0, 0.5, 1, 9)], dtype=torch.float64)
    logits = torch.tensor([[0.9, 0.5], [0.8, 0.1], [0.2, 0.7], [0.09, 0.01]]).logit()
    coder = AnchorCoder()
    rows = torch.arange(4)
    codes = coder.encode(references, references).float()
    predictions = Predictions(references, logits.amax(dim=1), codes, logits, rows * 0, rows, coder)
    nms = PlainNms(KINDS, by_class=by_own_class)
    boxes = nms.finish([nms.propose(predictions)] * 2)
    assert boxes.names.tolist() == names and boxes.scores == pytest.approx([0.9, 0.7][: len(names)])


def test_a_cell_keeps_its_first_points():
    points = np.random.default_rng(0).uniform(0, 1, (200, 3)).astype(np.float32)
    cells, means = MeanVoxelEncoder(0.25, floor_m=0, span_m=1, layers=2, max_points=5).voxelise(points, None, (0, 0))
    for cell, mean in zip(cells, means, strict=True):
        own = points[(points // (0.25, 0.25, 0.5) == cell).all(axis=1)]
        assert mean[2] == pytest.approx(own[:5, 2].mean())
    cells, _ = PillarFeatureNet(0.5, floor_m=0, max_points=32).voxelise(points, None, np.zeros(2))
    assert np.unique(cells, axis=0, return_counts=True)[1].tolist() == [32] * 4


def test_a_setting_is_found_by_class_before_kind_and_a_slip_is_named():
    assert by_class({"car": 1, "Car": 2, "person": 3, "bus": 4}, KINDS, "it") == [2, 3]
    with pytest.raises(InputError, match="nothing for the class Pedestrian"):
        by_class({"car": 1}, KINDS, "it")
    with pytest.raises(InputError, match="Pedestrain"):
        by_class({"car": 1, "person": 1, "Pedestrain": 2}, KINDS, "it")


def network_of(experiment, **changes):
    torch.manual_seed(0)
    return Network(NetworkSpec.of(experiment.model.replace(**changes), experiment.simulation))


@pytest.mark.parametrize(
    ("name", "weights", "grid"), [("pointpillars", 4_834_888, (432, 496)), ("second", 5_325_576, (1408, 1600, 40))]
)
def test_the_networks_have_openpcdets_weights_and_grid(name, weights, grid):
    network = network_of(DetectionExperiment.load(f"{name}_kitti"))
    assert sum(weight.numel() for weight in network.parameters()) == weights
    x_min, y_min, x_max, y_max = network.spec.model.area_m
    points = np.array(
        [[x_min, y_min + 1e-4, -1, 0], [x_max - 1e-4, y_max - 1e-4, -1, 0], [-1, 0, -1, 0], [9, 0, 1.1, 0]]
    )
    labels = Boxes.of([[x, 0, -1, 4, 2, 2, 0] for x in (-1, 1, 71)], ["Car"] * 3)
    frame = network.preprocessor()(points, labels)
    assert frame.shape == grid and frame.boxes[:, 0].tolist() == [1]
    assert frame.cells[:, :2].tolist() == [[0, 0], [grid[0] - 1, grid[1] - 1]]


def two_objects(rng):
    """A car with a low bonnet and a person, on a road."""
    boxes = Boxes.of([[3.1, 1.7, -0.95, 4.1, 1.7, 1.5, 0], [6.2, -2.9, -0.8, 0.8, 0.6, 1.8, 0]], list(KINDS))
    boxes.values[:, :2] += rng.uniform(-0.5, 0.5, (2, 2))
    boxes.values[0, 6] = rng.uniform(-np.pi, np.pi)
    parts = [rng.uniform((0, -5, -1.71), (10, 5, -1.7), (100, 3))]
    for box in boxes.values:
        inside = rng.uniform(-0.5, 0.5, (150, 3))
        x, y, z = (inside[inside[:, 0] + inside[:, 2] < 0.3] * box[3:6]).T
        cos, sin = np.cos(box[6]), np.sin(box[6])
        parts.append(np.column_stack([x * cos - y * sin, x * sin + y * cos, z]) + box[:3])
    return np.vstack(parts), boxes


@pytest.mark.parametrize("name", ["pointpillars", "second", "centerpoint"])
def test_the_published_optimiser_fits_two_frames(name):
    experiment = DetectionExperiment.load(f"baseline_{name}")
    network = network_of(experiment, area_m=(0, -5.12, 10.24, 5.12))
    rng = np.random.default_rng(0)
    frames = [two_objects(rng) for _ in range(2)]
    batch = Batch([network.preprocessor()(*frame) for frame in frames])
    steps = 90 if name == "centerpoint" else 60  # a centre's neighbours are barely penalised, and take longer to cool
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps, pct_start=0.4, div_factor=10)
    for _ in range(steps):
        optimizer.zero_grad()
        sum(network.losses(batch).values()).backward()
        optimizer.step()
        schedule.step()
    for found, (_, labels) in zip(network.predict(batch), frames, strict=True):  # with the batch's own statistics
        found = found[np.argsort(found.names[:2])]
        assert found.names.tolist() == labels.names.tolist()
        assert iou_matrix(found.values, labels.values).diagonal().min() > 0.7
        assert np.cos(found.values[:, 6] - labels.values[:, 6]).min() > 0.9
