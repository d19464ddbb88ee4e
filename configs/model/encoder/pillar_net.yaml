# PointPillars' learnt features, from the points between floor_m and floor_m + span_m.
_target_: lidar_sim2real.detection.encoders.PillarFeatureNet
floor_m: -3.0
span_m: 6.0
width: 64
