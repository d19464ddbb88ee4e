import csv
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lidar_sim2real.cli import sweep
from lidar_sim2real.cli.main import main
from lidar_sim2real.cli.sweep_table import Run, summarise


def table(out):
    with Path(out, "sweep.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def in_process(monkeypatch):
    """Runs without a process each, which is quicker."""
    monkeypatch.setattr(sweep._Job, "_start", lambda job, record, **_: main([job.loader.verb, f"--job={record}"]))


def test_seeds_are_summed_up_and_one_that_changes_nothing_is_named(track, in_process, capsys):
    assert main([*track, "-m", "seed=1,2", "min_confidence=1,0.5", "maximize=MOTA", "out=sweep"]) == 0
    best, *_, worst = table("sweep")
    assert (best["min_confidence"], best["MOTA_mean"], best["MOTA_std"]) == ("0.5", best["MOTA"], "0.0")
    assert worst["MOTA_mean"] == "0.0"
    shown = capsys.readouterr().out
    assert "the seed changes nothing" in shown and "0.0000 ± 0.0000" in shown


def test_settings_are_ranked_by_their_mean_over_seeds(tmp_path):
    scores = {("a", 0): 0.9, ("a", 1): 0.1, ("b", 0): 0.6, ("b", 1): 0.8}
    runs = [Run("", {"model": model, "seed": seed}, {"mAP": score}) for (model, seed), score in scores.items()]
    assert summarise(runs, [tmp_path], {"maximize": "mAP"}, [])
    rows = table(tmp_path)
    assert [row["model"] + row["seed"] for row in rows] == ["b1", "b0", "a0", "a1"]
    assert [float(rows[0][key]) for key in ("mAP_mean", "mAP_std")] == pytest.approx([0.7, 0.02**0.5])


def test_chosen_scores_are_shown_with_their_intervals(tmp_path, capsys):
    run = Run("", {"model": "a"}, {"mAP": 0.25, "AP": 0.5, "seconds": 120.0}, intervals={"AP": [0.4, 0.6]})
    assert not summarise([run, Run("", {"model": "b"}, error="no")], [tmp_path], {}, [], ["AP", "seconds", "speed"])
    shown = capsys.readouterr().out
    assert "0.500 (0.400 to 0.600)  120" in shown and "0.25" not in shown and "no speed to show" in shown
    assert [(row["mAP"], row["AP_low"], row["AP_high"]) for row in table(tmp_path)] == [
        ("0.25", "0.4", "0.6"),
        ("",) * 3,
    ]


def test_out_may_name_each_runs_folder(track, in_process):
    assert main([*track, "-m", "max_lost_s=1,2", "out=runs/lost-${max_lost_s}"]) == 0
    assert [row["folder"] for row in table("runs")] == ["runs/lost-1", "runs/lost-2"]


def test_a_root_config_may_hold_the_sweep(track, in_process):
    Path("conf").mkdir()
    hydra = {"mode": "MULTIRUN", "sweeper": {"params": {"+max_lost_s": "1,2"}}, "sweep": {"dir": "sweep"}}
    Path("conf/mine.yaml").write_text(yaml.safe_dump({"defaults": ["track", "_self_"], "hydra": hydra}))
    assert main([*track, "--config-dir", "conf", "--config-name", "mine"]) == 0
    assert [row["max_lost_s"] for row in table("sweep")] == ["1", "2"]


def test_a_sweep_survives_a_failed_run_and_ranks_the_rest(track, capsys):
    assert main([*track, "-m", "min_confidence=1,=7,0.5", "maximize=MOTA", "out=é, a=b"]) == 1
    best, worst, failed = table("é, a=b")
    assert [row["min_confidence"] for row in (best, worst, failed)] == ["0.5", "1", "'=7"]
    assert float(best["MOTA"]) > 0.5 > float(worst["MOTA"])
    assert (failed["status"], failed["MOTA"]) == ("failed", "")
    assert "min_confidence: should be a valid number" in failed["error"]
    for row in (best, worst):
        config = yaml.safe_load(Path(row["folder"], "config.yaml").read_bytes())
        assert (config["min_confidence"], config["out"]) == (float(row["min_confidence"]), row["folder"])
    assert capsys.readouterr().out.split()[:2] == ["min_confidence", "MOTA"]


def test_only_the_same_run_gets_the_same_folder_and_a_crash_is_recorded(track, monkeypatch):
    monkeypatch.setattr(sweep._Job, "_start", lambda *_, **__: -9)

    def folders(*words):
        assert main([*track, "-m", *words, "out=sweep"]) == 1
        assert {row["error"] for row in table("sweep")} == {"killed by signal 9"}
        return {row["folder"] for row in table("sweep")}

    first = folders("max_lost_s=1,1")
    assert len(first) == 2
    assert folders("max_lost_s=1,1") == first
    assert not first & (folders("max_lost_s=1,1", "offline=true") | folders("max_lost_s=range(2,4)"))


def test_optuna_searches_and_outlives_a_failed_trial(track, in_process):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = {"sweeper": "optuna", "sweeper.n_trials": 3, "maximize": "MOTA", "out": "search"}
    Path("search.yaml").write_text(yaml.safe_dump(search | {"sweep": {"min_confidence": "interval(0.4, 1.4)"}}))
    main([*track, "--config", "search.yaml"])
    rows = table("search")
    assert len(rows) == 3
    assert {row["status"] for row in rows} == {"done", "failed"}
    assert all((float(row["min_confidence"]) > 1) == (row["status"] == "failed") for row in rows)


def test_optuna_stops_at_once_for_a_mistyped_score(track, in_process, capsys):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    assert (
        main(
            [
                *track,
                "sweeper=optuna",
                "sweeper.n_trials=3",
                "maximize=mota",
                "max_lost_s=interval(1.0,2.0)",
                "out=search",
            ]
        )
        == 1
    )
    assert len(table("search")) == 1
    assert "Did you mean MOTA?" in capsys.readouterr().out


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(track, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    command = [*track, f"launcher={launcher}", "min_confidence=0.5,1", "out=é, a=b"]
    subprocess.run([sys.executable, "-m", "lidar_sim2real", *command], check=True)  # their workers would outlive a test
    assert [float(row["MOTA"]) > 0.5 for row in table("é, a=b")] == [True, False]
