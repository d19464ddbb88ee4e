# LUMPI's labels are looser than the objects, and mix up Car with Van and Bus with Truck.
multi_label: true
kinds:
  person: {classes: {Person: 1}, size_m: [0.80, 0.77, 1.89], follow: [0.25, 0.3, 0.8]}
  car: {classes: {Car: 97, Van: 3}, size_m: [4.51, 1.98, 1.68], follow: [0.9, 0.8, 0.8]}
  bicycle: {classes: {Bicycle: 1}, size_m: [2.00, 0.84, 1.90], follow: [0.7, 0.3, 0.7]}
  motorcycle: {classes: {Motorcycle: 1}, size_m: [1.96, 0.85, 1.77], follow: [0.7, 0.3, 0.7]}
  bus: {classes: {Bus: 3, Truck: 1}, size_m: [11.8, 2.75, 3.35]}
  truck: {classes: {Truck: 9, Bus: 1}, size_m: [8.60, 2.68, 3.25]}
  small_van: {classes: {Van: 3, Car: 2}, size_m: [4.30, 1.94, 1.88]}
  van: {classes: {Truck: 5, Van: 3, Car: 1}, size_m: [5.40, 2.18, 2.35]}
