import json
import math
import zipfile

import numpy as np
import pytest

from lidar_sim2real.challenges.urbantwin.declaration import STATEMENT
from lidar_sim2real.challenges.urbantwin.submission import read_submission
from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.archive import zip_bytes
from lidar_sim2real.formats.kit import ENDPOINTS, Reference
from lidar_sim2real.metrics import realism
from lidar_sim2real.processes import SWEEP_VARIABLE
from lidar_sim2real.verbs.score import score

BOX = [1, 2, 0, 4, 2, 1.5, 0.3]


def points(count, columns=3):
    return (
        np.random.default_rng(count).uniform((-40, -40, -3, 0), (40, 40, 0, 1), (count, 4))[:, :columns].astype("<f4")
    )


def predicting(**changes):
    record = {key: value for key, value in {"box": BOX, "score": 0.9, "class": "VEHICLE", **changes}.items() if value}
    return {"predictions.json": json.dumps({"1_000001": [record], "1_000002": []}).encode()}


def entry(changes=(), prefix=""):
    frames = {f"synthetic/{number:04d}.bin": points(100 + number).tobytes() for number in range(1, 51)}
    files = {**frames, **predicting(), "declaration.txt": STATEMENT.encode(), **dict(changes)}
    return zip_bytes({prefix + name: content for name, content in files.items() if content is not None})


@pytest.fixture
def reference(tmp_path):
    folder = tmp_path / "reference"
    (folder / "realism_reference").mkdir(parents=True)
    points(900).tofile(folder / "realism_reference/1.bin")
    config = {
        "track_name": "V2X-Real",
        "point_cloud_range": [-40, -40, -8, 40, 40, 2],
        "n_realism_frames": 5,
        "detection_test_frame_ids": ["1_000001", "1_000002"],
        "class_names": ["vehicle", "pedestrian", "truck"],
        "normalization": ENDPOINTS,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "detection_gt.json").write_text(
        json.dumps({"1_000001": [{"box": BOX, "class": "vehicle"}], "1_000002": []})
    )
    return folder


@pytest.fixture
def run(tmp_path, reference, monkeypatch):
    monkeypatch.setattr(realism, "SAMPLE_POINTS", 400)
    monkeypatch.setattr(realism, "BANDWIDTH_POINTS", 100)

    def scored(content):
        (tmp_path / "entry.zip").write_bytes(content)
        outcome = score(submission=tmp_path / "entry.zip", reference=reference, out=tmp_path / "out")
        return json.loads(outcome.written[0].read_text()), " ".join(outcome.notes)

    return scored


@pytest.mark.parametrize("case", ["typical", "edges"])
def test_scores_equal_the_organisers_in_every_field(real_data, tmp_path, case):
    folder = real_data / "lumpi/scoring" / case
    score(submission=folder / "submission.zip", reference=folder / "reference", out=tmp_path)
    ours, theirs = (
        json.loads(path.read_text()) for path in (tmp_path / "scores.json", folder / "expected_scores.json")
    )
    assert list(ours.items()) == list(theirs.items())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"synthetic/0050.bin": None}, "exactly 50 .bin files, and holds 49"),
        ({"synthetic/0051.bin": b""}, "holds 51"),
        ({"synthetic/0050.bin": None, "synthetic/0050.BIN": b""}, "lower-case"),
        ({"synthetic/0050.bin": None, "synthetic\\0050.bin": b""}, "backslashes"),
        ({"synthetic/0001.bin": bytes(1_500_012)}, "0001.bin holds 1,500,012 bytes, over the limit of 1,500,000"),
        ({"synthetic/0001.bin": bytes(40)}, "0001.bin holds 10 floats"),
        ({"predictions.json": b'{"1_000001": [], "1_000002": [], "999999": []}'}, "extra 999999"),
        ({"predictions.json": b'{"1_000001": []}'}, "missing 1_000002"),
        ({"predictions.json": b"[]"}, "must map each frame id"),
        ({"predictions.json": None}, "no predictions.json"),
        (predicting(box=BOX[:6]), "frame 1_000001, box 1: a box needs exactly 7"),
        (predicting(box=[math.nan, *BOX[1:]]), "its x is NaN"),
        (predicting(score=None), 'no "score"'),
        (predicting(score="0.9"), "not a string"),
        ({"declaration.txt": None}, "no declaration"),
        ({"declaration.txt": STATEMENT.replace("train on", "train\non").encode()}, "line break"),
        ({"declaration.txt": None, "declaration.pdf": b"%PDF".ljust(100)}, "larger than 100 bytes"),
    ],
)
def test_what_the_organisers_reject_is_rejected_with_its_cause(run, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        run(entry(changes))
    assert json.loads((tmp_path / "out/scores.json").read_text())["valid_submission"] == 0


def test_a_parent_folder_is_given_as_the_cause(run):
    with pytest.raises(InputError, match="parent folder entry/"):
        run(entry(prefix="entry/"))


@pytest.mark.parametrize(
    ("changes", "note", "ap"),
    [
        ({"synthetic/0001.bin": points(240, 4).tobytes()}, "0001.bin seems to have 4 columns", 1),
        ({"synthetic/0001.bin": np.float32([[np.nan, 0, 0], [0, np.inf, 0]]).tobytes()}, "2 NaN or infinite", 1),
        (predicting(box=[1, 2, math.nan, *BOX[3:]]), "z or height that is not finite", 0),
        (predicting(score=7.5), "score outside 0 to 1", 1),
        (predicting(**{"class": "Tram"}), "unknown class: 'Tram'", 0),
        (predicting(**{"class": None}), "no class", 0),
        ({f"synthetic/{number:04d}.bin": b"" for number in range(1, 51)}, "no points in range", 1),
    ],
)
def test_what_the_organisers_misread_is_reported(run, changes, note, ap):
    scores, notes = run(entry(changes))
    assert note in notes
    assert (scores["valid_submission"], scores["AP_3d_0.5_R40_vehicle"], scores["AP_3d_0.5_R40_truck"]) == (1, ap, None)
    assert (scores["score_realism"] == 0) == (note == "no points in range")


def test_odd_but_valid_entries_pass_without_a_word(run, reference, tmp_path):
    expected = run(entry())
    assert expected[1] == ""
    assert run(entry({"declaration.txt": None, "declaration.pdf": b"%PDF".ljust(101)})) == expected
    for text in (STATEMENT.upper(), STATEMENT.replace("listed in ", "listed in\r\n")):
        assert run(entry({"declaration.txt": text.encode()})) == expected
    by_hand = {"synthetic/": b"", "synthetic/.DS_Store": b"x", "__MACOSX/synthetic/._0001.bin": b"x"}
    assert run(entry(by_hand)) == expected
    zipfile.ZipFile(tmp_path / "entry.zip").extractall(tmp_path / "folder")
    assert (
        score(submission=tmp_path / "folder", reference=reference, out=tmp_path / "out").scores["CD"]
        == expected[0]["CD"]
    )
    largest = entry({"synthetic/0001.bin": points(125_000).tobytes(), "synthetic/0002.bin": points(241, 4).tobytes()})
    read = read_submission(largest, Reference.open(reference).track)
    assert ([len(frame) for frame in read.frames[:2]], read.notes) == ([125_000, 241], [])


def test_a_reference_without_labels_gives_realism_only(run, reference):
    with_labels, _ = run(entry())
    (reference / "detection_gt.json").write_text('{"1_000001": [], "1_000002": []}')
    scores, notes = run(entry())
    assert "realism only" in notes
    assert (scores["score_combined"], scores["score_detection"]) == (None, None)
    assert scores["score_realism"] == with_labels["score_realism"]


def test_a_sweep_is_scored_against_neither_a_dummy_nor_copies_of_test_frames(reference, tmp_path, monkeypatch):
    monkeypatch.setenv(SWEEP_VARIABLE, "1")
    monkeypatch.setattr(realism, "SAMPLE_POINTS", 300)
    monkeypatch.setattr(realism, "BANDWIDTH_POINTS", 100)
    (tmp_path / "entry.zip").write_bytes(entry())
    (tmp_path / "forbidden_frames.txt").write_text("1_000001")
    (tmp_path / "detection_test_frames").mkdir()
    test_frame = tmp_path / "detection_test_frames/1_000001.bin"

    def scored(folder):
        return score(submission=tmp_path / "entry.zip", reference=folder, out=tmp_path / "out").scores

    points(900).tofile(test_frame)
    with pytest.raises(InputError, match="is the forbidden frame 1_000001"):
        scored(reference)
    assert not (tmp_path / "out").exists()
    points(901).tofile(test_frame)
    assert scored(reference)["score_realism"] > 0
    (reference / "detection_gt.json").write_text('{"1_000001": []}')
    with pytest.raises(InputError, match="dummy"):
        scored(reference)
    monkeypatch.delenv(SWEEP_VARIABLE)
    assert scored(reference)["score_realism"] > 0
