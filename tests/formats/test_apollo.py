import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats import apollo
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.frame_ids import FrameId
from lidar_sim2real.geometry.boxes import Boxes

BOX = "1 2 -1 4 2 1.5 0.3"


def folder(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.integers(0, 2**32), st.integers(0, 6), st.booleans())
def test_results_survive_a_round_trip(tmp_path_factory, seed, count, with_ids):
    random = np.random.default_rng(seed)
    kind = apollo.TRACKS if with_ids else apollo.DETECTIONS
    values = random.uniform((-90, -90, -3, 0, 0, 0, -np.pi), (90, 90, 3, 20, 3, 4, np.pi), (count, 7))
    boxes = Boxes.of(values, random.choice(apollo.TYPE_NAMES[:4], count), random.random(count), range(count))
    archive = tmp_path_factory.mktemp("results") / f"{kind}.zip"
    archive.write_bytes(zip_bytes(apollo.result_files({"9048_1": {FrameId("233"): boxes}}, with_ids=with_ids)))
    results = apollo.read_results(archive)
    read = (results.tracks if with_ids else results.detections)["9048_1"][FrameId("233")]
    np.testing.assert_allclose(read.values, values, atol=1e-4)
    np.testing.assert_allclose(read.scores, boxes.scores, rtol=1e-7)
    assert read.names.tolist() == boxes.names.tolist()
    assert read.ids.tolist() == (list(range(count)) if with_ids else [-1] * count)


def test_every_detectors_classes_have_a_type_and_only_scored_ones_are_written():
    names = np.array(["van", "BUS", "Person", "Bicycle", "Motorcycle", "Cone", "Unknown"])
    assert apollo.type_numbers(Boxes.of(np.ones((7, 7)), names)).tolist() == [1, 2, 3, 4, 4, 5, 6]
    text = apollo.result_files({"1_1": {FrameId("0"): Boxes.of(np.ones((7, 7)), names)}}, with_ids=False)["1_1/0.txt"]
    assert [line[:2] for line in text.splitlines()] == [b"1 ", b"2 ", b"3 ", b"4 ", b"4 "]


def test_the_layout_tells_an_id_from_a_frame_number(tmp_path):
    files = {"9048_1/10.txt": f"\ufeff3\t1 {BOX}\r\n\r\n", "9048_1/5.txt": "", "result_9049_1_frame.txt": f"3 1 {BOX}"}
    labels = apollo.read_labels(folder(tmp_path, files), {"9049_1": list(map(FrameId, "348"))})
    assert {name: {int(n.name): b.ids.tolist() for n, b in frames.items()} for name, frames in labels.items()} == {
        "9048_1": {5: [], 10: [3]},
        "9049_1": {3: [-1], 8: []},
    }
    assert [frame.name for frame in labels["9048_1"]] == ["5", "10"]


@pytest.mark.parametrize(
    ("read", "files", "cause"),
    [
        (apollo.read_results, {"1_1/0.txt": f"4 1 {BOX} 0.5\n4 1 {BOX} 0.6"}, r"0.txt, line 2: id 4 is used twice"),
        (apollo.read_results, {"1_1/0.txt": f"1 {BOX} 0.5\n4 1 {BOX} 0.6"}, "line 2: expected"),
        (apollo.read_results, {"1_1/0.txt": f"1 {BOX} 0.5", "1_1/5.txt": f"4 1 {BOX} 0.6"}, "mixes"),
        (apollo.read_results, {"1_1/0.txt": f"9 {BOX} 0.5"}, "type 9"),
        (apollo.read_results, {"1_1/0.txt": f"1 {BOX} nan"}, "not a finite number"),
        (apollo.read_results, {"1_1/0.txt": f"1 1 {BOX}"}, "size is negative"),
        (apollo.read_results, {"a/1_1/0.txt": "", "b/1_1/0.txt": ""}, "given twice"),
        (apollo.read_labels, {"notes.txt": "hello"}, "holds no labels"),
    ],
)
def test_odd_files_are_refused_with_the_cause(tmp_path, read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(folder(tmp_path, files))
