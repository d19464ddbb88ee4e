# `kitti` without Truck: the three classes that its benchmark scores, and that papers train on.
sink: 0.1
min_points: 4
kinds:
  car: {classes: {Car: 1}, size_m: [3.90, 1.63, 1.53], follow: [0.8, 0.6, 0.9], margin_m: [0.1, 0.1, 0]}
  small_van: {classes: {Car: 1}, size_m: [4.25, 1.75, 1.81], follow: [0.8, 0.6, 0.9], margin_m: [0.1, 0.1, 0]}
  van: {classes: {Car: 1}, margin_m: [0, 0, 0.05]}
  person: {classes: {Pedestrian: 1}, size_m: [0.82, 0.63, 1.76], follow: [0.3, 0.3, 1]}
  bicycle: {classes: {Cyclist: 1}, size_m: [1.76, 0.63, 1.74], follow: [0.2, 0.5, 0.8]}
  motorcycle: {classes: {Cyclist: 1}, size_m: [1.90, 0.72, 1.70], follow: [0.5, 0.5, 0.8]}
