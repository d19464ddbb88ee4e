"""Box coding, IoU, targets, losses and post-processing, on cases that can be worked out by hand."""

import math

import numpy as np
import pytest
import torch

from lidar_sim2real.detection.assigners import CentreAssigner, FootprintAssigner, IouAssigner
from lidar_sim2real.detection.coders import ResidualCoder
from lidar_sim2real.detection.iou import box_iou, iou_matrix
from lidar_sim2real.detection.losses import DetectionLoss, RelativeBoxLoss, quality_focal_loss
from lidar_sim2real.detection.postprocessing import BoxVoting
from lidar_sim2real.detection.structures import Candidates, Labels, Predictions, Targets
from lidar_sim2real.errors import InputError
from lidar_sim2real.geometry import iou as host_iou

CODER = ResidualCoder()


def random_boxes(seed):
    low, high = (-3, -3, -1, 0.3, 0.3, 0.3, -3.1), (3, 3, 1, 12, 3, 3, 3.1)
    return torch.from_numpy(np.random.default_rng(seed).uniform(low, high, (100, 7)))


def cars(*xs, y=0, length=4, width=2, heading=0):
    return torch.tensor([[x, y, 0, length, width, 1.5, heading] for x in xs], dtype=torch.float64)


def predictions(references, boxes=None, frames=None, logits=0.0):
    count = len(references)
    codes = CODER.encode(references if boxes is None else boxes, references).float().requires_grad_()
    frames = torch.tensor(frames or [0] * count)
    qualities = torch.zeros(count) + torch.tensor(logits)
    return Predictions(references, qualities, codes, torch.zeros(count, 2), frames, torch.arange(count), CODER)


def labels(boxes, frames=None):
    return Labels(boxes, torch.zeros(len(boxes), dtype=torch.long), torch.tensor(frames or [0] * len(boxes)))


def test_boxes_survive_coding():
    boxes, references = random_boxes(0), random_boxes(1)
    torch.testing.assert_close(CODER.decode(CODER.encode(boxes, references), references), boxes)


@pytest.mark.parametrize("bev", [False, True])
def test_iou_in_torch_is_exact_even_where_edges_coincide(bev):
    aligned = [cars(0, 1, 4), cars(0, y=2), cars(0, heading=math.pi / 2), cars(0, 1, length=2), cars(0, heading=1e-7)]
    boxes = torch.cat([random_boxes(2), *aligned])
    expected = host_iou.iou_matrix(boxes.numpy(), boxes.numpy(), bev=bev)
    np.testing.assert_allclose(iou_matrix(boxes.float(), boxes.float(), bev=bev), expected, atol=1e-5)


def test_iou_has_the_right_gradient():
    boxes = random_boxes(3)[:8].requires_grad_()
    assert torch.autograd.gradcheck(lambda first: box_iou(first, random_boxes(4)[:8]), boxes)


def test_a_site_belongs_to_the_footprint_it_is_deepest_in_within_its_own_frame():
    sites = predictions(cars(0.5, 1.9, 4, 5.1, 5.3, 0.5, 0.5), frames=[0, 0, 0, 0, 0, 1, 2])
    targets = FootprintAssigner(stride_m=0.4, balance=1)(sites, labels(cars(0, 3, 0), frames=[0, 0, 2]))
    assert targets.matches.tolist() == [0, 1, 1, 1, -1, -1, 2]
    assert targets.positives.tolist() == [0, 1, 2, 3, 6]
    assert targets.labels.boxes[:, 0].tolist() == [0, 3, 3, 3, 0]
    np.testing.assert_allclose(targets.weights, [2, 2 / 3, 2 / 3, 2 / 3, 1, 1, 2], rtol=1e-6)


def test_a_footprint_turns_with_its_label():
    sites = predictions(torch.cat([cars(1.2, y=1.2), cars(1.2, y=-1.2)]))
    assert FootprintAssigner(0.1)(sites, labels(cars(0, heading=math.pi / 4))).positives.tolist() == [0]


def test_only_the_centre_is_positive_and_its_neighbours_count_less():
    targets = CentreAssigner(stride_m=1)(predictions(cars(0, 1, 2, 9)), labels(cars(0.2, 30)))
    assert targets.matches.tolist() == [0, -1, -1, -1]
    negatives = [(1 - math.exp(-(distance**2) / (2 * 0.8**2))) ** 4 for distance in (0.8, 1.8, 8.8)]
    np.testing.assert_allclose(targets.weights, [1, *negatives], rtol=1e-5)


def test_a_proposal_matches_the_label_that_it_overlaps_most():
    targets = IouAssigner(min_iou=0.2)(predictions(cars(-2.6, -2.7, 2)), labels(cars(0, 3)))
    assert targets.matches.tolist() == [0, -1, 1]


def test_the_focal_loss_vanishes_at_its_target():
    logits, targets = torch.tensor([0.0, 0, math.log(3)]), torch.tensor([1, 0.5, 0])
    np.testing.assert_allclose(
        quality_focal_loss(logits, targets, 2), [math.log(2) / 4, 0, math.log(4) * 9 / 16], atol=1e-6
    )
    np.testing.assert_allclose(quality_focal_loss(logits, targets, 0), np.log([2, 2, 4]), rtol=1e-6)


def test_a_box_loses_by_its_error_as_a_share_of_the_label():
    def loss(box, label):
        return RelativeBoxLoss(beta=0)(predictions(cars(1, heading=0.4, length=2), box), label).item()

    assert loss(cars(0), cars(0)) == pytest.approx(0, abs=1e-6)
    assert loss(cars(0.4), cars(0)) == pytest.approx(1.5 * 0.4 / 4, abs=1e-6)
    assert loss(cars(0, y=0.4), cars(0)) == pytest.approx(1.5 * 0.4 / 2, abs=1e-6)
    assert loss(cars(0, length=5), cars(0)) == pytest.approx(math.log(5 / 4), abs=1e-6)
    assert 0 < loss(cars(0, heading=math.pi), cars(0)) < 0.12 < 0.8 < loss(cars(0, heading=math.pi / 2), cars(0))


def test_a_person_seen_sideways_loses_nothing_by_size():
    sideways = predictions(cars(0), cars(0, length=0.6, width=0.8, heading=math.pi / 2))
    sizes_only = RelativeBoxLoss(axis_weight=0, direction_weight=0)
    assert sizes_only(sideways, cars(0, length=0.8, width=0.6)).item() == pytest.approx(0, abs=1e-6)


def test_the_detection_loss_weighs_its_terms_and_aims_the_quality_at_the_iou():
    found = predictions(cars(0, 20, 40), cars(1, 20, 40), logits=[math.log(0.72 / 0.28), 0, 5])  # IoU 0.6
    targets = Targets(torch.tensor([0, -1, -1]), torch.tensor([2.0, 1, 0]), labels(cars(0)))
    losses = DetectionLoss(RelativeBoxLoss(beta=0), box_weight=4, extra_positives=3)(found, targets)
    expected = {"quality": 3 * math.log(2) / 4 / 5, "box": 4 * 1.5 / 4 * 2 / 5, "class": 0.5 * math.log(2) * 2 / 5}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, abs=1e-6)
    losses["box"].backward()
    assert found.box_codes.grad[0, 0] > 0 and not found.box_codes.grad[1:].any()


def candidates(xs, qualities, classes=(1, 0, 0)):
    return Candidates(cars(*xs).numpy(), np.array(qualities), np.tile(classes, (len(xs), 1)), np.arange(len(xs)))


def voting(sensor_at_origin=False, **settings):
    return BoxVoting({"Auto": "car", "Lorry": "truck", "Walker": "person"}, sensor_at_origin, **settings)


def test_agreeing_boxes_vote_and_others_are_suppressed():
    boxes = voting().finish([candidates([0.4, 0, 2.5, 10], [0.8, 0.8, 0.7, 0.9])])
    np.testing.assert_allclose(boxes.values[:, 0], [10, 0.2])
    assert boxes.kinds.tolist() == ["car", "car"]


def test_the_score_curve_changes_scores_and_must_keep_their_order():
    boxes = voting(score_curve=((0, 0), (0.5, 0.8), (1, 1))).finish([candidates([0, 10], [0.25, 0.75])])
    np.testing.assert_allclose(boxes.scores, [0.9, 0.4])
    with pytest.raises(InputError, match="must rise"):
        voting(score_curve=((0, 0), (0.5, 1), (1, 0.9)))


def test_proposals_are_the_best_distinct_boxes():
    found = predictions(cars(0, 0.1, 10, 20, 30), logits=[1, 2, 0, 3, -4])
    assert voting().propose(found).sites.tolist() == [3, 1, 2]
    assert voting().propose(found, limit=1).sites.tolist() == [3]


def test_training_also_gets_some_faint_proposals():
    found = predictions(cars(*range(0, 200, 10)), logits=np.linspace(3, -2, 20).tolist())
    assert voting(faint_share=0.5).propose(found, limit=4).sites.tolist() == [0, 1, 2, 11]
    assert voting(faint_share=0.5).propose(found).sites.tolist() == list(range(20))


@pytest.mark.parametrize("limit", [None, 5])
def test_a_batch_gets_the_proposals_of_its_frames(limit):
    rng = np.random.default_rng(0)
    found = predictions(
        random_boxes(0), frames=rng.choice([0, 1, 9], 100).tolist(), logits=rng.normal(size=100).tolist()
    )
    for frame, together in enumerate(voting().propose_each(found, 11, limit)):
        alone = voting().propose(found[found.frames == frame], limit)
        assert together.sites.tolist() == alone.sites.tolist()
        np.testing.assert_allclose(together.boxes, alone.boxes)


@pytest.mark.parametrize("assigner", [FootprintAssigner(0.4), CentreAssigner(0.4), IouAssigner()])
def test_frames_that_are_assigned_together_do_not_meet(assigner, monkeypatch):
    rng = np.random.default_rng(0)
    found = predictions(random_boxes(1), frames=rng.choice([0, 1, 2, 9], 100).tolist())
    truth = labels(random_boxes(1)[:12], rng.choice([0, 2, 3, 9], 12).tolist())
    together = assigner(found, truth)
    monkeypatch.setattr(assigner, "is_local", False)
    apart = assigner(found, truth)
    assert len(apart.positives) and together.matches.tolist() == apart.matches.tolist()
    torch.testing.assert_close(together.weights, apart.weights, atol=2e-3, rtol=0)


def test_the_iou_loss_pulls_a_box_onto_its_label_and_has_a_gradient_there_too():
    found = predictions(cars(1, 20))
    truth = labels(cars(0, 20))
    losses = DetectionLoss(RelativeBoxLoss(), iou_weight=1.0)(found, IouAssigner()(found, truth))
    assert losses["iou"].item() == pytest.approx((1 - 3 / 5) / 12)
    losses["iou"].backward()
    assert found.box_codes.grad[0, 0] > 0 and found.box_codes.grad.isfinite().all()


def test_a_view_that_misses_an_object_halves_its_score():
    boxes = voting().finish([candidates([0, 10], [0.9, 0.8]), candidates([0.1], [0.7])])
    np.testing.assert_allclose(boxes.scores, [0.8, 0.4])


@pytest.mark.parametrize(("multi_label", "expected"), [(False, {"Auto": 0.4}), (True, {"Auto": 0.25, "Lorry": 0.15})])
def test_confusable_classes_share_a_score_or_get_a_box_each(multi_label, expected):
    post = voting(sensor_at_origin=True, confusable_classes=(("Auto", "Lorry"),), multi_label=multi_label)
    boxes = post.finish([candidates([10, 0.5], [0.5, 0.9], classes=(0.5, 0.3, 0.2))])  # the second carries the sensor
    assert dict(zip(boxes.names, boxes.scores, strict=True)) == pytest.approx(expected) and len(boxes) == len(expected)
