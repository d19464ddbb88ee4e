import numpy as np

from lidar_sim2real.formats.predictions import parse_predictions, predictions_bytes
from lidar_sim2real.geometry.boxes import Boxes, renamed
from lidar_sim2real.kinds import kind_of


def test_a_names_last_words_tell_its_kind():
    expected = {
        "DeliveryVan": "van",
        "Rider": "bicycle",
        "LARGE_VEHICLE": "truck",
        "vehicle.bus.rigid": "bus",
        "pedestrians": "person",
        "\uff23\uff41\uff52": "car",  # typed in full width
        "BusStop": "",
        "Person_sitting": "",
    }
    assert {name: kind_of(name) for name in expected} == expected


def test_renaming_takes_the_namesake_then_the_kind_then_a_stand_in():
    boxes = Boxes.of(np.ones((5, 7)), ["car", "Rider", "DeliveryVan", "Bus", "Tram"])
    found = renamed(boxes, {"Taxi": "car", "Car": "car", "Fahrrad": "bicycle"})
    assert found.names.tolist() == ["Car", "Fahrrad", "Taxi", "Other", "Other"]
    assert found.categories.tolist() == ["vehicle", "cyclist", "vehicle", "", ""]


def test_a_kind_is_stored_only_where_the_name_does_not_tell_it():
    content = predictions_bytes({"0": Boxes.of(np.ones((2, 7)), ["Car", "Fahrrad"], kinds=["car", "bicycle"])})
    assert content.count(b'"kind"') == 1
    assert parse_predictions(content, "file")["0"].kinds.tolist() == ["car", "bicycle"]
