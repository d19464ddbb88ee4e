import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.geometry.poses import make_pose, transform_points
from lidar_sim2real.geometry.projection import Camera

MOUNT = make_pose((0.3, 0.1, -0.1), 0.02, -0.01, 0.03)
CAMERA = Camera(np.array([[600, -700, 0], [180, 0, -700], [1, 0, 0]]) @ np.linalg.inv(MOUNT)[:3], 1242, 375)


@given(st.floats(0, 1241), st.floats(0, 374), st.floats(0.5, 200))
@settings(max_examples=25, deadline=None)
def test_rays_project_back_onto_their_pixels_in_every_view(u, v, depth_m):
    pixel = np.array([u, v])
    point = CAMERA.centre + depth_m * CAMERA.rays(pixel)
    np.testing.assert_allclose(np.hstack(CAMERA.project(point)), [u, v, depth_m], atol=1e-6)
    np.testing.assert_allclose(CAMERA.cropped(9, 119, 10, 10).project(point)[0], pixel - (9, 119), atol=1e-6)
    np.testing.assert_allclose(CAMERA.shrunk(2).project(point)[0], (pixel - 0.5) / 2, atol=1e-6)


def test_an_image_box_holds_just_the_part_of_a_box_in_front_of_the_camera():
    rng = np.random.default_rng(0)
    boxes = rng.uniform([-4, -6, -1.5, 1, 1, 1, -3], [12, 6, 0, 8, 2, 2, 3], (60, 7))
    lattice = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 3)] * 2, np.linspace(-0.5, 0.5, 2000)), -1).reshape(-1, 3)
    lines = np.vstack([np.roll(lattice, turn, axis=1) for turn in range(3)])
    for box, found in zip(boxes, CAMERA.image_boxes(boxes), strict=True):
        pixels, depths = CAMERA.project(transform_points(lines * box[3:6], make_pose(box[:3], box[6])))
        pixels = pixels[depths > 0.1].clip(0, (1241, 374))
        is_seen = len(pixels) and np.ptp(pixels, axis=0).all()
        np.testing.assert_allclose(found, [*pixels.min(axis=0), *pixels.max(axis=0)] if is_seen else 0, atol=5)
