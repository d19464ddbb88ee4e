# The 64-beam sensor of the Apollo contest.
mount: vehicle
ground_z_m: -1.91
lidars:
  - name: HDL-64E S3
    steps_per_turn: 1800
    elevations_deg:
      - {first_deg: -24.35, last_deg: -8.56, count: 32}
      - {first_deg: -8.28, last_deg: 2.18, count: 32}
