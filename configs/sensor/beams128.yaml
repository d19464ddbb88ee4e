# A 128-beam sensor like Hesai's Pandar128, on a car.
mount: vehicle
ground_z_m: -2
lidars:
  - name: 128-beam
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 150
    elevations_deg:
      - -25
      - {first_deg: -24, last_deg: -6.5, count: 36}
      - {first_deg: -6, last_deg: 2, count: 65}
      - {first_deg: 2.5, last_deg: 14.4, count: 26}
