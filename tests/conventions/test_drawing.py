import numpy as np
import pytest

from lidar_sim2real import InputError
from lidar_sim2real.conventions.config import PRESETS, LabelConvention, load_convention
from lidar_sim2real.conventions.labelling import Labeller, Learnt, Objects
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.containment import rows_inside
from lidar_sim2real.geometry.iou import paired_iou
from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.geometry.visible import visible_spans
from lidar_sim2real.kinds import KINDS, category_of, kind_of
from lidar_sim2real.settings import preset_files
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import Generator

CAR = np.array([[10, 0, 0.75, 4.4, 1.8, 1.5, 0]])
REAR = np.array([[7.8, y, z] for y in (-0.8, 0, 0.8) for z in (0.4, 1.0)])


def sure_of(boxes, points, **chances):
    probabilities = np.tile([chances.get(kind, 0.0) for kind in KINDS], (len(boxes), 1))
    return Objects(boxes, np.full(len(boxes), 0.8), probabilities, visible_spans(points, boxes))


def drawn_car(learnt, points=REAR, **rule):
    convention = LabelConvention(kinds={"car": {"classes": {"Car": 1}, **rule}}, sink=0)
    return Labeller(convention, learnt)(sure_of(CAR, points, car=1)).values[0]


def test_spans_agree_with_a_plain_search():
    rng = np.random.default_rng(0)
    points = rng.uniform((-6, -6, -2), (6, 6, 2), (3000, 3)) + rng.choice([0, 256], (3000, 1)) * (1, 0, 0)
    points[:3] = [[np.nan, 0, 0], [np.inf, 0, 0], [1e30, 0, 0]]
    boxes = np.column_stack(
        [rng.uniform(-8, 8, (40, 2)), np.zeros(40), rng.uniform(0.3, 5, (40, 3)), rng.normal(size=40)]
    )
    with_slack = Boxes.of(np.add(boxes, (0, 0, 0.075, 0.3, 0.3, 0.15, 0)), ["Car"] * 40)
    spans = visible_spans(points, boxes)
    assert 0 < np.isnan(spans[:, 0, 0]).sum() < 20
    for box, span, rows in zip(boxes, spans, rows_inside(points[3:], with_slack), strict=True):
        local = transform_points(points[3:][rows], np.linalg.inv(make_pose(box[:3], box[6])))
        expected = [local.min(axis=0), local.mean(axis=0), local.max(axis=0)] if len(rows) else np.nan
        np.testing.assert_allclose(span, expected, atol=1e-4)


def test_a_shorter_label_keeps_the_face_that_is_seen_and_stands_on_the_ground(physical):
    rule = {"size_m": (3.9, 1.6, 1.7), "follow": (0, 0, 0)}
    x, y, z, length, _, height, _ = drawn_car(physical, **rule, margin_m=(0.1, 0.1, 0))
    assert (x - length / 2, y, length, z - height / 2) == pytest.approx((7.75, 0, 3.9, 0), abs=1e-6)
    assert drawn_car(physical, **rule)[0] == 10
    assert drawn_car(physical, np.empty((0, 3)), **rule, margin_m=(0, 0, 0), hug=1)[[0, 3]] == pytest.approx((10, 3.9))


def test_a_label_is_never_shorter_than_the_points_that_are_seen(physical):
    points = np.vstack([REAR, [12.1, 0.8, 1.0]])
    x, _, _, length, *_ = drawn_car(physical, points, size_m=(3.9, 1.6, 1.7), follow=(0, 0, 0), margin_m=(0.1, 0.1, 0))
    assert (x - length / 2, x + length / 2) == pytest.approx((7.75, 12.15), abs=1e-5)


def test_a_margin_grows_on_all_sides_and_hugging_shrinks_to_the_points(physical):
    np.testing.assert_allclose(drawn_car(physical, margin_m=(0.6, 0.2, 0.1)), [10, 0, 0.8, 5, 2, 1.6, 0], atol=1e-9)
    np.testing.assert_allclose(drawn_car(physical, hug=1), [7.8, 0, 0.7, 0.2, 1.6, 0.6, 0], atol=1e-6)


@pytest.mark.parametrize("name", PRESETS)
def test_drawing_turns_and_moves_with_the_frame(name, physical):
    label = Labeller(LabelConvention.load(name), physical)
    pose = make_pose((30, -7, 2), yaw=2.1)
    moved = Boxes.of(CAR, ["Car"]).transformed(pose).values
    here = label(sure_of(CAR, REAR, car=0.7, van=0.3))
    there = label(sure_of(moved, transform_points(REAR, pose), car=0.7, van=0.3))
    np.testing.assert_allclose(here.transformed(pose).values, there.values, atol=1e-4)


def test_doubt_between_car_and_van_costs_no_score(physical):
    boxes = Labeller(physical.labels, physical)(sure_of(CAR, REAR, car=0.3, van=0.25, truck=0.05, person=0.4))
    assert (boxes.names.tolist(), boxes.scores.tolist()) == (["Car"], [pytest.approx(0.8 * 0.6)])
    np.testing.assert_allclose(boxes.values, CAR)


def test_classes_are_a_mixture_each_with_its_own_box_and_score_map(physical):
    rules = {"car": {"classes": {"Car": 3, "Van": 1}}, "van": {"classes": {"Van": 1}, "margin_m": (0, 0, 0.3)}}
    convention = LabelConvention(kinds=rules, multi_label=True, scores={"Car": {"bias": np.log(4)}})
    boxes = Labeller(convention, physical)(sure_of(CAR, REAR, car=0.5, van=0.25, bus=0.25))
    assert boxes.names.tolist() == ["Car", "Van"] and boxes.kinds.tolist() == ["car", "van"]
    assert boxes.scores.tolist() == pytest.approx([1.2 / 1.9, 0.8 * 0.375])
    assert boxes.values[:, 5].tolist() == pytest.approx([1.5, 1.7])
    assert not len(Labeller(LabelConvention(kinds={}), physical)(sure_of(CAR, REAR, car=1)))


@pytest.fixture(scope="module")
def frame_labelled():
    return lambda labels: next(Generator(Simulation(site="street", labels=labels, seed=3)).frames(1, density=0.3))


@pytest.mark.parametrize("name", ["kitti", "apollo"])
def test_a_perfect_detector_draws_the_simulated_labels(name, physical, frame_labelled):
    convention = LabelConvention.load(name).replace(min_points=3)
    true, drawn = frame_labelled("physical"), frame_labelled(convention).boxes
    kinds = (true.boxes.kinds[:, None] == np.array(KINDS)).astype(float)
    spans = visible_spans(true.points[true.owners >= 0], true.boxes.values)
    found = Labeller(convention, physical)(Objects(true.boxes.values, np.full(len(kinds), 0.5), kinds, spans))
    assert len(drawn) > 5 and found.names.tolist() == drawn.names.tolist()
    np.testing.assert_allclose(found.values, drawn.values, atol=1e-9)
    assert paired_iou(true.boxes.values, drawn.values).mean() < 0.9


def test_drawn_boxes_are_undone_approximately(physical):
    lumpi = LabelConvention.load("lumpi")
    loose = Labeller(lumpi.replace(multi_label=False), physical)(sure_of(CAR, REAR, car=1))
    learnt = Learnt(lumpi.class_kinds(), lumpi, physical.typical_sizes)
    found = Objects(loose.values, loose.scores, (loose.names[:, None] == np.array(lumpi.classes())).astype(float))
    assert paired_iou(loose.values, CAR) < 0.8
    assert paired_iou(Labeller(physical.labels, learnt)(found).values, CAR) > 0.97


def test_kittis_three_classes_are_drawn_as_its_four_are():
    kitti = LabelConvention.load("kitti")
    scored = {kind: rule for kind, rule in kitti.kinds.items() if "Truck" not in rule.classes}
    three = LabelConvention.load("kitti_3_classes")
    assert (three.kinds, three.sink, three.min_points) == (scored, kitti.sink, kitti.min_points)


def test_the_presets_classes_say_their_category():
    assert {*PRESETS, "kitti_3_classes"} == set(preset_files("labels"))
    for name in PRESETS:
        convention = LabelConvention.load(name)
        assert convention.preset_name() == name and set(convention.kinds) == set(KINDS)
        assert all(category_of(kind_of(each)) == category_of(kind) for each, kind in convention.class_kinds().items())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format_version: 2\nkinds: {}", "format version 2"),
        ("kinds: {car: {classes: {Car: 1}, size_m: [4, 2, 0]}}", "size_m"),
        ("kinds: {car: {classes: {Car: 1}}}\nscores: {Van: {bias: 1}}", "Van"),
        ("kinds: {car: {classes: {Car: 1}, margin: [0, 0, 0]}}", "margin_m"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(text, cause, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.yaml.*{cause}"):
        load_convention(tmp_path / "mine.yaml")
