# KITTI's Velodyne HDL-64E.
mount: vehicle
ground_z_m: -1.73
lidars:
  - name: HDL-64E
    steps_per_turn: 2000
    noise_m: 0.022
    drop_rate: 0.03
    elevations_deg:
      - {first_deg: -23.6, last_deg: -8.5, count: 32}
      - {first_deg: -8.1, last_deg: 2.4, count: 32}
