"""Finding sensors that `twin` has not been told about."""

from functools import cache

import numpy as np
import pytest
from bag_files import write_bag
from PIL import Image

from lidar_sim2real.errors import InputError
from lidar_sim2real.formats.clouds import find_frames
from lidar_sim2real.geometry.poses import tilt_deg, transform_points
from lidar_sim2real.simulation.config import Lidar, Rig, Simulation, Site
from lidar_sim2real.simulation.generator import Generator
from lidar_sim2real.simulation.twin.beams import pose_of
from lidar_sim2real.simulation.twin.lone_sensor import find_lidar
from lidar_sim2real.simulation.twin.rig_fitting import fit_rig
from lidar_sim2real.simulation.twin.site_frames import sample_site
from lidar_sim2real.simulation.twin.store import load_twin
from lidar_sim2real.verbs.twin import twin

FAN_DEG = (-31, -24.5, -19, -15.2, -12, -9.7, -8, -6.6, -5.5, -4.7, -4.1, -3.7, -3.4, -3.2)
POLE = Lidar(elevations_deg=FAN_DEG, steps_per_turn=700, position_m=(12, 13, 4.5), rotation_deg=(200, 3, -2))
WEDGE = POLE.replace(position_m=(-13, -12, 6), rotation_deg=(40, 18, 4), field_deg=120, steps_per_turn=1500)
SITE = Site.load("lumpi").replace(bounds_m=(-40, -40, -3, 40, 40, 12))


@cache
def frames_of(*lidars):
    rig = Rig(mount="fixed", lidars=lidars, tilt_deg=0, variation=0)
    scene = Generator(Simulation(site=SITE, sensor=rig)).scene(0)
    return [scene.scan(scene.snapshot()).points[:, :3] for _ in range(4)]


@pytest.mark.parametrize(("lidar", "axes"), [(POLE, "map"), (WEDGE, "map"), (WEDGE, "own")])
def test_pose_and_beams_are_found_in_any_axes_and_order(lidar, axes):
    to_saved = np.linalg.inv(pose_of(lidar)) if axes == "own" else pose_of(POLE.replace(position_m=(5e5, 6e6, 50)))
    shuffle = np.random.default_rng(0).permutation
    site = sample_site(shuffle(transform_points(points, to_saved).round(3)) for points in frames_of(lidar))
    (found,) = fit_rig(None, site, 0)[0].lidars
    error = np.linalg.inv(site.levelling.pose @ to_saved @ pose_of(lidar)) @ pose_of(found)
    assert np.linalg.norm(error[:3, 3]) < 0.02 and tilt_deg(error[:3, 2]) < 0.03
    np.testing.assert_allclose(found.elevations_deg, FAN_DEG, atol=0.03)
    assert found.steps_per_turn == pytest.approx(lidar.steps_per_turn, rel=0.01)
    assert found.field_deg == pytest.approx(lidar.field_deg, abs=1)
    assert lidar.field_deg == 360 or error[0, 0] > np.cos(np.radians(1))


def test_a_twin_from_a_bag_alone_simulates_its_sensor(tmp_path):
    frames = [transform_points(points, np.linalg.inv(pose_of(WEDGE))) for points in frames_of(WEDGE)]
    bag = write_bag(tmp_path / "pole.bag", frames, [(1_700_000_000 + 3 * n) * 10**9 for n in range(4)])
    outcome = twin(real=bag, out=tmp_path / "out")
    assert "14 beams from -31.0° to -3.2°" in outcome.notes[0]
    assert load_twin(tmp_path / "out").provenance.real_frames[1].id == "pole/1700000003.000000000.msg"
    simulated = next(Generator(Simulation(twin=tmp_path / "out")).frames(1))
    assert len(simulated.points) == pytest.approx(len(frames[0]), rel=0.2)
    titles = np.split(np.asarray(Image.open(tmp_path / "out/comparison.png"))[:28], 2, axis=1)
    assert 0 < (titles[0] > 200).sum() < (titles[1] > 200).sum()


def test_merged_sensors_are_refused():
    with pytest.raises(InputError, match=r"several sensors were merged.*scan: rosette"):
        fit_rig(None, sample_site(frames_of(POLE, WEDGE)), 0)


def test_a_rosette_shows_no_beams_and_is_taken_as_given():
    rosette = WEDGE.replace(scan="rosette")
    site = sample_site(frames_of(rosette))
    assert find_lidar(site.frames, site.frames[0], np.eye(4), np.random.default_rng(0)) is None
    assert fit_rig(Rig(mount="fixed", lidars=[rosette]), site, 0)[0].lidars == (rosette,)


def test_a_real_sensor_is_found_in_other_axes(real_data):
    moved = pose_of(WEDGE)
    frames = find_frames(real_data / "sensors/lyft/pcd")[:4]
    site = sample_site(transform_points(frame.read(), moved) for frame in frames)
    (found,) = fit_rig(None, site, 0)[0].lidars
    assert found.beam_count() == 40 and found.steps_per_turn == pytest.approx(1800, rel=0.02)
    np.testing.assert_allclose(found.position_m, (site.levelling.pose @ moved)[:3, 3], atol=0.05)
