# A new sensor on the vehicle in every scene, for models that must meet unknown ones.
mount: vehicle
tilt_deg: 0.8
random: {beams: [32, 32, 40, 64, 64, 128], height_m: [1.4, 2.2]}
