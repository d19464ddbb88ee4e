# V2X-Real's three classes, at the objects' true sizes. Its label statistics were not at hand.
kinds:
  car: {classes: {vehicle: 1}}
  small_van: {classes: {vehicle: 1}}
  van: {classes: {vehicle: 1}}
  truck: {classes: {truck: 1}}
  bus: {classes: {truck: 1}}
  person: {classes: {pedestrian: 1}}
