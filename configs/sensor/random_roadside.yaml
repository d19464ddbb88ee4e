# New sensors on new poles in every scene.
mount: fixed
ground_z_m: -2.5
tilt_deg: 1.5
random: {count: [1, 4], beams: [16, 32, 32, 64, 64, 128], height_m: [1.6, 6.5], distance_m: [8, 26]}
