# CenterPoint's on KITTI: SECOND's, without the noise.
defaults: [second, _self_]

object_noise: null
