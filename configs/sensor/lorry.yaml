# Hesai's Pandar64 on the cab of a lorry.
mount: vehicle
ground_z_m: -3.3
lidars:
  - name: Pandar64
    steps_per_turn: 1800
    max_range_m: 200
    dark_range_m: 150
    noise_m: 0.012
    elevations_deg: [
      -25, -19, {first_deg: -14, last_deg: -7, count: 8}, {first_deg: -6, last_deg: 2, count: 49}, 3, 5, 8, 11, 15]
