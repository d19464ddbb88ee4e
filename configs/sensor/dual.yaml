# Two stacked VLP-32Cs, one of them upside down. As in Argoverse 2, frames are given from the rear axle.
mount: vehicle
ground_z_m: -0.35
lidars:
  - name: upper VLP-32C
    position_m: [1.35, 0, 1.65]
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 110
    divergence_mrad: 3
    elevations_deg: [
      -25, -15.6, -11.3, -8.8, -7.3, -6.1, -5.3, -4.7, {first_deg: -4, last_deg: 1.67, count: 18}, 2.3, 3.3, 4.7, 7,
      10.3, 15]
  - name: lower VLP-32C
    position_m: [1.35, 0, 1.54]
    rotation_deg: [180, 0, 180]
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 110
    divergence_mrad: 3
    elevations_deg: [
      -25, -15.6, -11.3, -8.8, -7.3, -6.1, -5.3, -4.7, {first_deg: -4, last_deg: 1.67, count: 18}, 2.3, 3.3, 4.7, 7,
      10.3, 15]
