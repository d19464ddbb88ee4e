# A forward-looking sensor like RoboSense's M1, above a car's windscreen.
mount: vehicle
ground_z_m: -1.6
lidars:
  - name: raster
    scan: raster
    field_deg: 120
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 160
    noise_m: 0.02
    elevations_deg:
      - {first_deg: -12.5, last_deg: 12.5, count: 125}
