import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import Kit
from lidar_sim2real.formats.lumpi import read_labels, read_meta, read_synthetic_labels
from lidar_sim2real.formats.predictions import MAX_BOXES_PER_FRAME, parse_predictions, predictions_bytes
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.geometry.poses import make_pose

HEADER = "time,object id,x,y,w,h,score,class_id,visibility,cx,cy,cz,l,w,h,heading\n"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_labels_fall_in_the_right_frame(tmp_path, delimiter):
    times = {f"{frame / 10}": frame for frame in range(6400, 6500)} | {
        "650.05": 6500,
        "650.19": 6501,
        "650.199951": 6502,
    }
    rows = "".join(
        f"{time},{frame},0,0,1,1,1,{frame % 8},1,1,2,3,4,5,6,0.5,extra,\n\n" for time, frame in times.items()
    )
    path = tmp_path / "Label/Measurment0/Label.csv"
    path.parent.mkdir(parents=True)
    path.write_text((HEADER + rows).replace(",", delimiter), encoding="utf-8-sig", newline="\r\n")
    labels = read_labels(path)
    assert {frame: boxes.ids.tolist() for frame, boxes in labels.items()} == {n: [n] for n in times.values()}
    assert (labels[6401].names[0], labels[6401].values[0].tolist()) == ("Car", [1, 2, 3, 4, 5, 6, 0.5])


@pytest.mark.parametrize(
    "row", ["1,1,0,0,1,1,1,9,1,1,2,3,4,5,6,0", "1,1,0,0,1,1,1,1,1,1,2", "1;1;0;0;1;1;1;1;1;1;2;3;4;5;6;0"]
)
def test_a_bad_label_names_its_line(tmp_path, row):
    (tmp_path / "Label.csv").write_text(HEADER + row)
    with pytest.raises(InputError, match=r"Label\.csv, line 2"):
        read_labels(tmp_path / "Label.csv")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_long_table_keeps_its_order_its_odd_rows_and_its_line_numbers(tmp_path, monkeypatch, newline):
    monkeypatch.setattr("lidar_sim2real.formats.lumpi._BLOCK_CHARACTERS", 200)
    rows = [f"{0.1 * (number % 3)},{number},0,0,1,1,1,1,1,{number},2,3,4,5,6,0.5,\n" for number in range(60)]
    rows[20] += ",,,\n \n"
    rows[30] = '0,30.0,x,x,x,x,x," car",x,"30",2,3,4,5,6,0.5\n'
    path = tmp_path / "Label.csv"
    path.write_text("\n" + HEADER + "".join(rows), newline=newline)
    labels = read_labels(path)
    assert list(labels) == [0, 1, 2]
    for frame, boxes in labels.items():
        assert boxes.ids.tolist() == boxes.values[:, 0].tolist() == list(range(frame, 60, 3))
        assert set(boxes.names) == {"Car"}

    for good, bad, cause in (("0.5,", "nan,", "'nan' is not a finite"), (",50,0", ",50.5,0", "'50.5' is not a whole")):
        path.write_text("\n" + HEADER + "".join([*rows[:50], rows[50].replace(good, bad), *rows[51:]]), newline=newline)
        with pytest.raises(InputError, match=f"line 55: {cause}"):
            read_labels(path)


def test_synthetic_labels(tmp_path):
    (tmp_path / "1.txt").write_text("1 2 3 4 5 6 0.5 Car 17\n1 2 3 4 5 6 0.5 5 18\n")
    boxes = read_synthetic_labels(tmp_path / "1.txt")
    assert (boxes.names.tolist(), boxes.ids.tolist()) == (["Car", "Truck"], [17, 18])


def test_meta_gives_one_measurements_lidars_in_its_frames_coordinates(tmp_path):
    lidar = {"type": "lidar", "experimentId": 4, "extrinsic": make_pose((365, 87, 103), 1).tolist()}
    sessions = {
        "34": {**lidar, "angles": [-1, 2], "horizontal_resolution": 0.2},
        "35": {**lidar, "angles": "[-1, 2]", "horizontal_resolution": 1800},
        "36": {"type": "camera", "experimentId": 4},
        "1": {**lidar, "experimentId": 0},
    }
    (tmp_path / "meta.json").write_text(json.dumps({"session": sessions}))
    sensors = read_meta(tmp_path / "meta.json")
    assert [(s.elevations_deg, s.steps_per_turn) for s in sensors] == [([-1, 2], 1800)] * 2
    assert np.allclose(sensors[0].pose, make_pose((1, 2, 3), 1))
    with pytest.raises(InputError, match="session 1: 'angles' is missing"):
        read_meta(tmp_path / "meta.json", 0)


def test_a_kit_in_a_zip_with_a_parent_folder(tmp_path):
    files = {"forbidden_frames.txt": b"\xef\xbb\xbf# no\r\n000007\r\n\r\n", "detection_test_frames/000009.BIN": b""}
    (tmp_path / "kit.zip").write_bytes(
        zip_bytes({f"{top}/{n}": c for n, c in files.items() for top in ("kit", "__MACOSX")})
    )
    kit = Kit.open(tmp_path / "kit.zip")
    assert (kit.test_ids, kit.forbidden_ids) == (["000009"], ["000007", "000009"])


@pytest.mark.parametrize("content", ["# nothing\n", "000007\n6.498E+03\n"])
def test_a_damaged_forbidden_list_is_never_taken_as_permission(tmp_path, content):
    (tmp_path / "forbidden_frames.txt").write_text(content)
    with pytest.raises(InputError, match="forbidden_frames"):
        Kit.open(tmp_path)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=8, max_size=8), max_size=4))
def test_boxes_survive_predictions_json(rows):
    table = np.reshape(rows, (-1, 8))
    boxes = Boxes.of(table[:, :7], ["Van"] * len(table), table[:, 7])
    back = parse_predictions(predictions_bytes({"1": boxes}), "file")["1"]
    assert np.array_equal(np.column_stack([back.values, back.scores]), table)
    assert np.array_equal(back.names, boxes.names)


def test_too_many_boxes_are_refused():
    for content in (json.dumps({"1": [{}] * (MAX_BOXES_PER_FRAME + 1)}).encode(), b"[]," * 2_000_000):
        with pytest.raises(InputError, match="limit"):
            parse_predictions(content, "file")
