# Offsets, log sizes and the turn, relative to a reference box. Decoded sizes stay within these limits.
_target_: lidar_sim2real.detection.coders.ResidualCoder
min_size_m: 0.1
max_size_m: 30.0
