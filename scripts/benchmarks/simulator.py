"""Frames a second on one core, labels and new scenes included, against Open3D casting the same rays at the same scene.

Open3D's side only builds a `RaycastingScene` and casts: making the scene, placing the actors, glass, foliage, noise and
labels are all free for it. It needs the viewer extra.
"""

import argparse
import time

import numpy as np
import open3d

from lidar_sim2real.geometry.poses import transform_points
from lidar_sim2real.simulation.assets import catalogue
from lidar_sim2real.simulation.assets.mesh import Mesh
from lidar_sim2real.simulation.config import Simulation
from lidar_sim2real.simulation.generator import FRAMES, Generator
from lidar_sim2real.simulation.scene import Scene
from lidar_sim2real.simulation.sensor.casting import Viewpoint, actor_poses, into_world

CASES = {  # the site, the share of the rays, and the frames in a scene as in training
    "64-beam sweep": ("street", 1, 16),
    "LUMPI training frame": ("lumpi", 0.26, 12),
    "LUMPI frame, full density": ("lumpi", 1, 12),
}


def open3d_seconds(scene: Scene) -> float:
    moment = scene.snapshot()
    meshes = [scene.library.assets[asset].mesh for asset in moment.actors["asset"]]
    placed = zip(meshes, moment.actors["scale"], actor_poses(moment.actors), strict=True)
    mesh = Mesh.join(
        [scene.environment.mesh, *(m.with_vertices(transform_points(m.vertices * s, pose)) for m, s, pose in placed)]
    )
    views = [Viewpoint(moment.view.pose @ scanner.pose, np.zeros(3)) for scanner in scene.scanners]
    rays = np.vstack([np.hstack(into_world(s.rays, view)) for s, view in zip(scene.scanners, views, strict=True)])
    started = time.process_time()
    plain = open3d.t.geometry.RaycastingScene(nthreads=1)
    plain.add_triangles(mesh.vertices, mesh.triangles.astype(np.uint32))
    plain.cast_rays(rays, nthreads=1)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--scenes", type=int, default=8)
    count = parser.parse_args().scenes
    for name, variants in catalogue.ROAD_USER_VARIANTS.items():  # a long run builds each shape once
        for number in range(variants):
            catalogue.road_user(name, number)
    for name in catalogue.SCENERY:
        for number in range(catalogue.SCENERY_VARIANTS):
            catalogue.scenery(name, number)
    print("| Frames | Ours, a second | Open3D, a second | Ratio |\n|---|---|---|---|")
    for name, (site, density, per_scene) in CASES.items():
        generator = Generator(Simulation(site=site, seed=11))
        ours = 0.0
        theirs = 0.0
        next(generator.frames(1))
        for index in range(count):
            started = time.process_time()
            scene = generator.scene(index, FRAMES, density)
            for _ in range(per_scene):
                scene.scan(scene.snapshot())
            ours += (time.process_time() - started) / per_scene
            theirs += min(open3d_seconds(scene) for _ in range(2))
        print(f"| {name} | {count / ours:.1f} | {count / theirs:.1f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
