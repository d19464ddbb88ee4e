# Every site on an object predicts it.
_target_: lidar_sim2real.detection.assigners.FootprintAssigner
margin: 0.55 # around a footprint, in strides
positive_weight: 2.0
balance: 0.6 # 0: all sites count alike; 1: all objects do
