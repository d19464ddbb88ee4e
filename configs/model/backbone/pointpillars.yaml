# PointPillars' dense 2D network over pillars, of the model's first three widths.
_target_: lidar_sim2real.detection.dense_backbones.PointPillars
