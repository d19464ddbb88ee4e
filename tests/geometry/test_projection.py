import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lidar_sim2real.geometry.poses import make_pose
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
