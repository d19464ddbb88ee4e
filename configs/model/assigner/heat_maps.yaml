# CenterPoint's Gaussians, on each class's own map. It needs a dense backbone, which has a site everywhere.
_target_: lidar_sim2real.detection.heat_maps.HeatMapAssigner
overlap: 0.1 # the smaller, the wider a Gaussian
min_radius: 2 # in cells
beta: 4.0
