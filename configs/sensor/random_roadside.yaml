# New sensors on new poles in every scene.
mount: fixed
ground_z_m: -2.5
tilt_deg: 1.5
bad_weather_share: 0.15
random:
  count: [1, 4]
  families: {invented: 25, beams16: 10, beams32: 16, beams40: 7, beams64: 20, beams128: 10, raster: 6, rosette: 6}
  beams: [16, 32, 32, 64, 64, 128]
  height_m: [1.6, 6.5]
  distance_m: [8, 26]
