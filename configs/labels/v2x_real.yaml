# V2X-Real's three classes: vans and buses are trucks, and riders are pedestrians. Sizes are its published medians.
multi_label: true
kinds:
  car: {classes: {vehicle: 1}, size_m: [4.64, 2.06, 1.68], follow: [0.9, 0.8, 0.8]}
  small_van: {classes: {vehicle: 3, truck: 1}, margin_m: [0.2, 0.2, 0.15]}
  van: {classes: {truck: 9, vehicle: 1}, margin_m: [0.2, 0.2, 0.15]}
  truck: {classes: {truck: 1}, margin_m: [0.3, 0.35, 0.15]}
  bus: {classes: {truck: 1}, margin_m: [0.3, 0.35, 0.15]}
  person: {classes: {pedestrian: 1}, size_m: [0.71, 0.72, 1.73], follow: [0.3, 0.3, 1]}
  bicycle: {classes: {pedestrian: 1}, margin_m: [0.1, 0.1, 0]}
  motorcycle: {classes: {pedestrian: 1}, margin_m: [0.1, 0.1, 0]}
