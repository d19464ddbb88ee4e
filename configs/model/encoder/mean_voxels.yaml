# SECOND's voxels, each the mean of its points, between floor_m and floor_m + span_m.
_target_: lidar_sim2real.detection.encoders.MeanVoxelEncoder
floor_m: -3.0
span_m: 6.0
layers: 40
max_points: 5 # of a voxel; null: all
