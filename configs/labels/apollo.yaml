# ApolloScape's labels hug the visible points.
kinds:
  car: {classes: {Car: 1}, hug: 0.5}
  small_van: {classes: {Car: 1}, hug: 0.5}
  van: {classes: {Car: 1}, hug: 0.5}
  truck: {classes: {Truck: 1}, hug: 0.6}
  bus: {classes: {Truck: 1}, hug: 0.6}
  person: {classes: {Pedestrian: 1}, hug: 0.8}
  bicycle: {classes: {Cyclist: 1}, hug: 0.6}
  motorcycle: {classes: {Cyclist: 1}, hug: 0.6}
