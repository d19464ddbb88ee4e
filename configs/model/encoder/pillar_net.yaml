# PointPillars' learnt features, from the points between floor_m and floor_m + span_m.
_target_: lidar_sim2real.detection.encoders.PillarFeatureNet
floor_m: -3.0
span_m: 6.0
width: 64
max_points: 32 # of a pillar; null: all
offset_in_z: true # from the pillar's centre, as in OpenPCDet. The paper has only those in x and y
