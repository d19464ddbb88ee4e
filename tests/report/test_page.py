import base64
import csv
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from lidar_sim2real import recording
from lidar_sim2real.geometry.boxes import Boxes
from lidar_sim2real.report import wandb_logging
from lidar_sim2real.report.page import Curve, Report, Table, write_report
from lidar_sim2real.report.pictures import BACKGROUND, birds_eye, class_colour
from lidar_sim2real.report.tables import to_csv

MARKUP = '"><script>é</script>'
CAR = Boxes.of([[5, 5, 0, 4, 2, 1.5, 0]], ["Car"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []


def report(name):
    recall = np.linspace(0, 1, 100_000)
    return Report(
        name,
        [name],
        {name: 0.5, "missing": None},
        {name: {name: 0.75, "unmeasured": 2}},
        {name: 0.25},
        [Curve(name, recall, 1 - recall**2), Curve("empty", np.zeros(0), np.zeros(0))],
        [Table(name, [name], [[name]], name)],
        [birds_eye(np.zeros((5, 3), np.float32), CAR, title=name, caption=name)],
        {name: [name]},
    )


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    path = write_report(tmp_path, report(MARKUP))
    page = Page(path)
    assert "script" not in {tag for tag, _ in page.tags}
    (source,) = (value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href"))
    image = Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))
    assert (np.asarray(image) == report(MARKUP).pictures[0].image).all()
    assert f"{MARKUP}|0.5000|0.75 ({MARKUP})|unmeasured|not measured|2 ({MARKUP})" in "|".join(page.texts)
    assert "missing" not in page.texts
    assert path.stat().st_size < 100_000


def test_an_empty_report_has_only_its_title(tmp_path):
    assert [tag for tag, _ in Page(write_report(tmp_path, Report("Nothing"))).tags if tag in ("h1", "h2")] == ["h1"]


def test_a_picture_has_x_to_the_right_and_y_up():
    image = birds_eye(np.array([[8.05, 3.95, 0]]), CAR, extent_m=(0, 0, 20, 10), size_px=200).image
    assert image.shape == (100, 200, 3)
    assert tuple(image[60, 80]) != BACKGROUND
    assert tuple(image[40, 80]) == BACKGROUND
    assert np.abs(image[40, 50].astype(int) - class_colour("car")).max() < 40  # the car's left side, at y = 6


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((1, 4)), np.full((3, 3), 1e6)])
def test_frames_with_next_to_nothing_can_be_drawn(points):
    assert max(birds_eye(points.astype(np.float32)).image.shape) == 900


def test_csv_keeps_names_as_text_and_numbers_as_numbers():
    row = ["=1+1", "@a", "-x", "-1.5", -1.5, None, 'a,"b"\né']
    _, read = csv.reader(io.StringIO(to_csv(["name"], [row]).decode(), newline=""))
    assert read == ["'=1+1", "'@a", "'-x", "-1.5", "-1.5", "", 'a,"b"\né']


def test_wandb_offline_gets_config_curves_scores_pictures_and_scenes(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    with wandb_logging.session(
        wandb_logging.Logger(service="wandb", mode="offline"), "submit", {"signer": "Zed Q"}, tmp_path
    ):
        recording.open_run().log({"training_loss": 0.25})
        write_report(tmp_path, report("Car"))
        wandb_logging.log_scores({"combined": 0.5, "missing": None})
    wandb.teardown()
    (run,) = (tmp_path / "wandb").glob("offline-run-*")
    log = next(run.glob("*.wandb")).read_bytes()
    assert all(word in log for word in (b"Zed Q", b"training_loss", b"combined", b"precision_recall"))
    assert len(list(run.rglob("*.png"))) == 1
    (box,) = json.loads(next(run.rglob("*.pts.json")).read_bytes())["boxes"]
    assert box["label"] == "Car"
    assert np.ptp(box["corners"], axis=0).tolist() == [4, 2, 1.5]
