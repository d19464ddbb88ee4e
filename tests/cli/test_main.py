import errno
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from lidar_sim2real import VERBS, storage
from lidar_sim2real.challenges import SHIPPED, find_challenge
from lidar_sim2real.cli.main import main
from lidar_sim2real.cli.manual import read_challenge, read_verb, verb_help
from lidar_sim2real.cli.options import load_verb
from lidar_sim2real.settings.arguments import parameters_of


def test_help_lists_the_verbs_without_loading_anything_heavy():
    script = (
        "import sys; from lidar_sim2real.cli.main import main; main(['--help']); "
        "main(['train', '-h']); main(['submit', '-h']); "
        "assert not {'numpy', 'torch', 'hydra', 'pydantic'} & sys.modules.keys()"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"\n  {verb} " in shown for verb in VERBS)
    assert "experiment=lumpi" in shown and "steps=" in shown


def test_help_gives_defaults_by_value_and_presets_only_where_they_are_taken():
    assert "min_confidence=0.7 " in verb_help("track") and not any("DEFAULTS" in verb_help(verb) for verb in VERBS)
    choices = {verb: {each.name: each.choices for each in read_verb(verb).options} for verb in ("simulate", "view")}
    assert "kitti" in choices["simulate"]["labels"] and not choices["view"]["labels"]


@pytest.mark.parametrize("name", SHIPPED)
def test_every_option_of_a_challenge_has_help(name):
    described = [option.name for option in read_challenge(name) if option.help]
    assert {*described, "out"} == set(parameters_of(find_challenge(name).submit))


@pytest.mark.parametrize("verb", VERBS)
def test_every_option_has_help_and_every_example_is_valid(verb, capsys):
    page = read_verb(verb)
    assert [option.name for option in page.options if option.help] == [*parameters_of(load_verb(verb))]
    assert page.examples
    for example in page.examples:
        status = main([*shlex.split(example)[1:], "--cfg"])
        error = capsys.readouterr().err
        assert status == 0 or ("is neither a preset nor a file" in error and ".json" in error), (example, error)


def test_a_run_says_what_it_wrote_and_can_be_repeated_from_its_config(track, capsys):
    assert main([*track, "out=résultats, n=1", "max_lost_s=2"]) == 0
    out, first = Path("résultats, n=1"), capsys.readouterr().out
    assert all(f"  {out / name}\n" in first for name in ("scores.json", "scores.csv", "config.yaml"))
    config = yaml.safe_load((out / "config.yaml").read_bytes())
    assert (config["max_lost_s"], config["offline"], config["logger"]["service"]) == (2, False, "csv")
    assert main(["track", "--config", str(out / "config.yaml"), "out=again"]) == 0
    assert Path("again/tracking_result.zip").read_bytes() == (out / "tracking_result.zip").read_bytes()
    assert "wandb" not in os.listdir(out)  # noqa: PTH208


def test_an_edited_config_can_be_run_where_it_lies(track):
    main([*track, "out=run", "min_confidence=0.5"])
    edited = Path("run/config.yaml").read_text().replace("min_confidence: 0.5", "min_confidence: 1.0")
    Path("run/config.yaml").write_text(edited)
    assert main(["track", "--config", "run/config.yaml"]) == 0
    assert Path("run/config.yaml").read_text() == edited
    assert "MOTA,0.0" in Path("run/scores.csv").read_text()


def test_a_users_config_is_kept_and_stops_the_run_early(track, capsys):
    Path("config.yaml").write_text("mine")
    assert main([*track, "out=."]) == 1
    assert "config.yaml is in the way" in capsys.readouterr().err
    assert Path("config.yaml").read_text() == "mine"
    assert not Path("tracking_result").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trak", "There is no verb 'trak'. Did you mean track?"),
        ("track", "track needs detections="),
        ("track detection=x", "Did you mean detections?"),
        ("track --detections x", "detections=VALUE"),
        ("track detections=my boxes", "needs quotes"),
        ("track --config nowhere.yaml", "nowhere.yaml: No such file"),
        ("track -m detections=x min_confidenc=0.1,0.2", "Did you mean min_confidence?"),
        ("track detections=x launcher=slurm", "Try: joblib, submitit_local, submitit_slurm"),
        ("track detections=x logger=wand", "Try: wandb"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, message, capsys, tmp_path):
    assert main(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "module", "extra"),
    [
        ("logger=wandb", "wandb", "wandb"),
        ("sweeper=optuna", "hydra_plugins.hydra_optuna_sweeper", "optuna"),
        ("hydra/launcher=joblib", "hydra_plugins.hydra_joblib_launcher", "joblib"),
        ("launcher=submitit_slurm", "hydra_plugins.hydra_submitit_launcher", "submitit"),
    ],
)
def test_a_missing_extra_is_named(track, option, module, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert main([*track, option]) == 1
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err


def test_a_full_disk_is_explained_and_the_same_command_carries_on(track, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    main([*track, "out=run"])
    earlier = Path("run/config.yaml").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(storage.os, "fsync", full)
        assert main([*track, "out=run", "max_lost_s=1"]) == 1
    assert "free some space" in capsys.readouterr().err
    assert Path("run/config.yaml").read_bytes() == earlier
    assert main([*track, "out=run", "max_lost_s=1"]) == 0


def test_a_failed_run_leaves_its_config_and_spares_an_earlier_one(track, capsys):
    assert main(["track", "detections=nowhere", "out=run"]) == 1
    assert capsys.readouterr().err == "Error: nowhere does not exist.\n"
    assert "detections: nowhere" in Path("run/config.yaml").read_text()
    assert main([*track, "out=run"]) == 0
    earlier = Path("run/config.yaml").read_bytes()
    assert main(["track", "detections=elsewhere", "out=run"]) == 1
    assert "detections: elsewhere" in Path("run/config-unfinished.yaml").read_text()
    assert Path("run/config.yaml").read_bytes() == earlier
    assert main([*track, "out=run"]) == 0
    assert not Path("run/config-unfinished.yaml").exists()


def test_without_out_another_jobs_results_are_kept(track, capsys):
    assert main(track) == main(track) == 0
    assert [path.name for path in Path("outputs").iterdir()] == ["track"]
    first = {name: Path("outputs/track", name).read_bytes() for name in ("config.yaml", "tracking_result.zip")}
    capsys.readouterr()
    assert main([*track, "min_confidence=1"]) == 0
    (aside,) = Path("outputs").glob("track-*")
    assert f"moved to {aside}" in capsys.readouterr().out
    assert {name: (aside / name).read_bytes() for name in first} == first
    assert Path("outputs/track/tracking_result.zip").read_bytes() != first["tracking_result.zip"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_is_no_success(track, monkeypatch, number, status):
    def wait_for_signal(*_):
        os.kill(os.getpid(), number)
        time.sleep(5)

    monkeypatch.setattr("lidar_sim2real.tracking.tracker.Tracker.update", wait_for_signal)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in background jobs
    try:
        assert main([*track, "out=run"]) == status
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert {path.name for path in Path("run").glob("[!.]*")} == {"config.yaml"}


def test_a_users_own_challenge(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    Path("depot.py").write_text(
        "from pathlib import Path\n"
        "from lidar_sim2real import Outcome\n"
        "from lidar_sim2real.challenges.base import Challenge\n"
        "class Depot(Challenge):\n"
        "    def submit(self, *, bays: int = 2, out: Path): return Outcome(scores={'bays': bays * 10})\n"
        "    def score(self, *, submission, reference, out): return Outcome(scores={'letters': len(submission.name)})\n"
    )
    assert main(["submit", "challenge=depot.Depot", "bays=3", "out=a"]) == 0
    assert main(["score", "challenge=depot.Depot", "submission=four", "reference=x", "out=b"]) == 0
    assert ("bays,30" in Path("a/scores.csv").read_text()) and ("letters,4" in Path("b/scores.csv").read_text())
