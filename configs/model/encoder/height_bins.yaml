# Fixed features of pillars, from the points that stand between these heights above the ground.
_target_: lidar_sim2real.detection.encoders.HeightBinEncoder
min_height_m: 0.2
max_height_m: 4.4
