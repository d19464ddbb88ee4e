# The objects themselves: a class for each kind, and true extents. A bicycle or motorcycle includes its rider.
kinds:
  car: {classes: {Car: 1}}
  small_van: {classes: {SmallVan: 1}}
  van: {classes: {Van: 1}}
  truck: {classes: {Truck: 1}}
  bus: {classes: {Bus: 1}}
  person: {classes: {Person: 1}}
  bicycle: {classes: {Bicycle: 1}}
  motorcycle: {classes: {Motorcycle: 1}}
