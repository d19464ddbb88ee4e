# Lyft Level 5's labels leave room around objects. Sizes are its published means, as MMDetection3D's anchors have them.
kinds:
  car: {classes: {car: 1}, size_m: [4.75, 1.92, 1.71], follow: [0.6, 0.5, 0.9], margin_m: [0.3, 0.2, 0]}
  small_van: {classes: {car: 1}, margin_m: [0.15, 0.15, 0.15]}
  van: {classes: {car: 1}, margin_m: [0.15, 0.15, 0.15]}
  truck: {classes: {truck: 1}, margin_m: [0.3, 0.3, 0.15]}
  bus: {classes: {bus: 1}, margin_m: [0.3, 0.3, 0.15]}
  person: {classes: {pedestrian: 1}, size_m: [0.80, 0.76, 1.76], follow: [0.3, 0.3, 1]}
  bicycle: {classes: {bicycle: 1}, margin_m: [0.1, 0.1, 0]}
  motorcycle: {classes: {motorcycle: 1}, margin_m: [0.1, 0.1, 0]}
