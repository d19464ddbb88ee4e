# Hesai's XT32 on a small robot.
mount: vehicle
ground_z_m: -0.6
lidars:
  - name: XT32
    steps_per_turn: 2000
    dark_range_m: 80
    noise_m: 0.012
    elevations_deg:
      - {first_deg: -16, last_deg: 15, count: 32}
