import shlex
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.cli.main import main
from lidar_sim2real.cli.manual import COMMON_SETTINGS, shipped_names
from lidar_sim2real.cli.words import to_hydra
from lidar_sim2real.detection.experiment import DetectionExperiment
from lidar_sim2real.errors import InputError
from lidar_sim2real.simulation.config import Rig, Site

AWKWARD = ["my frames", "a=b/c", "données/Straße", "run (1)", "x[1]/y", "O'Brien", "007", "Doe, Jane", "50%#&;", "1e3"]
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def config(capsys):
    """The settings that a command would run with."""

    def composed(line, *words):
        status = main([*shlex.split(line), *words, "--cfg"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return yaml.safe_load(output.out)

    return composed


@pytest.fixture
def error(capsys):
    def message(line):
        assert main([*shlex.split(line), "--cfg"]) == 1
        return capsys.readouterr().err

    return message


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def plain(settings):
    return settings.model_dump(mode="json")


@pytest.mark.parametrize("flags", ["", "-m"])
def test_awkward_text_needs_only_the_shells_quotes(config, flags):
    for first, second in zip(AWKWARD[::2], AWKWARD[1::2], strict=True):
        got = config(f"track {flags}", f"detections={first}", f"poses={second}", "out=a,b")
        assert (got["detections"], got["poses"], got["out"]) == (first, second, "a,b")


def test_lists_quotes_and_escapes_are_hydras(config):
    got = config("detect", "checkpoint=[é.pt, 'b,c',007]", r"frames=x\=y\ z", "columns=4", "+out='a, b'")
    assert (got["checkpoint"], got["frames"], got["columns"], got["out"]) == (
        ["é.pt", "b,c", "007"],
        "x=y z",
        4,
        "a, b",
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text("ab ,='\"\\[]{}()é:#$"))
def test_any_text_survives_hydras_grammar(text):
    assert OverridesParser.create().parse_override(f"key={to_hydra(text)}").value() == text


def test_deep_overrides_change_the_named_preset_whatever_the_order(config):
    got = config(
        "simulate site.clutter=2 site.lanes=[2,3] site.mix.bus=50 site=street sensor=kitti sensor.lidars.0.noise_m=0"
    )
    street = Site.load("street")
    assert got["site"] == plain(street.replace(clutter=2, lanes=(2, 3), mix=street.mix | {"bus": 50}))
    assert got["sensor"]["lidars"][0] == plain(Rig.load("kitti").lidars[0].replace(noise_m=0))


def test_a_mapping_is_merged_and_a_deleted_key_takes_its_default(config):
    got = config("simulate site={hills:0} ~site.bounds_m")
    assert got["site"] == plain(Site.load("lumpi").replace(hills=0, bounds_m=None))


def test_interpolations_reach_defaults_and_the_users_own_variables(config, monkeypatch):
    monkeypatch.setenv("RUNS", "/runs")
    assert config("simulate +tag=a out=${oc.env:RUNS}/${tag}-${site.rural}-${seed}")["out"] == "/runs/a-0-0"
    assert config("train experiment=quick out=runs/${seed}-${batch_size}")["out"] == "runs/0-8"
    assert config("track detections=x seed=3 out=run-${seed}")["out"] == "run-3"


def test_hydras_run_folder_is_out_and_the_last_word_wins(config):
    assert config("track detections=x hydra.run.dir=a")["out"] == "a"
    assert config("track detections=x out=b hydra.run.dir=${out}/${hydra.job.name}")["out"] == "b/track"
    assert config("track detections=x hydra.run.dir=a out=b")["out"] == "b"


def test_a_site_file_needs_only_the_keys_that_differ(config):
    write("busy.yaml", "clutter: 3\nmix: {bus: 40}")
    write("places/town.yaml", "defaults: [street, _self_]\nclutter: 3")
    write("places/hilly.yaml", "defaults: [town, _self_]\nhills: ${.clutter}")
    lumpi = Site.load("lumpi")
    for path, site in {
        "busy.yaml": lumpi.replace(clutter=3, mix=lumpi.mix | {"bus": 40}),
        "places/hilly.yaml": Site.load("street").replace(clutter=3, hills=3),
    }.items():
        assert Site.load(path) == site
        assert config(f"simulate site={path} site.mix.van=1")["site"] == plain(site.replace(mix=site.mix | {"van": 1}))


def test_an_experiment_inherits_and_its_groups_can_be_chosen_again(config):
    write("conf/experiment/mine.yaml", "# @package _global_\ndefaults: [quick, _self_]\nsteps: 3")
    write("conf/sensor/low.yaml", "defaults: [kitti, _self_]\nground_z_m: -1")
    got = config("train --config-dir conf experiment=mine simulation.site=lumpi simulation.sensor=low optimizer=adamw")
    quick = DetectionExperiment.load("quick")
    assert (got["steps"], got["sector_deg"]) == (3, quick.sector_deg)
    assert got["simulation"]["site"] == plain(Site.load("lumpi"))
    assert got["simulation"]["sensor"] == plain(Rig.load("kitti").replace(ground_z_m=-1))
    assert got["simulation"]["labels"] == plain(quick.simulation.labels)
    assert "AdamW" in got["optimizer"]["_target_"]
    assert DetectionExperiment.load("conf/experiment/mine.yaml") == quick.replace(steps=3)


def test_an_experiment_file_may_name_its_presets_as_values(config):
    write("mine.yaml", "task: detection\nmodel: sparse_unet\nsimulation: {site: street}\nsteps: 9")
    got = config("train experiment=mine.yaml simulation.site.clutter=0.5 model=second")
    assert got["simulation"]["site"] == plain(Site.load("street").replace(clutter=0.5))
    assert got["model"] == config("train experiment=quick model=second")["model"]


def test_a_group_can_be_switched_off_or_given_several_options(config):
    got = config("train experiment=quick ~augmentations scheduler=null callbacks=[default,ema] ~trainer.devices")
    assert (got["augmentations"], got["scheduler"], len(got["callbacks"]), got["trainer"]["devices"]) == (
        {},
        None,
        1,
        1,
    )
    assert list(config("train ~augmentations.flip")["augmentations"]) == ["rotation", "scaling"]


def test_another_site_keeps_the_experiments_sensor_and_labels(config):
    simulation = config("train experiment=lumpi simulation.site=street")["simulation"]
    assert (simulation["sensor"], len(simulation["labels"]["kinds"])) == (plain(Rig.load("lumpi")), 8)


def test_a_users_root_config(config):
    write("conf/mine.yaml", "defaults: [simulate, override site: street, _self_]\ncount: 7")
    got = config("simulate --config-dir conf --config-name mine seed=2")
    assert (got["count"], got["seed"], got["site"]) == (7, 2, plain(Site.load("street")))


def test_info_shows_the_defaults_tree(capsys):
    assert main(["train", "experiment=quick", "--info", "defaults-tree"]) == 0
    assert "experiment: quick" in capsys.readouterr().out


def test_submit_trains_only_as_told(config, error):
    assert "steps" not in config("submit")
    assert config("submit steps=100")["steps"] == 100
    assert config("submit experiment=lumpi")["task"] == "detection"
    assert "kit" not in config("submit challenge=apollo frames=007 seed=1")
    assert "frames= is an option of challenge=apollo" in error("submit frames=x")
    assert "nothing to train" in error("submit experiment=null")


@pytest.mark.parametrize("verb", COMMON_SETTINGS)
def test_the_settings_in_the_help_exist(config, verb):
    config(verb, *COMMON_SETTINGS[verb])


@pytest.mark.parametrize(
    "line",
    [
        "simulate site=street sensor=apollo out=007",
        "submit steps=5",
        *(f"train experiment={name} steps=5 learning_rate=1e-5" for name in shipped_names("experiment")),
    ],
)
def test_a_resolved_config_resolves_to_itself(config, line):
    first = config(line)
    write("run/config.yaml", yaml.safe_dump(first, sort_keys=False))
    verb = line.split()[0]
    assert config(f"{verb} --config run/config.yaml") == first
    if "experiment" not in line:
        assert config(f"{verb} --config-dir run --config-name config") == first


def test_the_config_of_a_training_by_the_first_release_still_runs(config):
    got = config(f"train --config {FIXTURES / 'train_config_0.1.0.yaml'} steps=7")
    assert (got["steps"], got["seed"], got["simulation"]["site"]["clutter"]) == (7, 3, 0.5)


def test_submit_tells_labels_for_validation_from_the_experiments_settings(config):
    labels_only = config("submit validation=007")
    assert labels_only["validation_set"] == "007" and "steps" not in labels_only
    both = config("submit validation=Measurement4 validation.frames=0")
    assert (both["validation_set"], both["validation"]["frames"]) == ("Measurement4", 0)


def test_a_submit_config_of_the_first_release_keeps_the_default_experiment(config):
    assert config(f"submit --config {FIXTURES / 'submit_config_0.1.0.yaml'}") == config("submit thorough=false")


def test_an_experiments_setting_may_be_spelt_under_its_name(config):
    assert config("train experiment=quick experiment.steps=3")["steps"] == 3


def test_a_folder_is_named_after_a_groups_choice(config):
    assert config("train experiment=quick 'out=runs/${experiment}-${optimizer}'")["out"] == "runs/quick-muon"
    assert config("simulate site=street 'out=runs/${site}'")["out"] == "runs/street"


def test_a_config_file_as_people_write_it(config):
    Path("run.yaml").write_bytes(
        "\ufeffdetections: 2011_09_26\r\nposes: 1.10\r\nreference: No\r\nout: Zoë\r\n".encode()
    )
    got = config("track --config run.yaml max_lost_s=1")
    assert [got[key] for key in ("detections", "poses", "reference", "out")] == ["2011_09_26", "1.10", "No", "Zoë"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate cont=3", "no option 'cont'. Did you mean count"),
        ("simulate +cont=3", "no option 'cont'. Did you mean count"),
        ("simulate clutter=3", "Did you mean site.clutter?"),
        ("simulate site.cluter=3", "no option 'site.cluter'. Did you mean site.clutter?"),
        ("simulate site=stret", "Try: street"),
        ("simulate site.clutter=-1", "Error: site.clutter: should be greater than or equal to 0 (got -1)\n"),
        ("simulate site.mix.buss=1", "site.mix.buss: should be 'car'"),
        ("simulate seed=1,2", "add --multirun"),
        ("simulate density=nan", "density: should be"),
        ("simulate count.x=1", "count is a single value"),
        ("simulate sensor.tilt_deg=1", "sensor=NAME"),
        ("simulate sensor=kitti sensor.lidars.1.noise_m=0", "no option 'sensor.lidars.1.noise_m'"),
        ("simulate out=${nothing}", "'nothing' not found"),
        ("simulate count", "needs quotes"),
        ("simulate out=", "has no value"),
        ("simulate site._target_=os.getcwd", "_target_"),
        ("train site.clutter=1", "Did you mean simulation.site"),
        ("train stesp=1", "Did you mean steps?"),
        ("submit challenge=apolo", "Did you mean apollo?"),
    ],
)
def test_mistakes_are_named(error, line, message):
    assert message in error(line)


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize("text", ["mount: 2024-13-45", "a: " + "[" * 600 + "]" * 600, LAUGHS, "- 1", "a: 1\na: 2"])
def test_odd_yaml_is_refused_without_a_traceback(error, text):
    write("odd.yaml", text)
    assert "odd.yaml" in (message := error("simulate sensor=odd.yaml")) or "sensor.mount" in message
    with pytest.raises(InputError if "mount" not in text else ValueError):
        Rig.load("odd.yaml")
