import errno
import inspect
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lidar_sim2real import VERBS, storage
from lidar_sim2real.cli.main import main
from lidar_sim2real.cli.manual import read_verb
from lidar_sim2real.cli.options import load_verb


def test_help_lists_the_verbs_without_loading_anything_heavy():
    script = (
        "import sys; from lidar_sim2real.cli.main import main; main(['--help']); main(['train', '--help']); "
        "assert not {'numpy', 'torch', 'hydra', 'pydantic'} & sys.modules.keys()"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(f"\n  {verb} " in shown for verb in VERBS)
    assert "experiment=lumpi" in shown


@pytest.mark.parametrize("verb", VERBS)
def test_every_option_has_help_and_every_example_is_valid(verb, capsys):
    page = read_verb(verb)
    assert [option.name for option in page.options if option.help] == [*inspect.signature(load_verb(verb)).parameters]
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
        ("track detections=nowhere", "nowhere does not exist"),
        ("track --config nowhere.yaml", "nowhere.yaml: No such file"),
        ("track -m detections=x min_confidenc=0.1,0.2", "Did you mean min_confidence?"),
        ("track detections=x launcher=slurm", "Did you mean submitit_slurm?"),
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
