from types import SimpleNamespace

import pytest

from lidar_sim2real import progress


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_AFTER_S", 0)
    progress.show(False)
    yield
    progress.show(False)


def test_silent_unless_asked(capsys):
    assert list(progress.track("abc", "Reading")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")


def test_plain_lines_with_time_left_when_piped(capsys, monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 60, 100, 101, 102]).__next__))
    progress.show()
    with progress.task("Training [red]", 10, completed=3) as task:
        task.advance()
        task.advance(2, note="loss 0.5")
        task.advance()
        task.advance(3)
    assert capsys.readouterr().err.splitlines() == [
        "Training [red]: 4/10",
        "Training [red]: 6/10, 0:01:20 left, loss 0.5",
        "Training [red]: 10/10, done in 0:01:42",
    ]
