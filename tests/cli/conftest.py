import logging

import pytest

from lidar_sim2real import progress


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    """The command turns progress and messages on for its whole process, which here is pytest's."""
    monkeypatch.chdir(tmp_path)
    yield
    progress.show(False)
    logger = logging.getLogger("lidar_sim2real")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def track(tmp_path):
    """The words of a quick command with scores: one car, driving past a fixed sensor."""
    for folder, line in {"boxes, é=1": "1 {} 0 0 4 2 1.5 0 0.9\n", "labels": "7 1 {} 0 0 4 2 1.5 0\n"}.items():
        (tmp_path / folder / "1_1").mkdir(parents=True)
        for frame in range(10):
            (tmp_path / folder / "1_1" / f"{frame}.txt").write_text(line.format(5 + frame / 2))
    return ["track", "detections=boxes, é=1", "reference=labels", "animate=false", "scores=calibrated"]
