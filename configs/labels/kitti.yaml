# KITTI's labels are a little tighter than cars, and leave room for a person's stride.
sink: 0.1
min_points: 4
kinds:
  car: {classes: {Car: 1}, size_m: [4.00, 1.65, 1.50]}
  small_van: {classes: {Car: 1}, size_m: [4.15, 1.70, 1.78]}
  van: {classes: {Car: 1}, size_m: [5.15, 1.92, 2.20]}
  truck: {classes: {Truck: 1}, size_m: [8.50, 2.52, 3.20]}
  bus: {classes: {Truck: 1}}
  person: {classes: {Pedestrian: 1}, size_m: [0.84, 0.66, 1.76], follow: [0.45, 0.5, 1]}
  bicycle: {classes: {Cyclist: 1}, size_m: [1.76, 0.62, 1.74], follow: [0.8, 0.5, 0.8]}
  motorcycle: {classes: {Cyclist: 1}, size_m: [1.90, 0.72, 1.70]}
