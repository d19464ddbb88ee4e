# CenterPoint's: a focal loss on the heat maps, and L1 on the boxes' codes.
_target_: lidar_sim2real.detection.heat_maps.HeatMapLoss
heat_weight: 1.0
box_weight: 2.0
focal_gamma: 2.0
