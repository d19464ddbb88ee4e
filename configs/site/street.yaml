# Town streets and country roads, seen from a car.
default_sensor: kitti
default_labels: kitti
side_roads: [0.45, 0.45]
road_length_m: 100
lanes: [1, 2]
pavement_m: [1.5, 5]
rural: 0.22
parking: 0.6
vehicles_per_km: [4, 35]
riders_per_km: [3, 25]
people_per_km: [10, 60]
stretch: {car: [0.9, 0.92, 1]}  # KITTI's published median car is 3.9 × 1.63 m
