# Town streets and country roads, seen from a car.
default_sensor: kitti
default_labels: kitti
side_roads: [0.45, 0.45]
road_length_m: 100
lanes: [1, 3]
pavement_m: [1.5, 5]
rural: 0.18
parking: 0.7
queues: 0.12
vehicles_per_km: [6, 38]
riders_per_km: [5, 35]
people_per_km: [10, 90]
mix: {car: 68, small_van: 7, van: 8, truck: 12, bus: 5, bicycle: 64, motorcycle: 36, person: 1}
regions: {europe: 55, america: 25, asia: 20}
