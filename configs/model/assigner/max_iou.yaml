# An anchor is positive from the first IoU up, negative below the second, and ignored in between. By kind or by class.
_target_: lidar_sim2real.detection.anchors.MaxIouAssigner
thresholds:
  car: {positive: 0.6, negative: 0.45}
  small_van: {positive: 0.6, negative: 0.45}
  van: {positive: 0.6, negative: 0.45}
  truck: {positive: 0.6, negative: 0.45}
  bus: {positive: 0.6, negative: 0.45}
  person: {positive: 0.5, negative: 0.35}
  bicycle: {positive: 0.5, negative: 0.35}
  motorcycle: {positive: 0.5, negative: 0.35}
