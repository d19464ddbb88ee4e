# Velodyne's VLP-16, on a car.
mount: vehicle
ground_z_m: -1.75
lidars:
  - name: VLP-16
    steps_per_turn: 1800
    max_range_m: 100
    dark_range_m: 70
    divergence_mrad: 3
    elevations_deg:
      - {first_deg: -15, last_deg: 15, count: 16}
