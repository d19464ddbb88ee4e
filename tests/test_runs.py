import pickle
from pathlib import Path

import pytest
from pydantic import PositiveInt

import lidar_sim2real
from lidar_sim2real import runs, storage
from lidar_sim2real.errors import InputError
from lidar_sim2real.outcome import Outcome


@runs.managed
def make(
    *,
    text: str,
    name: str = "result",
    shard: int = 0,
    shards: PositiveInt = 1,
    then: object = None,
    out: str | Path = "outputs/make",
) -> Outcome:
    if then:
        then()
    return Outcome([storage.write_atomic(Path(out) / name, text.encode())])


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results():
    """By whether they are in the default folder itself."""
    files = (path for path in Path("outputs").rglob("[!.]*") if path.is_file())
    return sorted((path.parts[1] == "make", "/".join(path.parts[2:]), path.read_text()) for path in files)


def test_options_are_checked_from_python_too():
    with pytest.raises(InputError, match="shards: should be greater than 0"):
        make(text="a", shards=0)
    with pytest.raises(InputError, match="Did you mean text"):
        make(txet="a")
    Path("site.yaml").write_text("clutter: -1")
    with pytest.raises(InputError, match="clutter: should be"):
        lidar_sim2real.simulate(site="site.yaml")
    assert not Path("outputs").exists()


def test_another_jobs_results_are_moved_aside_whole():
    make(text="a", name="first")
    outcome = make(text="b", name="second")
    assert results() == [(False, "first", "a"), (True, "second", "b")]
    (aside,) = Path("outputs").glob("make-*")
    assert str(aside) in outcome.notes[0]
    make(text="c", name="first", out=aside)  # they are still known to be ours


def test_the_same_job_keeps_a_copy_only_of_what_comes_out_differently():
    make(text="a")
    assert not make(text="a").notes
    storage.write_atomic("outputs/make/result", b"from older code")
    make(text="a")
    assert results() == [(False, "result", "from older code"), (True, "result", "a")]


def test_a_named_folder_is_replaced_and_a_failed_run_moves_nothing():
    make(text="a", out="outputs/mine")
    make(text="b", out="outputs/mine")
    make(text="c")
    with pytest.raises(ZeroDivisionError):
        make(text="d", then=lambda: 1 / 0)
    assert results() == [(False, "result", "b"), (True, "result", "c")]


def test_inputs_and_stages_stay_where_the_next_job_finds_them():
    make(text="a", name="training/checkpoint.pt")
    storage.write_atomic("outputs/make/kit", b"b")
    make(text="outputs/make/kit")
    assert [name for is_current, name, _ in results() if is_current] == ["kit", "result", "training/checkpoint.pt"]


@pytest.mark.parametrize("second", [{"shard": 0, "shards": 2}, {}])
def test_a_second_run_into_a_folder_is_refused(second):
    with pytest.raises(InputError, match="Another run is writing to run"):
        make(text="a", shards=2, out="run", then=lambda: make(text="b", out="run", **second))
    make(text="c", out="run")


def test_shards_of_a_job_share_a_folder():
    make(text="a", shards=2, out="run", then=lambda: make(text="b", name="other", shard=1, shards=2, out="run"))
    assert {path.name for path in Path("run").glob("[!.]*")} == {"result", "other"}


def test_a_verb_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(lidar_sim2real.track)) is lidar_sim2real.track
