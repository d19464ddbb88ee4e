# KITTI's labels fit cars closely, and leave room for a person's stride.
sink: 0.1
min_points: 4
kinds:
  car: {classes: {Car: 1}, size_m: [3.90, 1.63, 1.53]}
  small_van: {classes: {Car: 1}, size_m: [4.25, 1.75, 1.81]}
  van: {classes: {Car: 1}, size_m: [5.25, 1.96, 2.20]}
  truck: {classes: {Truck: 1}, size_m: [8.50, 2.52, 3.20]}
  bus: {classes: {Truck: 1}}
  person: {classes: {Pedestrian: 1}, size_m: [0.82, 0.63, 1.76], follow: [0.65, 1, 1]}
  bicycle: {classes: {Cyclist: 1}, size_m: [1.76, 0.63, 1.74], follow: [0.8, 0.8, 0.8]}
  motorcycle: {classes: {Cyclist: 1}, size_m: [1.90, 0.72, 1.70]}
