# CenterPoint's: a heat map for each class, and a box at each site.
_target_: lidar_sim2real.detection.heat_maps.HeatMapHead
width: 64
branches: [2, 1, 3, 2] # the numbers of the box's code that have layers of their own: offset, z, size and heading
prior_logit: -2.19 # a chance of 0.1
