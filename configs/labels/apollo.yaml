# ApolloScape's labels appear to hug the visible points. These values bring simulated labels to its published median
# sizes. People and riders lose their lowest 0.2 m, where points are taken for ground.
sink: 1
kinds:
  car: {classes: {Car: 1}, hug: 0.55, margin_m: [0, 0.15, 0]}
  small_van: {classes: {Car: 1}, hug: 0.55, margin_m: [0, 0.15, 0]}
  van: {classes: {Car: 1}, hug: 0.55, margin_m: [0, 0.15, 0]}
  truck: {classes: {Truck: 1}, hug: 0.6, margin_m: [0, 0.3, -0.2]}
  bus: {classes: {Truck: 1}, hug: 0.6, margin_m: [0, 0.3, -0.2]}
  person: {classes: {Pedestrian: 1}, hug: 0.75, margin_m: [0.15, 0.15, -0.2]}
  bicycle: {classes: {Cyclist: 1}, hug: 0.8, margin_m: [0, 0.15, -0.15]}
  motorcycle: {classes: {Cyclist: 1}, hug: 0.8, margin_m: [0, 0.15, -0.15]}
