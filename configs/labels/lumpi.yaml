# LUMPI's labels are looser than the objects, and mix up Car with Van and Bus with Truck. Sizes are its published
# medians. Long vehicles vary too much for one, and get the margin that has been reported for them.
multi_label: true
kinds:
  person: {classes: {Person: 1}, size_m: [0.80, 0.77, 1.89], follow: [0.25, 0.3, 0.8]}
  car: {classes: {Car: 97, Van: 3}, size_m: [4.51, 1.98, 1.68], follow: [0.9, 0.8, 0.8]}
  bicycle: {classes: {Bicycle: 1}, size_m: [2.00, 0.84, 1.90], follow: [0.7, 0.3, 0.7]}
  motorcycle: {classes: {Motorcycle: 1}, size_m: [1.96, 0.85, 1.77], follow: [0.7, 0.3, 0.7]}
  bus: {classes: {Bus: 3, Truck: 1}, margin_m: [0.6, 0.25, 0.25]}
  truck: {classes: {Truck: 9, Bus: 1}, margin_m: [0.6, 0.25, 0.25]}
  small_van: {classes: {Van: 3, Car: 2}, margin_m: [0.15, 0.15, 0.15]}
  van: {classes: {Truck: 5, Van: 3, Car: 1}, margin_m: [0.2, 0.2, 0.2]}
