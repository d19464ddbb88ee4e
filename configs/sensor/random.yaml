# A new rig on the vehicle in every scene, for models that must meet unknown ones. Most are on the roof of a car.
mount: vehicle
tilt_deg: 0.8
bad_weather_share: 0.15
random:
  families: {invented: 14, beams16: 16, beams32: 22, beams40: 10, beams64: 18, beams128: 8, raster: 5, rosette: 7}
  beams: [16, 32, 32, 40, 64, 64, 128]
  height_m: [1.5, 2.25]
  unusual_height_m: [0.4, 3.5]
  unusual_height_share: 0.28
  stacked_share: 0.2
  bumper_share: 0.08
  body_share: 0.25
  axle_origin_share: 0.2
  turned_share: 0.2
  uncompensated_share: 0.35
