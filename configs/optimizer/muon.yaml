# Muon, with Adam for vectors and narrow layers. An optimizer is given `learning_rate` and `weight_decay`.
_target_: lidar_sim2real.training.optimizers.Muon
