# nuScenes' labels leave room around objects. Sizes are its published means, as OpenPCDet's anchors have them.
# Its means for cycles include riderless ones, and its trucks include pick-ups, so those kinds get a margin alone.
kinds:
  car: {classes: {car: 1}, size_m: [4.63, 1.97, 1.74], follow: [0.6, 0.5, 0.9], margin_m: [0.3, 0.2, 0]}
  small_van: {classes: {car: 1}, margin_m: [0.15, 0.15, 0.15]}
  van: {classes: {car: 2, truck: 1}, margin_m: [0.15, 0.15, 0.15]}
  truck: {classes: {truck: 1}, margin_m: [0.3, 0.3, 0.15]}
  bus: {classes: {bus: 1}, margin_m: [0.3, 0.3, 0.15]}
  person: {classes: {pedestrian: 1}, size_m: [0.73, 0.67, 1.77], follow: [0.3, 0.3, 1]}
  bicycle: {classes: {bicycle: 1}, margin_m: [0.1, 0.1, 0]}
  motorcycle: {classes: {motorcycle: 1}, margin_m: [0.1, 0.1, 0]}
