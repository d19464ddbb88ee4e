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


def test_plain_lines_with_time_left_when_piped(capsys):
    progress.show()
    with progress.task("Training [red]", 10, completed=8) as task:
        task.advance(note="loss 0.5")
        task.advance()
    assert capsys.readouterr().err.splitlines() == [
        "Training [red]: 9/10, 0:00:00 left, loss 0.5",
        "Training [red]: 10/10, done in 0:00:00",
    ]
