# ApolloScape's labels hug the visible points, so far that simulated ones come near its published median sizes.
kinds:
  car: {classes: {Car: 1}, hug: 0.6}
  small_van: {classes: {Car: 1}, hug: 0.6}
  van: {classes: {Car: 1}, hug: 0.6}
  truck: {classes: {Truck: 1}, hug: 0.6}
  bus: {classes: {Truck: 1}, hug: 0.6}
  person: {classes: {Pedestrian: 1}, hug: 0.85}
  bicycle: {classes: {Cyclist: 1}, hug: 0.75}
  motorcycle: {classes: {Cyclist: 1}, hug: 0.75}
