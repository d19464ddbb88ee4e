# PointPillars' dense 2D network over pillars, of the model's first three widths.
_target_: lidar_sim2real.detection.dense_backbones.PointPillars
layers: [3, 5, 5] # of each level, after its strided one
upsampled_width: 128 # of each level, before they are joined
out_width: null # a number adds a layer that narrows the joined levels
