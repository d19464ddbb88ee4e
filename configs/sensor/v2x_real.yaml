# V2X-Real's roadside Ouster OS1-64. It is tilted by about 3° on a site that slopes by 6°, so it leans by 3° to 9°
# from the ground's own level.
mount: fixed
ground_z_m: -2.2
tilt_deg: 4
lidars:
  - name: OS1-64
    steps_per_turn: 1024
    dark_range_m: 55
    noise_m: 0.025
    elevations_deg:
      - {first_deg: -16.7, last_deg: 16.7, count: 64}
