# A 40-beam sensor like Hesai's Pandar40.
mount: vehicle
ground_z_m: -1.8
lidars:
  - name: 40-beam
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 130
    elevations_deg:
      - {first_deg: -16, last_deg: -7, count: 10}
      - {first_deg: -6, last_deg: 2, count: 25}
      - {first_deg: 3, last_deg: 7, count: 5}
