# An Ouster OS1-64. V2X-Real's roadside one is v2x_real.
mount: vehicle
ground_z_m: -2.2
lidars:
  - name: OS1-64
    steps_per_turn: 1024
    dark_range_m: 55
    noise_m: 0.025
    elevations_deg:
      - {first_deg: -16.7, last_deg: 16.7, count: 64}
