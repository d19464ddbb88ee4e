# Anchors of LUMPI's published median labels, on its ground.
defaults: [anchors, _self_]

anchors:
  Person: {size_m: [0.80, 0.77, 1.89], bottom_m: -2.19}
  Car: {size_m: [4.51, 1.98, 1.68], bottom_m: -2.19}
  Bicycle: {size_m: [2.00, 0.84, 1.90], bottom_m: -2.19}
  Motorcycle: {size_m: [1.96, 0.85, 1.77], bottom_m: -2.19}
  Bus: {size_m: [8.31, 2.75, 3.12], bottom_m: -2.19}
  Truck: {size_m: [8.24, 2.68, 3.09], bottom_m: -2.19}
  Van: {size_m: [4.25, 1.94, 1.83], bottom_m: -2.19}
