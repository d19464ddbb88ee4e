# Argoverse 2's classes. No published mean sizes were found, so boxes get a small margin, and people nuScenes' size.
# It gives a rider and the cycle a box each, where here one box holds both.
kinds:
  car: {classes: {REGULAR_VEHICLE: 1}, margin_m: [0.1, 0.1, 0.1]}
  small_van: {classes: {REGULAR_VEHICLE: 1}, margin_m: [0.1, 0.1, 0.1]}
  van: {classes: {REGULAR_VEHICLE: 1}, margin_m: [0.1, 0.1, 0.1]}
  truck: {classes: {TRUCK: 1}, margin_m: [0.1, 0.1, 0.1]}
  bus: {classes: {BUS: 1}, margin_m: [0.1, 0.1, 0.1]}
  person: {classes: {PEDESTRIAN: 1}, size_m: [0.73, 0.67, 1.77], follow: [0.3, 0.3, 1]}
  bicycle: {classes: {BICYCLIST: 1}}
  motorcycle: {classes: {MOTORCYCLIST: 1}}
