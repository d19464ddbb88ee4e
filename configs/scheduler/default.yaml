# A short warm-up, a plateau, and a long straight fall to nothing.
_target_: lidar_sim2real.training.optimizers.WarmupStableDecay
