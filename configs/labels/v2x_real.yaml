# V2X-Real's three classes, which count riders as pedestrians, at the objects' true sizes.
kinds:
  car: {classes: {vehicle: 1}}
  small_van: {classes: {vehicle: 1}}
  van: {classes: {vehicle: 1, truck: 1}}
  truck: {classes: {truck: 1}}
  bus: {classes: {truck: 1}}
  person: {classes: {pedestrian: 1}}
  bicycle: {classes: {pedestrian: 1}}
  motorcycle: {classes: {pedestrian: 1}}
