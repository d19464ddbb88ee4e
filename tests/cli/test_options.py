from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import pytest
import yaml

from lidar_sim2real.cli.grammar import parse_words, read_config
from lidar_sim2real.cli.manual import shipped_names
from lidar_sim2real.cli.options import load_verb, resolve
from lidar_sim2real.cli.run import to_yaml
from lidar_sim2real.errors import InputError
from lidar_sim2real.settings import Preset
from lidar_sim2real.simulation.config import Rig, Simulation, Site


class Experiment(Preset):
    group: ClassVar[str] = "experiment"

    steps: int = 100
    simulation: Simulation


def make(
    *,
    site: Site | str | Path = "lumpi",
    sensor: Rig | str | Path | None = None,
    checkpoint: str | Path | Sequence[str | Path] = "lumpi",
    columns: Literal[3, 4] | None = None,
    rate: float = 1,
    out: str | Path = "outputs",
): ...


def fit(experiment: Experiment | str | Path, *, simulation: Simulation | None = None, seed: int = 0): ...


def arguments(function, line):
    return resolve(function, parse_words(line.split(), sweeping=False))


@pytest.fixture
def experiment(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("simulation: {site: street, sensor: kitti}")
    return path


def test_text_becomes_a_number_only_where_one_is_wanted():
    got = arguments(make, "out=1.10 checkpoint=[007,1e3] columns=4 rate=1e-3")
    assert (got["out"], got["checkpoint"], got["columns"], got["rate"]) == ("1.10", ["007", "1e3"], 4, 0.001)


def test_deep_overrides_change_the_named_preset_whatever_the_order():
    got = arguments(
        make, "site.clutter=2 site.lanes=[2,3] site.mix.bus=50 site=street sensor=kitti sensor.lidars.0.noise_m=0"
    )
    street = Site.load("street")
    assert got["site"] == street.replace(clutter=2, lanes=(2, 3), mix=street.mix | {"bus": 50})
    assert got["sensor"].lidars[0] == Rig.load("kitti").lidars[0].replace(noise_m=0)


def test_a_verb_without_randomness_takes_a_seed_too():
    assert arguments(make, "seed=3 out=run-${seed}") == arguments(make, "out=run-3")


def test_a_mapping_is_merged():
    assert arguments(make, "site={hills:0}")["site"] == Site.load("lumpi").replace(hills=0)


def test_an_experiments_fields_are_options(experiment):
    got = arguments(fit, f"experiment={experiment} steps=5 simulation.site.clutter=0.5 simulation.sensor=apollo seed=3")
    simulation = Simulation(site=Site.load("street").replace(clutter=0.5), sensor="apollo")
    assert (got["experiment"], got["simulation"], got["seed"]) == (Experiment(steps=5, simulation=simulation), None, 3)


def test_a_resolved_config_resolves_to_itself(experiment):
    for function, line in [(make, "site=street sensor=apollo out=007"), (fit, f"experiment={experiment} steps=5")]:
        first = arguments(function, line)
        assert resolve(function, yaml.safe_load(to_yaml(first))) == first


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("colums=3", r"no option 'colums'\. Did you mean columns\?"),
        ("clutter=3", r"Did you mean site\.clutter\?"),
        ("site.cluter=3", r"no option 'site\.cluter'\. Did you mean site\.clutter\?"),
        ("site=stret", "Try: street"),
        ("site.clutter=-1", r"^site\.clutter: should be greater than or equal to 0 \(got -1\)$"),
        ("site.mix.buss=1", r"site\.mix\.buss: should be 'car'"),
        ("rate=1,2", "add -m"),
        ("rate=nan", "finite"),
        ("rate.x=1", "rate is a single value"),
        ("sensor.tilt_deg=1", "sensor=NAME"),
        ("sensor=kitti sensor.lidars.1.noise_m=0", r"no option 'sensor\.lidars\.1'"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(InputError, match=message):
        arguments(make, line)


def test_mistakes_in_an_experiment_are_named(experiment):
    with pytest.raises(InputError, match="fit needs experiment="):
        arguments(fit, "seed=1")
    with pytest.raises(InputError, match=r"Did you mean simulation\.site\?"):
        arguments(fit, f"experiment={experiment} site.clutter=1")


def test_a_stored_config_cannot_name_code():
    with pytest.raises(InputError, match="_target_"):
        resolve(make, {"site": {"_target_": "os.getcwd"}})


@pytest.mark.parametrize("name", shipped_names("experiment"))
def test_every_shipped_experiment_can_be_changed_and_run_again_from_its_config(name, tmp_path):
    train = load_verb("train")
    first = arguments(train, f"experiment={name} steps=5 learning_rate=1e-5 trainer.devices=2")
    assert (first["experiment"].steps, first["experiment"].trainer.devices) == (5, 2)
    (tmp_path / "config.yaml").write_text(to_yaml(first), encoding="utf-8")
    assert resolve(train, read_config(tmp_path / "config.yaml")) == first
