import numpy as np
import pytest

from lidar_sim2real.challenges.urbantwin import demo
from lidar_sim2real.challenges.urbantwin.post_processing import PostProcessing
from lidar_sim2real.geometry.boxes import Boxes


def scores_of(boxes):
    return {(name, box[0]): score for name, box, score in zip(boxes.names, boxes.values, boxes.scores, strict=True)}


def test_long_vehicles_are_buses_by_their_size_and_keep_their_pooled_score():
    values = [[0, 0, 0, 12, 2.8, 3.1, 0], [0, 0, 0, 12, 2.8, 3.1, 0], [30, 0, 0, 17, 2.8, 3.1, 0]]
    found = PostProcessing(buses_by_size=True)(Boxes.of(values, ["Truck", "Bus", "Bus"], [0.6, 0.2, 0.5]))
    expected = {("Bus", 0): 0.42, ("Truck", 0): 0.38, ("Bus", 30): 0.275, ("Truck", 30): 0.225}
    assert scores_of(found) == pytest.approx(expected, abs=0.01)


def test_copies_keep_their_box_score_lower_and_never_double_a_class():
    values = [[0, 0, 0, 2, 0.8, 1.9, 0], *[[9, 0, 0, 4.5, 2, 1.7, 0]] * 2]
    boxes = Boxes.of(values, ["Bicycle", "Car", "Van"], [0.9, 0.8, 0.1])
    found = PostProcessing(riders_as_people=True, low_copies=True)(boxes)
    scores = scores_of(found)
    assert len(scores) == len(found) and scores_of(boxes).items() <= scores.items()
    assert 0.9 > scores["Person", 0] > 0.1 > scores["Motorcycle", 0]
    assert found[found.names == "Person"].values.tolist() == values[:1]


def test_only_structure_lowers_a_score_and_only_lumpi_has_lumpis_habits():
    steps = PostProcessing.for_track(demo.demo_track().replace(track_name="Depot"), has_background=True)
    boxes = Boxes.of([[0, 0, 0, 1, 1, 2, 0], [5, 0, 0, 2, 1, 2, 0]], ["Person", "Bicycle"], [0.8, 0.8])
    assert scores_of(steps(boxes, np.array([1, 0]))) == pytest.approx({("Person", 0): 0.24, ("Bicycle", 5): 0.8})
    assert len(PostProcessing.for_track(demo.demo_track(), True)(Boxes.of(), np.zeros(0))) == 0
