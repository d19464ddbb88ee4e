# Only the site at an object's centre predicts it. It needs a dense backbone, which has a site everywhere.
_target_: lidar_sim2real.detection.assigners.CentreAssigner
spread: 0.25 # of the Gaussian, as a share of the root of the footprint's area
min_spread: 0.8 # in strides
beta: 4.0
