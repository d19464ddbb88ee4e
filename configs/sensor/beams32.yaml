# A 32-beam sensor like Velodyne's HDL-32E.
mount: vehicle
ground_z_m: -1.84
lidars:
  - name: 32-beam
    steps_per_turn: 1085
    max_range_m: 100
    dark_range_m: 70
    elevations_deg:
      - {first_deg: -30.67, last_deg: 10.67, count: 32}
