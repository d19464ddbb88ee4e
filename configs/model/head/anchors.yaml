# Anchors for a sensor 1.73 m up. Each is listed by kind, or by a class's own name, which comes first.
_target_: lidar_sim2real.detection.anchors.AnchorHead
anchors:
  # OpenPCDet's for KITTI.
  car: {size_m: [3.9, 1.6, 1.56], bottom_m: -1.78}
  person: {size_m: [0.8, 0.6, 1.73], bottom_m: -0.6}
  bicycle: {size_m: [1.76, 0.6, 1.73], bottom_m: -0.6}
  # Usual sizes, for labels that have these classes too.
  small_van: {size_m: [4.3, 1.8, 1.8], bottom_m: -1.78}
  van: {size_m: [5.3, 2.0, 2.2], bottom_m: -1.78}
  truck: {size_m: [8.5, 2.5, 3.2], bottom_m: -1.78}
  bus: {size_m: [11.6, 2.5, 3.4], bottom_m: -1.78}
  motorcycle: {size_m: [1.95, 0.75, 1.7], bottom_m: -1.78}
headings_deg: [0, 90]
prior_logit: -4.6 # a chance of 0.01
