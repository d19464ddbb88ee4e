# A sensor like Livox's Horizon, on a car: 24,000 pulses a frame, in a pattern that never repeats.
mount: vehicle
ground_z_m: -1.8
lidars:
  - name: rosette
    scan: rosette
    field_deg: 81.7
    steps_per_turn: 1650
    max_range_m: 200
    dark_range_m: 120
    noise_m: 0.018
    elevations_deg:
      - {first_deg: -12.5, last_deg: 12.5, count: 64}
